"""The stage that adds up a source's blocks, and the sums that it is made of."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.core.coded import Coded, distinct_rows
from distscore.core.totals import GroupedTotals, with_prefix
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.verification.loops.totals import add_means
from distscore.verification.sources.source import CaseBlock, CaseSource

_FINDING = "finding "


class Cells(NamedTuple):
    """The groups into which a block's cases fall."""

    keys: Sequence[Coded]
    of_cases: Array  # flat; -1 for a case that is in none
    size: int
    unbroadcast: Array  # `of_cases`, with length 1 along the axes on which it does not depend

    @classmethod
    def of(cls, keys: Sequence[Coded], is_counted: Array, shape: tuple[int, ...]) -> Self:
        ranks, distinct = distinct_rows(keys, is_counted)
        return cls(distinct, flat(ranks, shape), int(ranks.max()) + 1, ranks)

    def sums(self, weights: Array, values: Array) -> Array:
        """From (model, row, case) to (cell, model, row, 3): the weighted sum, the weight and the count, without NaN."""
        models, rows, cases = values.shape
        sums = np.zeros((self.size, models * rows, 3))
        add_means(self.of_cases, weights, np.ascontiguousarray(values).reshape(models * rows, cases), sums)
        return sums.reshape(self.size, models, rows, 3)

    def maxima(self, values: Array) -> Array:
        """Of values that broadcast over the cases."""
        cells, values = (array.ravel() for array in np.broadcast_arrays(self.unbroadcast, values))
        maxima = np.full(self.size + 1, -np.inf)  # the last is for the cases in no cell
        np.maximum.at(maxima, cells, values)
        return maxima[:-1]


def flat(values: Array, shape: tuple[int, ...]) -> Array:
    """A value for each case, in an array of its own."""
    return np.broadcast_to(values, shape).flatten()


@dataclass(frozen=True, eq=False)
class Reduction(Stage):
    """Its result has some `GroupedTotals`, and whatever else each block gave under a name of its own."""

    totals: ClassVar[Sequence[str]]  # the prefix of each

    title: str
    source: CaseSource

    @abstractmethod
    def reduce(self, block: CaseBlock, name: str, inputs: Inputs, known: StageResults) -> PartialResult:
        """`name` is the block's own, and sorts as the blocks do."""

    @property
    def name(self) -> str:
        return self.title

    @property
    def needs(self) -> tuple[str, ...]:
        return self.source.needs

    @property
    def units(self) -> int:
        return self.source.units

    @property
    def seconds(self) -> float:
        return self.source.seconds

    @property
    def memory(self) -> int:
        return self.source.memory

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.source.reads(unit)

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        def reduced(number: int, block: CaseBlock) -> PartialResult:
            findings = {_FINDING + name: value for name, value in block.findings.items()}
            return self.reduce(block, f"{unit:07}.{number:07}", inputs, known) | findings

        blocks = self.source.blocks(unit, inputs, known)
        return reduce(self.merge, (reduced(number, block) for number, block in enumerate(blocks)), {})

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        merged = earlier | later
        for prefix in self.totals:
            if with_prefix(earlier, prefix) and with_prefix(later, prefix):
                first, second = (GroupedTotals.from_arrays(one, prefix) for one in (earlier, later))
                merged |= first.merged(second).to_arrays(prefix)
        for name in earlier.keys() & later.keys():
            if name.startswith(_FINDING):
                merged[name] = np.maximum(earlier[name], later[name])
        return merged

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        notes = self.source.conclude(with_prefix(merged, _FINDING), known)
        return merged | {"notes": np.array(notes, str)}
