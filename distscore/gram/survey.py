"""The first pass over a side: it checks every row, and finds the totals that need no pairs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.core.errors import InputError
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated
from distscore.gram.samples import Panels, Samples, survey_of
from distscore.kernels.kernels import Kernel
from distscore.kernels.pairwise import LARGEST

# Products of two weights in this range neither overflow nor vanish.
_LIGHTEST, _HEAVIEST = 1e-100, 1e100
_SECONDS_PER_BYTE = 5e-10


@dataclass(frozen=True)
class Survey(Stage):
    """Its result has, for each set, `count`, `omitted`, `weight`, `pair_weight` and `diagonal`.

    It also has the `largest` magnitude, and `counted_before`: how many rows count before each set's part of a panel.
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
        return survey_of(self.samples)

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
        samples, span = self.samples, self.panels[unit]
        points, weights = samples.points(inputs, span), samples.weights(inputs, span)
        omitted = samples.omitted(points, weights)
        if omitted.any():
            points, weights = np.where(omitted[:, None], 0, points), np.where(omitted, 0, weights)
        largest = self._largest(points, span.start)
        if samples.weight_axes is not None:
            self._require_valid(weights, span.start)
        by_set = (-1, min(len(weights), samples.rows))
        counts, diagonal = weights > 0, weights * weights
        if counts.all():
            diagonal *= self.kernel.diagonal(points)
        elif counts.any():  # a user's kernel need not be defined on padding
            diagonal[counts] *= self.kernel.diagonal(points[counts])
        return {
            "count": counts.reshape(by_set).sum(axis=1),
            "omitted": omitted.reshape(by_set).sum(axis=1),
            "weight": weights.reshape(by_set).sum(axis=1),
            "pair_weight": pair_weight(weights.reshape(by_set)),
            "diagonal": diagonal.reshape(by_set).sum(axis=1),
            "largest": np.array([largest]),
        }

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return concatenated(earlier, later)

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        parts = {name: merged[name].reshape(self.samples.sets, -1) for name in merged if name != "largest"}
        totals = {name: part.sum(axis=1) for name, part in parts.items()}
        totals["pair_weight"] += pair_weight(parts["weight"])
        shortest = int(totals["count"].argmin())
        self._require_rows(
            self.samples.set_at(shortest), totals["count"][shortest], " with a weight above zero and no NaN"
        )
        if self.fewest_rows and totals["weight"].min() < _LIGHTEST:
            raise InputError(f"The {self.samples.weights_name} sum to less than {_LIGHTEST:g}. Scale them up.")
        return {
            **totals,
            "largest": merged["largest"].max(),
            "counted_before": merged["count"].cumsum() - merged["count"],
        }

    def counted_before(self, position: int, known: StageResults) -> int:
        """How many rows count before the panel that starts at this position."""
        return int(known[self.name]["counted_before"][self._part_at(position)])

    def start_of_part(self, position: int) -> int:
        """The latest position, up to this one, before which the counted rows are known."""
        group, part = divmod(self._part_at(position), self.panels.parts)
        return group * self.samples.rows + self.samples.rows * part // self.panels.parts

    def _part_at(self, position: int) -> int:
        group, row = divmod(position, self.samples.rows)
        return group * self.panels.parts + ((row + 1) * self.panels.parts - 1) // self.samples.rows

    def _require_rows(self, name: str, rows: int, which: str = "") -> None:
        if rows < self.fewest_rows:
            reason = " The unbiased estimate needs two; the biased one takes one." if rows else ""
            raise InputError(f"{name} has {'only one row' if rows else 'no rows'}{which}.{reason}")

    def _largest(self, points: Array, start: int) -> float:
        largest = max(-float(points.min()), float(points.max()))
        if largest <= LARGEST:
            return largest
        row, feature = np.argwhere(~(np.abs(points) <= np.float64(LARGEST)))[0]
        value, order = points[row, feature], self.samples.feature_order
        place = f"{self.samples.row_at(start + row)}, feature {feature if order is None else order[feature]}"
        if np.isnan(value):
            remedy = 'nan_policy="omit" (--nan-policy omit) leaves such rows out.'
            raise InputError(f"There is a NaN in {place} (counting from 0). {remedy}")
        raise InputError(f"There is {value} in {place} (counting from 0). Magnitudes must be at most {LARGEST:g}.")

    def _require_valid(self, weights: Array, start: int) -> None:
        if len(bad := np.flatnonzero(~((weights >= 0) & (weights <= _HEAVIEST)))):
            row = self.samples.row_at(start + bad[0])
            raise InputError(f"The weight of {row} is {weights[bad[0]]}. Weights must be from 0 to {_HEAVIEST:g}.")


def pair_weight(weights: Array) -> Array:
    """Σ wᵢwⱼ over i ≠ j, along the last axis. (Σw)² - Σw² would cancel where one weight dominates."""
    return np.asarray(2 * (weights[:, 1:] * weights[:, :-1].cumsum(axis=1)).sum(axis=1))
