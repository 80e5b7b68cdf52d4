"""The stages that sum a delta kernel from the weight in each category."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.core.coded import Coded, distinct_rows
from distscore.core.totals import GroupedTotals
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.gram.devices import Cpu
from distscore.gram.groups import Grouping, group_offsets
from distscore.gram.linear.fast_method import FastMethod, SumRequest
from distscore.gram.pairs import Between
from distscore.gram.samples import Panels, RowBlock
from distscore.kernels.custom import Delta, number_equal_rows
from distscore.kernels.kernels import Kernel

_SECONDS_PER_VALUE = 3e-8


class CountingMethod(FastMethod):
    """Only rows of one category add to a delta kernel's sums, so those are products of the categories' weights."""

    name = "counts"

    def __init__(self, request: SumRequest, kernel: Delta) -> None:
        self._sources = request.sources
        self._kernel = kernel
        self._totals = tuple(_CategoryTotals(source, kernel) for source in request.sources)
        self.cross_stages = ()
        if request.targets is not None:
            self.cross_stages = tuple(
                _CountedCrossSums(request.targets, totals.source.samples.pooled, kernel, Cpu(), totals=totals)
                for totals in self._totals
            )
        self.work = (*self._totals, *self.cross_stages)

    @classmethod
    def for_request(cls, request: SumRequest) -> Self | None:
        if not isinstance(request.kernel, Delta):
            return None
        return cls(request, request.kernel)

    def table(self, known: StageResults) -> Array:
        from scipy.sparse import csr_array

        results = [known[stage.name] for stage in self._totals]
        offsets = group_offsets(self._sources, known)
        groups = np.concatenate([result["group"] + offsets[side] for side, result in enumerate(results)])
        categories = number_equal_rows(np.concatenate([result["category"] for result in results]))
        weight = np.concatenate([result["weight"] for result in results])
        squares = np.concatenate([result["squares"] for result in results])

        weights = csr_array((weight, (groups, categories)), shape=(offsets[-1], len(groups)))
        table = (weights @ weights.T).toarray()
        # Taken category by category, so that a row which is alone in its own adds exactly nothing.
        np.fill_diagonal(table, np.bincount(groups, weight**2 - squares, offsets[-1]))
        return np.asarray(self._kernel.height * table[None])


@dataclass(frozen=True)
class _CategoryTotals(Stage):
    """The result has a row for each `category` in each `group`: the sum of its rows' `weight`, and of the `squares`."""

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
        rows = self.source.read_rows(inputs, self._panels[unit], known)
        keys = [_code_column(column) for column in self.kernel.categories(rows.points).T]
        if self._has_groups:
            keys.insert(0, Coded(rows.groups, np.arange(self.source.count_groups(known))))
        ranks, distinct = _rank_rows(keys)
        sums = {"weight": np.bincount(ranks, rows.weights), "squares": np.bincount(ranks, rows.weights**2)}
        return GroupedTotals(distinct, sums).to_arrays()

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return GroupedTotals.from_arrays(earlier).merged(GroupedTotals.from_arrays(later)).to_arrays()

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        totals = GroupedTotals.from_arrays(merged)
        columns = [key.labels for key in totals.keys]
        groups = columns.pop(0) if self._has_groups else np.zeros(len(totals), np.int64)
        return {"group": groups, "category": np.column_stack(columns), **totals.sums}

    @property
    def _has_groups(self) -> bool:
        """Whether totals go by group as well as by category. A key that is always 0 would only slow the merges."""
        return self.source.expected_groups > 1


def _rank_rows(keys: list[Coded]) -> tuple[Array, Sequence[Coded]]:
    """As `distinct_rows`, but quicker for one key, whose codes are already ranks."""
    if len(keys) > 1:
        return distinct_rows(keys)
    codes, values = keys[0].compacted()
    return codes, [Coded(np.arange(len(values)), values)]


def _code_column(column: Array) -> Coded:
    """Small whole numbers are their own codes, which saves a sort."""
    if column.dtype.kind == "i" and len(column) and column.min() >= 0 and column.max() < len(column):
        return Coded(column, np.arange(int(column.max()) + 1))
    return Coded.of(column)


@dataclass(frozen=True)
class _CountedCrossSums(Between):
    """Looks up y's weight in the category of each row of x."""

    totals: _CategoryTotals = field(kw_only=True)

    @property
    def name(self) -> str:
        return f"{super().name}, counted"

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.x.needs, self.totals.name)

    @cached_property
    def seconds(self) -> float:
        return _SECONDS_PER_VALUE * self.x.size * self.x.features

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        x_span, _ = self.spans(unit)
        return self.x.reads(x_span)

    @property
    def _block_rows(self) -> int:
        return self.x.block_rows

    @cached_property
    def _panels(self) -> tuple[Panels, Panels]:
        return self.x.panels(self.x.block_rows), self.y.panels(self.y.size)

    def _partial_sums(
        self, kernel: Kernel, inputs: Inputs, known: StageResults, x: RowBlock, y_span: slice
    ) -> Iterator[Array]:
        delta = self.totals.kernel
        totals = known[self.totals.name]
        yield delta.height * Delta().sums_at(delta.categories(x.points), totals["category"], totals["weight"])
