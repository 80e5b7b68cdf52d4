"""The stages that sum a delta kernel from the weight in each category."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated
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
        points, weights, groups = self.source.read_rows(inputs, self._panels[unit], known)
        return _totals(
            {"group": groups, "category": self.kernel.categories(points), "weight": weights, "squares": weights**2}
        )

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return _totals(concatenated(earlier, later))


def _totals(rows: PartialResult) -> PartialResult:
    numbers = number_equal_rows(rows["category"])
    if rows["group"].any():
        numbers = number_equal_rows((rows["group"].astype(np.int64) * len(numbers) + numbers)[:, None])
    weight, squares = (np.bincount(numbers, rows[name]) for name in ("weight", "squares"))
    example, occurs = np.zeros(len(weight), np.intp), weight > 0
    example[numbers] = np.arange(len(numbers))
    labels = {name: rows[name][example[occurs]] for name in ("group", "category")}
    return {**labels, "weight": weight[occurs], "squares": squares[occurs]}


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
