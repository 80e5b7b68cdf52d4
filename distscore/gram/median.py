"""The median distance between pooled samples: of all rows if they are few, and otherwise of a seeded draw."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from distscore.arrays import Array, Box
from distscore.engine.plan import Inputs, Known, Stage, State, concatenated
from distscore.gram.survey import Survey
from distscore.kernels.kernels import BandwidthKernel, Energy, Kernel

MEDIAN = "median distance"
MOST_ROWS = 2000


def median_stages(surveys: Sequence[Survey], seed: int) -> list[Stage]:
    draws = [_Draw(tuple(surveys), side, seed) for side in range(len(surveys))]
    rows = min(MOST_ROWS, sum(survey.samples.size for survey in surveys))
    return [*draws, _Median(tuple(draw.name for draw in draws), rows, surveys[0].samples.features)]


def settled(kernel: Kernel, known: Known) -> Kernel:
    """The kernel with its median bandwidth, if it has one, as a number."""
    if not kernel.needs_median:
        return kernel
    return cast(BandwidthKernel, kernel).with_bandwidth(float(known[MEDIAN]["distance"]))


@dataclass(frozen=True)
class _Draw(Stage):
    """One side's share of the rows. They are drawn by rank among the rows that count, so omitted rows move nothing."""

    surveys: tuple[Survey, ...]
    side: int
    seed: int

    @property
    def _survey(self) -> Survey:
        return self.surveys[self.side]

    @property
    def name(self) -> str:
        return f"draw from {self._survey.samples.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(survey.name for survey in self.surveys)

    @property
    def units(self) -> int:
        return self._survey.units

    @property
    def seconds(self) -> float:
        return self._survey.seconds / 2

    @property
    def memory(self) -> int:
        return self._survey.memory

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self._survey.reads(unit)

    def run(self, unit: int, inputs: Inputs, known: Known) -> State:
        points = self._survey.samples.block(inputs, self._survey.panels[unit]).points
        ranks = self._drawn(known) - known[self._survey.name]["counted_before"][unit]
        return {"points": points[ranks[(ranks >= 0) & (ranks < len(points))]].astype(float)}

    def merge(self, earlier: State, later: State) -> State:
        return concatenated(earlier, later)

    def _drawn(self, known: Known) -> Array:
        """Depends on the side's size and not on its place, so that swapping x and y gives the same bandwidth."""
        counts = [int(known[name]["count"][0]) for name in self.needs]
        count = counts[self.side]
        if sum(counts) <= MOST_ROWS:
            return np.arange(count)
        generator = np.random.default_rng([self.seed, count])
        return np.sort(generator.choice(count, count * MOST_ROWS // sum(counts), replace=False))


@dataclass(frozen=True)
class _Median(Stage):
    draws: tuple[str, ...]
    rows: int
    features: int

    @property
    def name(self) -> str:
        return MEDIAN

    @property
    def needs(self) -> tuple[str, ...]:
        return self.draws

    @property
    def units(self) -> int:
        return 1

    @property
    def seconds(self) -> float:
        return self.rows**2 * (5e-9 + Energy().seconds_per_pair(self.features))

    @property
    def memory(self) -> int:
        return 8 * self.rows * (3 * self.rows + 4 * self.features)

    def run(self, unit: int, inputs: Inputs, known: Known) -> State:
        points = np.concatenate([known[name]["points"] for name in self.draws])
        distances = -Energy().matrix(points, points)[0][np.tri(len(points), k=-1, dtype=bool)]
        # Where every drawn row is the same, nothing sets a scale.
        distance = _median(distances) or _median(distances[distances > 0]) or 1.0
        return {"distance": np.array(distance)}


def _median(values: Array) -> float:
    """Zero if there are no values. One partition, where `np.median` makes three."""
    if not len(values):
        return 0.0
    half = len(values) // 2
    values = np.partition(values, half)
    return float(values[half] if len(values) % 2 else (values[half] + values[:half].max()) / 2)
