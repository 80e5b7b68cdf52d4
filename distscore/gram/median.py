"""The median distance between pooled samples: of all rows if they are few, and otherwise of a seeded draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from distscore.core.arrays import Array
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.gram.draws import Draw
from distscore.gram.survey import Survey
from distscore.kernels.kernels import LADDER_RUNGS, MEDIAN_RUNG, BandwidthKernel, Energy, Kernel
from distscore.kernels.pairwise import LARGEST, SMALLEST

MEDIAN = "median distance"
MOST_ROWS = 2000
_SHARE_OF_PAIRS_BELOW_THE_LADDER = 0.005


def median_stages(surveys: Sequence[Survey], seed: int) -> list[Stage]:
    draws = [Draw(tuple(surveys), side, MOST_ROWS, seed) for side in range(len(surveys))]
    rows = min(MOST_ROWS, sum(survey.samples.size for survey in surveys))
    is_ladder = surveys[0].kernel.outputs > 1
    return [*draws, _Median(tuple(draw.name for draw in draws), rows, surveys[0].samples.features, is_ladder)]


def median_needed_by(kernel: Kernel) -> tuple[str, ...]:
    return (MEDIAN,) if kernel.needs_median else ()


def settled(kernel: Kernel, known: StageResults) -> Kernel:
    """The kernel with numbers for the bandwidths that depend on the data."""
    if not kernel.needs_median:
        return kernel
    return cast(BandwidthKernel, kernel).with_bandwidth(known[MEDIAN]["distance"].tolist())


@dataclass(frozen=True)
class _Median(Stage):
    """Its result is the `median`, and the `distance` to use as the bandwidth: the median, or a ladder around it."""

    draws: tuple[str, ...]
    rows: int
    features: int
    is_ladder: bool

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

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        points = np.concatenate([known[name]["points"] for name in self.draws])
        distances = -Energy().matrix(points, points)[0][np.tri(len(points), k=-1, dtype=bool)]
        # Where every drawn row is the same, nothing sets a scale.
        distance = _median(distances) or _median(distances[distances > 0]) or 1.0
        return {
            "median": np.array(distance),
            "distance": _ladder(distance, distances) if self.is_ladder else np.array(distance),
        }


def _ladder(median: float, distances: Array) -> Array:
    """From a quarter of the median, or from the distance between close rows if that is far less, to four medians.

    A rung that is only a little lower would add no power, and with three features would rule out a sketch.
    """
    median, positive = min(max(median, 4 * SMALLEST), LARGEST / 4), distances[distances > 0]
    rank = int(len(positive) * _SHARE_OF_PAIRS_BELOW_THE_LADDER)
    close = np.partition(positive, rank)[rank] if len(positive) else median
    lower = np.geomspace(max(close, SMALLEST) if close < median / 8 else median / 4, median, MEDIAN_RUNG + 1)
    return np.concatenate([lower, median * 2.0 ** np.arange(1, LADDER_RUNGS - MEDIAN_RUNG)])


def _median(values: Array) -> float:
    """Zero if there are no values. One partition, where `np.median` makes three."""
    if not len(values):
        return 0.0
    half = len(values) // 2
    values = np.partition(values, half)
    return float(values[half] if len(values) % 2 else (values[half] + values[:half].max()) / 2)
