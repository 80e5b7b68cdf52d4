"""The Gaussian kernel as a Fourier series, for up to three features.

On a torus so wide that the kernel's images do not overlap, Σ k(x, y) = Σ spectrum(ω) X(ω) Y(ω), where X(ω) is the
Hartley sum Σ w (cos ω·x + sin ω·x). FINUFFT finds it for a whole grid of ω, in time linear in the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from math import ceil, inf, pi, prod
from typing import Any, Self

import numpy as np

from distscore.core.arrays import Array
from distscore.gram.linear.expansion import Expansion, Extent, Load
from distscore.kernels.kernels import Gaussian, Kernel

# The kernel beyond this many bandwidths, and its spectrum beyond this many inverse bandwidths, come to less than 1e-12.
REACH = 7.7
MOST_MODES = 2**21
_MOST_MODES_ALONG_AN_AXIS = 2**15  # beyond this, the rounding of an angle would show in the kernel
_TOLERANCE, _TOLERANCE_PER_MODE = 1e-12, 3e-16  # FINUFFT refuses one that the rounding of angles would exceed
# Short runs of points keep rounding from building up where many coincide.
_OPTIONS = {"nthreads": 1, "upsampfac": 2.0, "spread_max_sp_size": 10_000}

_SECONDS_PER_ROW = {1: 5e-8, 2: 1.3e-7, 3: 9e-7}
_SECONDS_PER_MODE = {1: 7e-8, 2: 7e-8, 3: 2e-7}
_SECONDS_PER_CALL = 4e-4
_SHARE_IN_THE_BALL = {1: 1.0, 2: pi / 4, 3: pi / 6}


@dataclass(frozen=True)
class _Torus:
    """One grid, which serves the bandwidths from the narrowest to the widest."""

    narrowest: float
    widest: float
    periods: tuple[float, ...]

    @classmethod
    def around(cls, extent: Extent, narrowest: float, widest: float) -> Self:
        periods = extent.high - extent.low + REACH * widest + np.minimum(extent.overhang, REACH * widest)
        return cls(narrowest, widest, tuple(periods.tolist()))

    @property
    def shape(self) -> tuple[int, ...]:
        halves = (REACH / (2 * pi) * period / self.narrowest for period in self.periods)
        return tuple(2 * ceil(min(half, MOST_MODES)) + 1 for half in halves)

    def seconds(self, load: Load) -> float:
        if prod(shape := self.shape) > MOST_MODES or max(shape) > _MOST_MODES_ALONG_AN_AXIS:
            return inf
        per_call = _SECONDS_PER_CALL + prod(shape) * _SECONDS_PER_MODE[load.features]
        return load.rows * _SECONDS_PER_ROW[load.features] + load.calls * per_call

    def spectrum(self, bandwidth: float) -> Array:
        height = prod((2 * pi) ** 0.5 * bandwidth / period for period in self.periods)
        return np.asarray(height * np.exp(-0.5 * (bandwidth / self.narrowest) ** 2 * _ball(self)[1]))

    def transform(self, kind: int, centred: Array, values: Array) -> Array:
        import finufft

        tolerance = max(_TOLERANCE, _TOLERANCE_PER_MODE * max(self.shape))
        plan: Any = finufft.Plan(kind, self.shape, eps=tolerance, isign=1, **_OPTIONS)
        plan.setpts(*(row * (2 * pi / period) for row, period in zip(centred, self.periods, strict=True)))
        return np.asarray(plan.execute(values.astype(complex)))


@lru_cache(8)
def _ball(torus: _Torus) -> tuple[Array, Array]:
    """The flat positions of the modes that matter, and their squared frequencies, in inverse narrowest bandwidths."""
    axes = zip(torus.shape, torus.periods, strict=True)
    lines = [((np.arange(modes) - modes // 2) * (2 * pi * torus.narrowest / period)) ** 2 for modes, period in axes]
    squares = reduce(np.add.outer, lines).ravel()
    kept = np.flatnonzero(squares <= REACH**2)
    return kept, squares[kept]


class Fourier(Expansion):
    """A sketch is that of each torus, one after the other."""

    method = "fourier"

    def __init__(self, bandwidths: list[float], extent: Extent, tori: list[_Torus]) -> None:
        self._bandwidths, self._extent, self._tori = bandwidths, extent, tori
        self.size = ceil(_SHARE_IN_THE_BALL[len(extent.low)] * sum(prod(torus.shape) for torus in tori))

    @staticmethod
    def least_seconds(kernel: Kernel, load: Load) -> float:
        if type(kernel) is not Gaussian or load.features not in _SECONDS_PER_ROW:
            return inf
        return _Torus(1, 1, (REACH,) * load.features).seconds(load)

    @staticmethod
    def coordinates(kernel: Kernel, points: Array) -> Array:
        return points

    @classmethod
    def fitted(cls, kernel: Kernel, extent: Extent, load: Load) -> Self | None:
        """Neighbouring bandwidths share a torus where that is cheaper than spreading the rows twice."""
        assert isinstance(kernel, Gaussian)
        bandwidths, tori = np.array(kernel.bandwidth, ndmin=1).tolist(), list[_Torus]()
        for bandwidth in sorted(bandwidths):
            own = _Torus.around(extent, bandwidth, bandwidth)
            if own.seconds(load) == inf:
                return None
            shared = _Torus.around(extent, tori[-1].narrowest, bandwidth) if tori else None
            if shared and shared.seconds(load) < tori[-1].seconds(load) + own.seconds(load):
                tori[-1] = shared
            else:
                tori.append(own)
        return cls(bandwidths, extent, tori)

    def seconds(self, load: Load) -> float:
        return sum(torus.seconds(load) for torus in self._tori)

    def sketch(self, points: Array, weights: Array) -> Array:
        centred = self._centred(points)
        sums = np.concatenate([torus.transform(1, centred, weights).take(_ball(torus)[0]) for torus in self._tori])
        return np.asarray(sums.real + sums.imag)

    def table(self, sketches: Array) -> Array:
        return np.array([part * torus.spectrum(width) @ part.T for width, torus, part in self._parts(sketches)])

    def sums_at(self, points: Array, sketch: Array) -> Array:
        sums, (low, high, *_) = np.zeros((len(self._bandwidths), len(points))), self._extent
        for found, (bandwidth, torus, part) in zip(sums, self._parts(sketch), strict=True):
            margin = REACH * torus.widest
            if (near := self._extent._replace(low=low - margin, high=high + margin).holds(points)).any():
                modes = np.zeros(torus.shape)
                modes.flat[_ball(torus)[0]] = part * torus.spectrum(bandwidth)
                values = torus.transform(2, self._centred(points[near]), modes)
                found[near] = values.real + values.imag
        return sums

    def _parts(self, sketches: Array) -> Iterator[tuple[float, _Torus, Array]]:
        edges = np.cumsum([0, *(len(_ball(torus)[0]) for torus in self._tori)])
        for bandwidth in self._bandwidths:
            at = next(at for at, torus in enumerate(self._tori) if bandwidth <= torus.widest)
            yield bandwidth, self._tori[at], sketches[..., edges[at] : edges[at + 1]]

    def _centred(self, points: Array) -> Array:
        """As (feature, point)."""
        centre = (self._extent.low + self._extent.high) / 2
        return np.asarray(np.subtract(points.T, centre[:, None], order="C", dtype=float))
