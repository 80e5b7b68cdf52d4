"""Tests and intervals for means of scores that are correlated in time. Series lie along the last axis."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from distscore.core.arrays import Array, length, slices_up_to

FEWEST_TIMES_FOR_AN_INTERVAL = 4

_RESAMPLED_VALUES = 2**18


def usual_horizon(times: int) -> int:
    """How far scores are taken to be correlated where nothing says so."""
    return max(1, round(times ** (1 / 3)))


def diebold_mariano(differences: Array, horizon: int) -> tuple[Array, Array]:
    """The statistic of Harvey, Leybourne and Newbold (1997), and its two-sided p-value from Student's t.

    Where their estimate of the variance is not positive, Bartlett's weights make it so.
    """
    from scipy.special import stdtr

    times = differences.shape[-1]
    if times <= horizon:
        return np.full(differences.shape[:-1], np.nan), np.full(differences.shape[:-1], np.nan)
    mean = differences.mean(axis=-1)
    centred = differences - mean[..., None]
    lags = np.arange(horizon)
    covariances = np.stack([np.vecdot(centred[..., lag:], centred[..., : times - lag]) for lag in lags], axis=-1)
    plain, tapered = (covariances @ np.where(lags, 2 * taper, 1) for taper in (1, 1 - lags / horizon))
    variance = np.where(plain > 1e-12 * covariances[..., 0], plain, tapered) / times**2
    correction = (times + 1 - 2 * horizon + horizon * (horizon - 1) / times) / times
    with np.errstate(invalid="ignore", divide="ignore"):
        statistic = np.where(mean == 0, 0, mean * np.sqrt(correction / variance))
    return statistic, 2 * stdtr(times - 1, -np.abs(statistic))


@dataclass(frozen=True)
class Bootstrap:
    """The circular block bootstrap (Politis and Romano, 1992)."""

    confidence: float = 0.95
    resamples: int = 1000
    seed: int = 0

    def interval(self, numerators: Array, denominators: Array, horizon: int) -> Array:
        """The lower and upper ends for the ratio of two series' sums, as (2, series)."""
        series, times = numerators.shape
        block = max(horizon, usual_horizon(times))
        if times < max(FEWEST_TIMES_FOR_AN_INTERVAL, 2 * block):
            return np.full((2, series), np.nan)
        sums = np.concatenate(list(self._resampled(np.concatenate([numerators, denominators]).T, block)))
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = sums[:, :series] / sums[:, series:]
        tail = self._tail(times / block)
        return np.quantile(ratios, [tail, 1 - tail], axis=0, method="closest_observation")

    def _resampled(self, values: Array, block: int) -> Iterator[Array]:
        """From (time, series), the sums of each resample. Its last block is cut to make up the number of times."""
        rng, times = np.random.default_rng(self.seed), len(values)
        blocks = ceil(times / block)
        wrapped = np.concatenate([values, values[: block - 1]])
        windows = np.lib.stride_tricks.sliding_window_view(wrapped, block, axis=0)
        whole, last = windows.sum(axis=2), windows[..., : times - (blocks - 1) * block].sum(axis=2)
        for part in slices_up_to(slice(0, self.resamples), _RESAMPLED_VALUES / times):
            starts = rng.integers(times, size=(length(part), blocks))
            places = (starts[:, :-1] + times * np.arange(len(starts))[:, None]).ravel()
            counts = np.bincount(places, np.ones(len(places)), len(starts) * times).reshape(-1, times)
            yield counts @ whole + last[starts[:, -1]]

    def _tail(self, blocks: float) -> float:
        """Plain percentiles are too narrow when blocks are few, so they are widened as by Student's t."""
        from scipy.special import ndtr, stdtrit

        return float(ndtr(stdtrit(blocks - 1, (1 - self.confidence) / 2) * np.sqrt(blocks / (blocks - 1))))


def by_pattern(is_present: Array, horizons: Array) -> Iterator[tuple[Array, Array, int]]:
    """Series that have the same times and horizon, and so share resamples: their rows, those times, and the horizon."""
    alike: dict[tuple[bytes, int], list[int]] = {}
    for row, (pattern, horizon) in enumerate(zip(is_present, horizons, strict=True)):
        alike.setdefault((pattern.tobytes(), int(horizon)), []).append(row)
    for (_, horizon), rows in alike.items():
        if len(times := np.flatnonzero(is_present[rows[0]])):
            yield np.array(rows), times, horizon or usual_horizon(len(times))


@dataclass(frozen=True)
class Inference:
    """How a job makes its intervals and tests."""

    bootstrap: Bootstrap
    horizon: int | None  # overrides what the leads say
