"""The Python functions for tests and intervals over time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, is_labelled
from distscore.core.checks import number, numbers, seed_of, whole_number
from distscore.core.dimensions import find_axis
from distscore.core.errors import InputError, listed
from distscore.core.types import AnyArray, InMemory
from distscore.labels.usual_names import usual
from distscore.verification import inference


def diebold_mariano(
    differences: AnyArray, *, horizon: InMemory | xr.DataArray = 1, time_dim: str | int | None = None
) -> xr.Dataset:
    """Test whether two models' mean scores differ: a `statistic`, its two-sided `pvalue` and the `n_times` used.

    This is the form of Harvey, Leybourne and Newbold (1997). Average over space first: neighbouring cells are not
    independent cases. Times at which the difference is NaN are left out.

    Args:
        differences: One model's score less the other's, at each time. A negative statistic favours the first.
        horizon: The forecast's lead, counted in the series' steps. It may vary along other dimensions.
        time_dim: By default the dimension with a usual name for a time, or else the only or last one.
    """
    return _over_time(inference.diebold_mariano, ("statistic", "pvalue"), differences, horizon, time_dim)


def bootstrap_interval(
    scores: AnyArray,
    *,
    horizon: InMemory | xr.DataArray = 1,
    time_dim: str | int | None = None,
    confidence: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
) -> xr.Dataset:
    """The `lower` and `upper` ends of an interval for the mean over time, by the circular block bootstrap.

    Blocks are as long as the horizon, or as the cube root of the number of times if that is more. The other arguments
    are those of `diebold_mariano`.
    """
    if number("The confidence", confidence, 0.5, 1) == 1:
        raise InputError("The confidence must be below 1, such as 0.95.")
    bootstrap = inference.Bootstrap(confidence, whole_number("resamples", resamples, 100, 100_000), seed_of(seed))
    return _over_time(
        lambda series, steps: bootstrap.interval(series, np.ones_like(series), steps),
        *(("lower", "upper"), scores, horizon, time_dim),
    )


def _over_time(
    function: Callable[[Array, int], Any], names: tuple[str, str], data: Any, horizon: Any, time_dim: str | int | None
) -> xr.Dataset:
    series = data if is_labelled(data) else xr.DataArray(np.atleast_1d(numbers("The series", data)))
    dim = _time_dim(series, time_dim, has_names=is_labelled(data))
    steps = np.asarray(horizon)
    if steps.dtype.kind not in "iuf" or not ((steps >= 1) & (steps % 1 == 0)).all():
        raise InputError(f"The horizon must be a whole number of steps, at least 1, not {horizon!r}.")
    series = series.compute().sortby(dim) if dim in series.indexes else series.compute()
    both = xr.apply_ufunc(
        partial(_by_series, function), series, horizon, input_core_dims=[[dim], []], output_core_dims=[[], []]
    )
    return xr.Dataset({**dict(zip(names, both, strict=True)), "n_times": series.count(dim)}).drop_attrs(deep=False)


def _time_dim(series: xr.DataArray, given: str | int | None, *, has_names: bool) -> str:
    dims = list(map(str, series.dims))
    if given is not None:
        return dims[find_axis("time_dim", given, "the series", dims)]
    if found := usual("init", dims) or usual("time", dims):
        return found
    if has_names and len(dims) != 1:
        raise InputError(f"Say with time_dim which of these is time: {listed(dims)}.")
    return dims[-1]


def _by_series(function: Callable[[Array, int], Any], series: Array, horizon: Array) -> tuple[Array, Array]:
    shape = np.broadcast_shapes(series.shape[:-1], np.shape(horizon))
    rows = np.broadcast_to(series, (*shape, series.shape[-1])).reshape(-1, series.shape[-1]).astype(float)
    results = np.full((2, len(rows)), np.nan)
    for chosen, times, steps in inference.by_pattern(~np.isnan(rows), np.broadcast_to(horizon, shape).ravel()):
        results[:, chosen] = function(rows[np.ix_(chosen, times)], steps)
    return results[0].reshape(shape), results[1].reshape(shape)
