"""The Gaussian kernel as a Fourier series, for up to three features.

On a torus so wide that the kernel's images do not overlap, Σ k(x, y) = Σ spectrum(ω) X(ω) Y(ω), where X(ω) is the
Hartley sum Σ w (cos ω·x + sin ω·x). FINUFFT finds it for a whole grid of ω, in time linear in the rows.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from math import ceil, inf, pi, prod
from typing import Any, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array
from distscore.gram.linear.expansion import Expansion, Extent, Workload
from distscore.kernels.kernels import Gaussian, Kernel

# The kernel beyond this many bandwidths, and its spectrum beyond this many inverse bandwidths, come to less than 1e-12.
REACH = 7.7
MOST_MODES = 2**21
_MOST_MODES_ALONG_AN_AXIS = 2**15  # beyond this, the rounding of an angle would show in the kernel
_TOLERANCE = 1e-12
_TOLERANCE_PER_MODE = 3e-16  # FINUFFT refuses a tolerance that the rounding of angles would exceed
# Short runs of points keep rounding from building up where many coincide.
_OPTIONS = {"nthreads": 1, "upsampfac": 2.0, "spread_max_sp_size": 10_000}

_SECONDS_PER_ROW = {1: 5e-8, 2: 1.3e-7, 3: 9e-7}
_SECONDS_PER_MODE = {1: 7e-8, 2: 7e-8, 3: 2e-7}
_SECONDS_PER_CALL = 4e-4
_SHARE_IN_THE_BALL = {1: 1.0, 2: pi / 4, 3: pi / 6}


class _Modes(NamedTuple):
    positions: Array  # in the flattened grid
    squared_frequencies: Array  # in units of the inverse of the narrowest bandwidth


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
        """The number of modes along each axis."""
        halves = (REACH / (2 * pi) * period / self.narrowest for period in self.periods)
        return tuple(2 * ceil(min(half, MOST_MODES)) + 1 for half in halves)

    def seconds(self, load: Workload) -> float:
        shape = self.shape
        if prod(shape) > MOST_MODES or max(shape) > _MOST_MODES_ALONG_AN_AXIS:
            return inf
        per_call = _SECONDS_PER_CALL + prod(shape) * _SECONDS_PER_MODE[load.features]
        return load.rows * _SECONDS_PER_ROW[load.features] + load.calls * per_call

    @cached_property
    def ball(self) -> _Modes:
        """The modes that matter, which are those within `REACH` of the origin."""
        squares_by_axis = [
            ((np.arange(modes) - modes // 2) * (2 * pi * self.narrowest / period)) ** 2
            for modes, period in zip(self.shape, self.periods, strict=True)
        ]
        squares = reduce(np.add.outer, squares_by_axis).ravel()
        positions = np.flatnonzero(squares <= REACH**2)
        return _Modes(positions, squares[positions])

    def spectrum(self, bandwidth: float) -> Array:
        """The Gaussian's Fourier coefficient at each mode of the ball."""
        height = prod((2 * pi) ** 0.5 * bandwidth / period for period in self.periods)
        return np.asarray(height * np.exp(-0.5 * (bandwidth / self.narrowest) ** 2 * self.ball.squared_frequencies))

    def transform(self, nufft_type: int, centred: Array, values: Array) -> Array:
        """Type 1 goes from values at the points to modes, and type 2 from modes to values at the points."""
        import finufft

        tolerance = max(_TOLERANCE, _TOLERANCE_PER_MODE * max(self.shape))
        plan: Any = finufft.Plan(nufft_type, self.shape, eps=tolerance, isign=1, **_OPTIONS)
        angles = [feature * (2 * pi / period) for feature, period in zip(centred, self.periods, strict=True)]
        plan.setpts(*angles)
        return np.asarray(plan.execute(values.astype(complex)))


class FourierExpansion(Expansion):
    """The Fourier series of a Gaussian. A sketch holds the Hartley sums of each torus, one after the other."""

    method_name = "fourier"

    def __init__(self, bandwidths: list[float], extent: Extent, tori: list[_Torus]) -> None:
        self._bandwidths = bandwidths
        self._extent = extent
        self._tori = tori
        self.size = ceil(_SHARE_IN_THE_BALL[len(extent.low)] * sum(prod(torus.shape) for torus in tori))

    @staticmethod
    def least_seconds(kernel: Kernel, load: Workload) -> float:
        if type(kernel) is not Gaussian or load.features not in _SECONDS_PER_ROW:
            return inf
        return _Torus(1, 1, (REACH,) * load.features).seconds(load)

    @staticmethod
    def coordinates(kernel: Kernel, points: Array) -> Array:
        return points

    @classmethod
    def fit(cls, kernel: Kernel, extent: Extent, load: Workload) -> Self | None:
        """Neighbouring bandwidths share a torus where that is cheaper than spreading the rows twice."""
        assert isinstance(kernel, Gaussian)
        bandwidths = np.array(kernel.bandwidth, ndmin=1).tolist()
        tori: list[_Torus] = []
        for bandwidth in sorted(bandwidths):
            own = _Torus.around(extent, bandwidth, bandwidth)
            if own.seconds(load) == inf:
                return None
            if tori:
                shared = _Torus.around(extent, tori[-1].narrowest, bandwidth)
                if shared.seconds(load) < tori[-1].seconds(load) + own.seconds(load):
                    tori[-1] = shared
                    continue
            tori.append(own)
        return cls(bandwidths, extent, tori)

    def seconds(self, load: Workload) -> float:
        return sum(torus.seconds(load) for torus in self._tori)

    def sketch(self, points: Array, weights: Array) -> Array:
        centred = self._centre_points(points)
        sums = np.concatenate([torus.transform(1, centred, weights).take(torus.ball.positions) for torus in self._tori])
        return np.asarray(sums.real + sums.imag)

    def table(self, sketches: Array) -> Array:
        tables = []
        for bandwidth, torus, part in self._split_by_bandwidth(sketches):
            tables.append((part * torus.spectrum(bandwidth)) @ part.T)
        return np.array(tables)

    def sums_at(self, points: Array, sketch: Array) -> Array:
        extent = self._extent
        sums = np.zeros((len(self._bandwidths), len(points)))
        for number, (bandwidth, torus, part) in enumerate(self._split_by_bandwidth(sketch)):
            # Further away the sums are negligible, and the series would wrap around the torus.
            margin = REACH * torus.widest
            is_near = extent._replace(low=extent.low - margin, high=extent.high + margin).contains(points)
            if is_near.any():
                modes = np.zeros(torus.shape)
                modes.flat[torus.ball.positions] = part * torus.spectrum(bandwidth)
                values = torus.transform(2, self._centre_points(points[is_near]), modes)
                sums[number, is_near] = values.real + values.imag
        return sums

    def _split_by_bandwidth(self, sketches: Array) -> Iterator[tuple[float, _Torus, Array]]:
        """Each bandwidth, the torus that serves it, and that torus's part of the sketches."""
        edges = np.cumsum([0, *(len(torus.ball.positions) for torus in self._tori)])
        widest = [torus.widest for torus in self._tori]
        for bandwidth in self._bandwidths:
            number = bisect_left(widest, bandwidth)
            yield bandwidth, self._tori[number], sketches[..., edges[number] : edges[number + 1]]

    def _centre_points(self, points: Array) -> Array:
        """The points relative to the centre of the extent, as (feature, point)."""
        centre = (self._extent.low + self._extent.high) / 2
        return np.asarray(np.subtract(points.T, centre[:, None], order="C", dtype=float))
