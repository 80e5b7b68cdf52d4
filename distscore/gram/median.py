"""The median distance between pooled samples: of all rows if they are few, and otherwise of a seeded draw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distscore.core.arrays import Array
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.gram.draws import RowDraw
from distscore.gram.survey import SampleSurvey
from distscore.kernels.kernels import LADDER_RUNGS, MEDIAN_RUNG, BandwidthKernel, Energy, Kernel
from distscore.kernels.pairwise import LARGEST, SMALLEST

MEDIAN_STAGE = "median distance"
MOST_ROWS = 2000
_SHARE_OF_PAIRS_BELOW_THE_LADDER = 0.005


def median_stages(surveys: Sequence[SampleSurvey], seed: int) -> list[Stage]:
    """The stages that find the median distance between the rows of all the surveyed sides."""
    draws = [RowDraw(tuple(surveys), side, MOST_ROWS, seed) for side in range(len(surveys))]
    median = _MedianDistance(
        draws=tuple(draw.name for draw in draws),
        rows=min(MOST_ROWS, sum(survey.samples.size for survey in surveys)),
        features=surveys[0].samples.features,
        is_ladder=surveys[0].kernel.outputs > 1,
    )
    return [*draws, median]


def median_needed_by(kernel: Kernel) -> tuple[str, ...]:
    """What a stage must add to its `needs` if it calls `resolve_bandwidth`."""
    return (MEDIAN_STAGE,) if kernel.needs_median else ()


def resolve_bandwidth(kernel: Kernel, known: StageResults) -> Kernel:
    """The kernel, with numbers in place of bandwidths that depend on the data."""
    if not kernel.needs_median:
        return kernel
    assert isinstance(kernel, BandwidthKernel)
    return kernel.with_bandwidth(known[MEDIAN_STAGE]["distance"].tolist())


@dataclass(frozen=True)
class _MedianDistance(Stage):
    """The result has the `median`, and the `distance` to use as the bandwidth: the median, or a ladder around it."""

    draws: tuple[str, ...]
    rows: int
    features: int
    is_ladder: bool

    @property
    def name(self) -> str:
        return MEDIAN_STAGE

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
        below_diagonal = np.tri(len(points), k=-1, dtype=bool)
        distances = -Energy().matrix(points, points)[0][below_diagonal]
        median = _median(distances)
        if median == 0:
            median = _median(distances[distances > 0])
        if median == 0:  # every drawn row is the same, so nothing sets a scale
            median = 1.0
        bandwidth = _make_ladder(median, distances) if self.is_ladder else np.array(median)
        return {"median": np.array(median), "distance": bandwidth}


def _make_ladder(median: float, distances: Array) -> Array:
    """Bandwidths from a quarter of the median, or the distance between close rows if far less, up to four medians."""
    median = min(max(median, 4 * SMALLEST), LARGEST / 4)
    narrowest = median / 4
    positive = distances[distances > 0]
    if len(positive):
        rank = int(len(positive) * _SHARE_OF_PAIRS_BELOW_THE_LADDER)
        close = np.partition(positive, rank)[rank]
        # A rung that is only a little lower would add no power, and with three features would rule out a sketch.
        if close < median / 8:
            narrowest = max(close, SMALLEST)
    up_to_median = np.geomspace(narrowest, median, MEDIAN_RUNG + 1)
    above_median = median * 2.0 ** np.arange(1, LADDER_RUNGS - MEDIAN_RUNG)
    return np.concatenate([up_to_median, above_median])


def _median(values: Array) -> float:
    """The median, or zero if there are no values. It partitions once, where `np.median` does three times."""
    if not len(values):
        return 0.0
    half = len(values) // 2
    values = np.partition(values, half)
    if len(values) % 2 == 1:
        return float(values[half])
    return float((values[half] + values[:half].max()) / 2)
