"""The sums of a delta kernel in linear time, from the weight in each category."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from distscore.arrays import Array, Box
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import Inputs, Known, Stage, State, concatenated
from distscore.gram.arguments import Side, matched
from distscore.gram.samples import Panels, Samples, survey_of
from distscore.gram.summation import Summation, Summing
from distscore.gram.sums import Sums, side_sums
from distscore.kernels.custom import Delta, row_numbers


def from_tallies(
    x: Side, y: Side, summing: Summing, fields: Mapping[str, Field], estimate: Callable[[Sums], State]
) -> Computation:
    """Like `from_sums`, without the sum within y."""
    assert isinstance(summing.kernel, Delta)
    y = matched(x, y)
    tallies = Tally(x.samples, summing.kernel), Tally(y.samples, summing.kernel)
    summation = Summation(summing, (x.samples, y.samples), others=tallies, approximation="counts")
    return summation.computation((x, y), fields, partial(_finish, estimate, *tallies))


@dataclass(frozen=True)
class Tally(Stage):
    """Its result has a row for each category that occurs in each set: the `set`, the `category` and its `weight`."""

    samples: Samples
    kernel: Delta

    @cached_property
    def _panels(self) -> Panels:
        return self.samples.panels(self.samples.block_rows)

    @property
    def name(self) -> str:
        return f"count {self.samples.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        return (survey_of(self.samples),)

    @property
    def units(self) -> int:
        return len(self._panels)

    @property
    def seconds(self) -> float:
        return 3e-8 * self.samples.size * self.samples.features

    @property
    def memory(self) -> int:
        return 8 * self.samples.block_rows * self.samples.row_bytes

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.samples.reads(self._panels[unit])

    def run(self, unit: int, inputs: Inputs, known: Known) -> State:
        points, weights, positions = self.samples.block(inputs, self._panels[unit])
        sets, categories = positions // self.samples.rows, self.kernel.categories(points)
        return self._totals({"set": sets, "category": categories, "weight": weights})

    def merge(self, earlier: State, later: State) -> State:
        return self._totals(concatenated(earlier, later))

    def _totals(self, rows: State) -> State:
        numbers = row_numbers(rows["category"])
        if self.samples.sets > 1:
            numbers = row_numbers((rows["set"] * len(numbers) + numbers)[:, None])
        weights, example = np.bincount(numbers, rows["weight"]), np.zeros(len(numbers), np.intp)
        example[numbers] = np.arange(len(numbers))
        kept = example[: len(weights)][weights > 0]
        return {"set": rows["set"][kept], "category": rows["category"][kept], "weight": weights[weights > 0]}


def _finish(estimate: Callable[[Sums], State], x: Tally, y: Tally, known: Known) -> State:
    own, other = known[x.name], known[y.name]

    def by_set(partners: Array) -> Array:
        return np.bincount(own["set"], own["weight"] * partners)[None]

    between = by_set(x.kernel.height * Delta().sums_at(own["category"], other["category"], other["weight"])[0])
    off_diagonal = by_set(x.kernel.height * own["weight"]) - known[survey_of(x.samples)]["diagonal"]
    return estimate(Sums(side_sums(x.samples, off_diagonal, known), side_sums(y.samples, None, known), between))
