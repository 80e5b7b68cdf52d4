"""The stages that sum a delta kernel from the weight in each category."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated
from distscore.gram.devices import Cpu
from distscore.gram.groups import Grouping
from distscore.gram.linear.fast_method import FastMethod, SumRequest
from distscore.gram.pairs import Between
from distscore.gram.samples import Block, Panels
from distscore.kernels.custom import Delta, row_numbers
from distscore.kernels.kernels import Kernel

_SECONDS_PER_VALUE = 3e-8
_COLUMNS = ("category", "weight", "squares")


class Counting(FastMethod):
    method = "counts"

    def __init__(self, question: SumRequest, kernel: Delta) -> None:
        self._question, self._kernel = question, kernel
        self._tallies = tuple(_Tally(source, kernel) for source in question.sources)
        crossings = [
            _Crossing(question.targets, tally.source.samples.pooled, kernel, Cpu(), tally=tally)
            for tally in self._tallies
            if question.targets
        ]
        self.work, self.crossings = (*self._tallies, *crossings), tuple(stage.name for stage in crossings)

    @classmethod
    def offer(cls, question: SumRequest) -> FastMethod | None:
        return cls(question, question.kernel) if isinstance(question.kernel, Delta) else None

    def table(self, known: StageResults) -> Array:
        from scipy.sparse import csr_array

        tallies, firsts = [known[tally.name] for tally in self._tallies], self._question.first_groups(known)
        groups = np.concatenate([tally["group"] + first for tally, first in zip(tallies, firsts, strict=False)])
        category, weight, squares = (np.concatenate([tally[name] for tally in tallies]) for name in _COLUMNS)
        weights = csr_array((weight, (groups, row_numbers(category))), shape=(firsts[-1], len(groups)))
        table = (weights @ weights.T).toarray()
        # Taken category by category, so that a row which is alone in its own adds exactly nothing.
        np.fill_diagonal(table, np.bincount(groups, weight**2 - squares, firsts[-1]))
        return np.asarray(self._kernel.height * table[None])


@dataclass(frozen=True)
class _Tally(Stage):
    """Its result has a row for each `category` in each `group`, with the sum of its rows' `weight` and `squares`."""

    source: Grouping
    kernel: Delta

    @cached_property
    def _panels(self) -> Panels:
        return self.source.samples.pooled.panels(self.source.samples.block_rows)

    @property
    def name(self) -> str:
        return f"count {self.source.samples.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        return self.source.needs

    @property
    def units(self) -> int:
        return len(self._panels)

    @property
    def seconds(self) -> float:
        return _SECONDS_PER_VALUE * self.source.samples.size * self.source.samples.features

    @property
    def memory(self) -> int:
        return 8 * self.source.samples.block_rows * self.source.samples.row_bytes

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.source.reads(self._panels[unit])

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        points, weights, groups = self.source.block(inputs, self._panels[unit], known)
        return _totals(
            {"group": groups, "category": self.kernel.categories(points), "weight": weights, "squares": weights**2}
        )

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return _totals(concatenated(earlier, later))


def _totals(rows: PartialResult) -> PartialResult:
    numbers = row_numbers(rows["category"])
    if rows["group"].any():
        numbers = row_numbers((rows["group"].astype(np.int64) * len(numbers) + numbers)[:, None])
    weight, squares = (np.bincount(numbers, rows[name]) for name in ("weight", "squares"))
    example, occurs = np.zeros(len(weight), np.intp), weight > 0
    example[numbers] = np.arange(len(numbers))
    labels = {name: rows[name][example[occurs]] for name in ("group", "category")}
    return {**labels, "weight": weight[occurs], "squares": squares[occurs]}


@dataclass(frozen=True)
class _Crossing(Between):
    """Looks up y's weight in the category of each row of x."""

    tally: _Tally = field(kw_only=True)

    @property
    def name(self) -> str:
        return f"{super().name}, counted"

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.x.needs, self.tally.name)

    @cached_property
    def seconds(self) -> float:
        return _SECONDS_PER_VALUE * self.x.size * self.x.features

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.x.reads(self.spans(unit)[0])

    @property
    def _block_rows(self) -> int:
        return self.x.block_rows

    @cached_property
    def _panels(self) -> tuple[Panels, Panels]:
        return self.x.panels(self.x.block_rows), self.y.panels(self.y.size)

    def _sums(self, kernel: Kernel, inputs: Inputs, known: StageResults, x: Block, y_span: slice) -> Iterator[Array]:
        delta, tally = self.tally.kernel, known[self.tally.name]
        yield delta.height * Delta().sums_at(delta.categories(x.points), tally["category"], tally["weight"])
