"""The stages that sum a kernel through an expansion: sketch each block, add the sketches, and pair the strays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from distscore.core.arrays import Array, Box, even_slice, slices_up_to
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated
from distscore.gram.devices import Cpu
from distscore.gram.groups import Grouped, Grouping, joined
from distscore.gram.linear.choice import CHOICE, MOST_SKETCH_BYTES, Choice, sketched_panels
from distscore.gram.linear.fast_method import FastMethod, SumRequest
from distscore.gram.linear.fourier import MOST_MODES, Fourier
from distscore.gram.linear.moments import Moments
from distscore.gram.median import median_needed_by, settled
from distscore.gram.pairs import Between
from distscore.gram.samples import Block, Panels
from distscore.gram.tables import add_pairs
from distscore.kernels.kernels import Kernel

_MOST_STRAY_UNITS, _ROWS_FOR_A_STRAY_UNIT = 32, 10**6
_BYTES_PER_MODE, _BYTES_PER_SECOND = 176, 10**9  # a grid's memory, and the most that its transform fills in a second


class Sketching(FastMethod):
    choice = CHOICE

    def __init__(self, choice: Choice) -> None:
        question, self.method = choice.question, choice.kind.method
        sketches = tuple(_Sketch(choice, source) for source in question.sources)
        self._combine = _Combine(choice, sketches)
        crossings = [
            _Crossing(question.targets, sketch.source.samples.pooled, question.kernel, Cpu(), sketch=sketch)
            for sketch in sketches
            if question.targets
        ]
        self.preparation = (*choice.spreads, choice)
        self.work = (*sketches, *crossings, *([self._combine] if question.wants_table else []))
        self.crossings = tuple(stage.name for stage in crossings)

    @classmethod
    def offer(cls, question: SumRequest) -> FastMethod | None:
        choices = (Choice(question, kind) for kind in (Fourier, Moments))
        return next((cls(choice) for choice in choices if choice.is_worth_making), None)

    def table(self, known: StageResults) -> Array:
        return known[self._combine.name]["table"]


def _working_bytes(choice: Choice, groups: int) -> int:
    """For the largest grid and sketches that the cost model could choose."""
    affordable = int(choice.question.direct_seconds * _BYTES_PER_SECOND / choice.load.calls)
    sketches = min(MOST_SKETCH_BYTES * groups // choice.question.expected_groups, 8 * MOST_MODES * groups)
    return min(_BYTES_PER_MODE * MOST_MODES, affordable) + min(2 * sketches, groups * affordable // 8)


@dataclass(frozen=True)
class _Sketch(Stage):
    """Its result has each group's `sketch` and that sketch's `diagonal`, and the strays as the fields of `Grouped`."""

    choice: Choice
    source: Grouping

    @cached_property
    def _panels(self) -> Panels:
        return sketched_panels(self.source.samples, self.source.expected)

    @property
    def name(self) -> str:
        return f"sketch {self.source.samples.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        return (CHOICE, *self.source.needs, *median_needed_by(self.choice.question.kernel))

    @property
    def units(self) -> int:
        return len(self._panels)

    @property
    def seconds(self) -> float:
        return self.choice.least_seconds * self.source.samples.size / self.choice.load.rows

    @property
    def memory(self) -> int:
        samples = self.source.samples
        return 4 * samples.block_rows * samples.row_bytes + _working_bytes(self.choice, self.source.expected)

    def wanted(self, known: StageResults) -> bool:
        return bool(known[CHOICE])

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.source.reads(self._panels[unit])

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        (expansion, extent), kernel = self.choice.expansion(known), self.choice.question.kernel
        diagonal, sketches, strays = np.zeros(self.source.count(known)), None, []
        for span in slices_up_to(self._panels[unit], self.source.samples.block_rows):
            rows = self.source.block(inputs, span, known)
            inside = extent.holds(expansion.coordinates(kernel, rows.points))
            strays.append(rows.pick(np.flatnonzero(~inside)))
            for group, own in (rows if inside.all() else rows.pick(inside)).by_group():
                with np.errstate(over="ignore", invalid="ignore"):  # the finished sums are checked
                    sketch = expansion.sketch(own.points, own.weights)
                    diagonal[group] += (own.weights**2 * kernel.diagonal(own.points)).sum()
                sketches = np.zeros((len(diagonal), len(sketch))) if sketches is None else sketches
                sketches[group] += sketch
        found = {} if sketches is None else {"sketch": sketches}
        return {**found, "diagonal": diagonal, **joined(strays)._asdict()}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        strays = concatenated({name: earlier[name] for name in Grouped._fields}, later)
        totals = {
            name: earlier[name] + later[name] for name in ("sketch", "diagonal") if name in earlier.keys() & later
        }
        return earlier | later | totals | strays


def _strays_in(state: PartialResult, first_group: int = 0) -> Grouped:
    return Grouped(state["points"], state["weights"], state["groups"] + first_group)


@dataclass(frozen=True)
class _Combine(Stage):
    """Its result is the `table`. Each unit pairs some strays with the later ones; the first adds the sketches."""

    choice: Choice
    sketches: tuple[_Sketch, ...]

    @property
    def name(self) -> str:
        return "combine sketches"

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for sketch in self.sketches for name in (sketch.name, *sketch.needs)))

    @property
    def units(self) -> int:
        return min(_MOST_STRAY_UNITS, 1 + self.choice.question.rows // _ROWS_FOR_A_STRAY_UNIT)

    @property
    def seconds(self) -> float:
        return 1e-3 * self.units

    @property
    def memory(self) -> int:
        return _working_bytes(self.choice, self.choice.question.expected_groups)

    def wanted(self, known: StageResults) -> bool:
        return bool(known[CHOICE])

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        kernel, firsts = settled(self.choice.question.kernel, known), self.choice.question.first_groups(known)
        states = [known[sketch.name] for sketch in self.sketches]
        strays = joined(map(_strays_in, states, firsts)).in_order()
        share = even_slice(len(strays.groups), self.units, unit)
        own, half = strays.pick(share), np.zeros((kernel.outputs, firsts[-1], firsts[-1]))
        add_pairs(half, kernel, own, own, Cpu())
        add_pairs(half, kernel, own, strays.pick(slice(share.stop, None)), Cpu())
        with np.errstate(over="ignore", invalid="ignore"):
            if unit == 0:
                self._add_sketched(half, states, strays, known)
            return {"table": half + half.swapaxes(1, 2)}

    def _add_sketched(self, half: Array, states: list[PartialResult], strays: Grouped, known: StageResults) -> None:
        expansion, _ = self.choice.expansion(known)
        if not (sizes := [state["sketch"].shape[1] for state in states if "sketch" in state]):
            return
        sketches = np.concatenate([one.get("sketch", np.zeros((len(one["diagonal"]), sizes[0]))) for one in states])
        half += (expansion.table(sketches) - np.diag(np.concatenate([state["diagonal"] for state in states]))) / 2
        present, starts, _ = strays.runs()
        for group, sketch in enumerate(sketches) if len(present) else ():
            sums = expansion.sums_at(strays.points, sketch) * strays.weights
            half[:, group, present] += np.add.reduceat(sums, starts, axis=1)


@dataclass(frozen=True)
class _Crossing(Between):
    """Evaluates y's sketch, and sums its strays, at the rows of x."""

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
        return super().memory + _working_bytes(self.sketch.choice, self.sketch.source.expected)

    def wanted(self, known: StageResults) -> bool:
        return bool(known[CHOICE])

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.x.reads(self.spans(unit)[0])

    @cached_property
    def _panels(self) -> tuple[Panels, Panels]:
        return sketched_panels(self.x, 1), self.y.panels(self.y.size)

    def _sums(self, kernel: Kernel, inputs: Inputs, known: StageResults, x: Block, y_span: slice) -> Iterator[Array]:
        state = known[self.sketch.name]
        yield kernel.sums_at(x.points, state["points"], state["weights"])
        if "sketch" in state:
            with np.errstate(over="ignore", invalid="ignore"):
                sums = self.sketch.choice.expansion(known)[0].sums_at(x.points, state["sketch"].sum(axis=0))
            yield sums
