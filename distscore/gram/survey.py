"""The first pass over a side: it checks every row, and finds the totals that need no pairs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.core.errors import InputError
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated
from distscore.gram.samples import Panels, Samples, survey_name
from distscore.kernels.kernels import Kernel
from distscore.kernels.pairwise import LARGEST

# Products of two weights in this range neither overflow nor vanish.
_LIGHTEST = 1e-100
_HEAVIEST = 1e100
_SECONDS_PER_BYTE = 5e-10


@dataclass(frozen=True)
class SampleSurvey(Stage):
    """Checks a side's values and weights, and adds up each of its sets.

    The result has, for each set, `count`, `omitted`, `weight`, `pair_weight` and `diagonal`. It also has the `largest`
    magnitude, and `counted_before`: how many rows count before each *part*, which is what one panel holds of one set.
    """

    samples: Samples
    kernel: Kernel
    fewest_rows: int = 1

    def __post_init__(self) -> None:
        self._require_rows(self.samples.name, self.samples.rows)

    @cached_property
    def panels(self) -> Panels:
        return self.samples.panels(self.samples.block_rows)

    @property
    def name(self) -> str:
        return survey_name(self.samples)

    @property
    def units(self) -> int:
        return len(self.panels)

    @property
    def seconds(self) -> float:
        return _SECONDS_PER_BYTE * self.samples.size * self.samples.row_bytes

    @property
    def memory(self) -> int:
        return 3 * self.samples.block_rows * self.samples.row_bytes

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.samples.reads(self.panels[unit])

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        samples = self.samples
        span = self.panels[unit]
        points = samples.points(inputs, span)
        weights = samples.weights(inputs, span)
        is_omitted = samples.omitted(points, weights)
        if is_omitted.any():
            points = np.where(is_omitted[:, None], 0, points)
            weights = np.where(is_omitted, 0, weights)
        largest = self._check_magnitudes(points, span.start)
        if samples.is_weighted:
            self._check_weights(weights, span.start)

        is_counted = weights > 0
        diagonal = weights * weights
        if is_counted.all():
            diagonal *= self.kernel.diagonal(points)
        elif is_counted.any():  # a user's kernel need not be defined on padding
            diagonal[is_counted] *= self.kernel.diagonal(points[is_counted])
        by_set = (-1, min(len(weights), samples.rows))
        return {
            "count": is_counted.reshape(by_set).sum(axis=1),
            "omitted": is_omitted.reshape(by_set).sum(axis=1),
            "weight": weights.reshape(by_set).sum(axis=1),
            "pair_weight": sum_pair_weights(weights.reshape(by_set)),
            "diagonal": diagonal.reshape(by_set).sum(axis=1),
            "largest": np.array([largest]),
        }

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return concatenated(earlier, later)

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        by_part = {name: merged[name].reshape(self.samples.sets, -1) for name in merged if name != "largest"}
        totals = {name: values.sum(axis=1) for name, values in by_part.items()}
        totals["pair_weight"] += sum_pair_weights(by_part["weight"])  # the pairs of rows from different parts
        shortest = int(totals["count"].argmin())
        condition = " with a weight above zero and no NaN"
        self._require_rows(self.samples.set_at(shortest), totals["count"][shortest], condition)
        if self.fewest_rows > 0 and totals["weight"].min() < _LIGHTEST:
            raise InputError(f"The {self.samples.weights_name} sum to less than {_LIGHTEST:g}. Scale them up.")
        return {
            **totals,
            "largest": merged["largest"].max(),
            "counted_before": merged["count"].cumsum() - merged["count"],
        }

    def counted_before(self, position: int, known: StageResults) -> int:
        """How many rows count before the part that holds this position."""
        set_number, row = divmod(position, self.samples.rows)
        part = set_number * self.panels.parts + row // self.panels.rows_per_part
        return int(known[self.name]["counted_before"][part])

    def start_of_part(self, position: int) -> int:
        """Where the part that holds this position starts."""
        row = position % self.samples.rows
        return position - row % self.panels.rows_per_part

    def _require_rows(self, name: str, rows: int, condition: str = "") -> None:
        if rows >= self.fewest_rows:
            return
        if rows == 0:
            raise InputError(f"{name} has no rows{condition}.")
        raise InputError(
            f"{name} has only one row{condition}. The unbiased estimate needs two; the biased one takes one."
        )

    def _check_magnitudes(self, points: Array, start: int) -> float:
        """Return the largest magnitude, or raise an error that locates the first NaN or huge value."""
        largest = max(-float(points.min()), float(points.max()))
        if largest <= LARGEST:
            return largest
        row, feature = np.argwhere(~(np.abs(points) <= np.float64(LARGEST)))[0]
        value = points[row, feature]
        if self.samples.feature_order is not None:
            feature = self.samples.feature_order[feature]
        place = f"{self.samples.row_at(start + row)}, feature {feature}"
        if np.isnan(value):
            remedy = 'nan_policy="omit" (--nan-policy omit) leaves such rows out.'
            raise InputError(f"There is a NaN in {place} (counting from 0). {remedy}")
        raise InputError(f"There is {value} in {place} (counting from 0). Magnitudes must be at most {LARGEST:g}.")

    def _check_weights(self, weights: Array, start: int) -> None:
        is_valid = (weights >= 0) & (weights <= _HEAVIEST)
        if not is_valid.all():
            first = int(is_valid.argmin())
            row = self.samples.row_at(start + first)
            raise InputError(f"The weight of {row} is {weights[first]}. Weights must be from 0 to {_HEAVIEST:g}.")


def sum_pair_weights(weights: Array) -> Array:
    """Σ wᵢwⱼ over i ≠ j, for each row of a matrix. (Σw)² - Σw² would cancel where one weight dominates."""
    return np.asarray(2 * (weights[:, 1:] * weights[:, :-1].cumsum(axis=1)).sum(axis=1))
