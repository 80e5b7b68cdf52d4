"""The stages that sum a kernel through an expansion: sketch each block, add the sketches, and pair the outliers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from distscore.core.arrays import Array, Box, even_slice, slices_up_to
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.gram.devices import Cpu
from distscore.gram.groups import GroupedRows, Grouping, concatenate_rows, group_offsets
from distscore.gram.linear.choice import CHOICE_STAGE, MOST_SKETCH_BYTES, ExtentChoice, panels_to_sketch
from distscore.gram.linear.fast_method import FastMethod, SumRequest
from distscore.gram.linear.fourier import MOST_MODES, FourierExpansion
from distscore.gram.linear.moments import MomentExpansion
from distscore.gram.median import median_needed_by, resolve_bandwidth
from distscore.gram.pairs import Between
from distscore.gram.samples import Panels, RowBlock
from distscore.gram.tables import add_pairs
from distscore.kernels.kernels import Kernel

_MOST_OUTLIER_UNITS = 32
_ROWS_FOR_AN_OUTLIER_UNIT = 10**6
_BYTES_PER_MODE = 176  # of a Fourier grid
_BYTES_PER_SECOND = 10**9  # the most of a grid that its transform fills in a second


class SketchingMethod(FastMethod):
    """Sketches the rows inside a box, if the data allow a box that makes this faster than the direct method."""

    choice_stage = CHOICE_STAGE

    def __init__(self, choice: ExtentChoice) -> None:
        request = choice.request
        sketches = tuple(_Sketch(choice, source) for source in request.sources)
        self.name = choice.expansion_class.method_name
        self.preparation = (*choice.order_statistics, choice)
        self.cross_stages = ()
        if request.targets is not None:
            self.cross_stages = tuple(
                _SketchedCrossSums(request.targets, sketch.source.samples.pooled, request.kernel, Cpu(), sketch=sketch)
                for sketch in sketches
            )
        self.work = (*sketches, *self.cross_stages)
        self._table_stage = _SketchedTable(choice, sketches)
        if request.wants_table:
            self.work = (*self.work, self._table_stage)

    @classmethod
    def for_request(cls, request: SumRequest) -> Self | None:
        for expansion_class in (FourierExpansion, MomentExpansion):
            choice = ExtentChoice(request, expansion_class)
            if choice.is_worth_making:
                return cls(choice)
        return None

    def table(self, known: StageResults) -> Array:
        return known[self._table_stage.name]["table"]


def _working_bytes(choice: ExtentChoice, groups: int) -> int:
    """The memory of the largest grid, and sketches of so many groups, that the cost model could choose."""
    affordable = int(choice.request.direct_seconds * _BYTES_PER_SECOND / choice.load.calls)
    grid = min(_BYTES_PER_MODE * MOST_MODES, affordable)
    sketches = min(MOST_SKETCH_BYTES * groups // choice.request.expected_groups, 8 * MOST_MODES * groups)
    return grid + min(2 * sketches, groups * affordable // 8)


@dataclass(frozen=True)
class _Sketch(Stage):
    """Sketches one source.

    The result has each group's `sketch`, unless no row lay in the box; the `diagonal` sum of each group's sketched
    rows; and the outliers, as the fields of `GroupedRows`.
    """

    choice: ExtentChoice
    source: Grouping

    @cached_property
    def _panels(self) -> Panels:
        return panels_to_sketch(self.source.samples.pooled, self.source.expected_groups)

    @property
    def name(self) -> str:
        return f"sketch {self.source.samples.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        return (CHOICE_STAGE, *self.source.needs, *median_needed_by(self.choice.request.kernel))

    @property
    def units(self) -> int:
        return len(self._panels)

    @property
    def seconds(self) -> float:
        return self.choice.least_seconds * self.source.samples.size / self.choice.load.rows

    @property
    def memory(self) -> int:
        samples = self.source.samples
        return 4 * samples.block_rows * samples.row_bytes + _working_bytes(self.choice, self.source.expected_groups)

    def wanted(self, known: StageResults) -> bool:
        return bool(known[CHOICE_STAGE])

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.source.reads(self._panels[unit])

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        kernel = self.choice.request.kernel
        extent = self.choice.chosen_extent(known)
        expansion = self.choice.chosen_expansion(known)
        groups = self.source.count_groups(known)
        result: PartialResult = {"diagonal": np.zeros(groups)}
        outliers = []
        for span in slices_up_to(self._panels[unit], self.source.samples.block_rows):
            rows = self.source.read_rows(inputs, span, known)
            is_inside = extent.contains(expansion.coordinates(kernel, rows.points))
            outliers.append(rows.select(np.flatnonzero(~is_inside)))
            if not is_inside.all():
                rows = rows.select(is_inside)
            for group, members in rows.split_by_group():
                with np.errstate(over="ignore", invalid="ignore"):  # the finished sums are checked
                    sketch = expansion.sketch(members.points, members.weights)
                    result["diagonal"][group] += (members.weights**2 * kernel.diagonal(members.points)).sum()
                if "sketch" not in result:
                    result["sketch"] = np.zeros((groups, len(sketch)))
                result["sketch"][group] += sketch
        return result | concatenate_rows(outliers)._asdict()

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        merged = earlier | later  # keeps a sketch that only one of them has
        if "sketch" in earlier and "sketch" in later:
            merged["sketch"] = earlier["sketch"] + later["sketch"]
        merged["diagonal"] = earlier["diagonal"] + later["diagonal"]
        for name in GroupedRows._fields:
            merged[name] = np.concatenate([earlier[name], later[name]])
        return merged


@dataclass(frozen=True)
class _SketchedTable(Stage):
    """The result is the `table`. Each unit pairs some outliers with the later ones; the first adds the sketches."""

    choice: ExtentChoice
    sketches: tuple[_Sketch, ...]

    @property
    def name(self) -> str:
        return "combine sketches"

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for sketch in self.sketches for name in (sketch.name, *sketch.needs)))

    @property
    def units(self) -> int:
        return min(_MOST_OUTLIER_UNITS, 1 + self.choice.request.rows // _ROWS_FOR_AN_OUTLIER_UNIT)

    @property
    def seconds(self) -> float:
        return 1e-3 * self.units

    @property
    def memory(self) -> int:
        return _working_bytes(self.choice, self.choice.request.expected_groups)

    def wanted(self, known: StageResults) -> bool:
        return bool(known[CHOICE_STAGE])

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        kernel = resolve_bandwidth(self.choice.request.kernel, known)
        offsets = group_offsets(self.choice.request.sources, known)
        results = [known[sketch.name] for sketch in self.sketches]
        outliers = concatenate_rows(
            GroupedRows(result["points"], result["weights"], result["groups"] + offsets[side])
            for side, result in enumerate(results)
        ).sort_by_group()
        share = even_slice(len(outliers.groups), self.units, unit)
        own = outliers.select(share)
        later = outliers.select(slice(share.stop, None))

        half = np.zeros((kernel.outputs, offsets[-1], offsets[-1]))  # each pair counts once, either way round
        add_pairs(half, kernel, own, own, Cpu())
        add_pairs(half, kernel, own, later, Cpu())
        with np.errstate(over="ignore", invalid="ignore"):  # the finished sums are checked
            if unit == 0:
                self._add_sketched_pairs(half, results, outliers, known)
            return {"table": half + half.swapaxes(1, 2)}

    def _add_sketched_pairs(
        self, half: Array, results: list[PartialResult], outliers: GroupedRows, known: StageResults
    ) -> None:
        """Add the pairs in which one row or both were sketched."""
        sizes = [result["sketch"].shape[1] for result in results if "sketch" in result]
        if not sizes:
            return
        expansion = self.choice.chosen_expansion(known)
        sketches = np.concatenate(
            [result.get("sketch", np.zeros((len(result["diagonal"]), sizes[0]))) for result in results]
        )
        diagonal = np.concatenate([result["diagonal"] for result in results])
        half += (expansion.table(sketches) - np.diag(diagonal)) / 2
        if len(outliers.groups) == 0:
            return
        outlier_groups, starts, _ = outliers.find_runs()
        for group, sketch in enumerate(sketches):
            sums = expansion.sums_at(outliers.points, sketch) * outliers.weights
            half[:, group, outlier_groups] += np.add.reduceat(sums, starts, axis=1)


@dataclass(frozen=True)
class _SketchedCrossSums(Between):
    """Evaluates y's sketch, and sums its outliers, at the rows of x."""

    sketch: _Sketch = field(kw_only=True)

    @property
    def name(self) -> str:
        return f"{super().name}, sketched"

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.x.needs, self.sketch.name, *self.sketch.needs)))

    @cached_property
    def seconds(self) -> float:
        return self.sketch.seconds * self.kernel.outputs * self.x.size / self.y.size

    @property
    def memory(self) -> int:
        return super().memory + _working_bytes(self.sketch.choice, self.sketch.source.expected_groups)

    def wanted(self, known: StageResults) -> bool:
        return bool(known[CHOICE_STAGE])

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        x_span, _ = self.spans(unit)
        return self.x.reads(x_span)

    @cached_property
    def _panels(self) -> tuple[Panels, Panels]:
        return panels_to_sketch(self.x, groups=1), self.y.panels(self.y.size)

    def _partial_sums(
        self, kernel: Kernel, inputs: Inputs, known: StageResults, x: RowBlock, y_span: slice
    ) -> Iterator[Array]:
        result = known[self.sketch.name]
        yield kernel.sums_at(x.points, result["points"], result["weights"])  # over the outliers
        if "sketch" in result:
            expansion = self.sketch.choice.chosen_expansion(known)
            with np.errstate(over="ignore", invalid="ignore"):  # the finished sums are checked
                sums = expansion.sums_at(x.points, result["sketch"].sum(axis=0))
            yield sums
