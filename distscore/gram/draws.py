"""Seeded draws of rows from a whole input, and the use of those rows as samples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated
from distscore.gram.samples import Samples
from distscore.gram.survey import SampleSurvey


@dataclass(frozen=True)
class RowDraw(Stage):
    """Draws one side's share of `rows` rows from all the surveyed sides. The result has `points` and `positions`.

    Rows are drawn by their rank among those that count, so omitting a row gives the same draw as deleting it.
    """

    surveys: tuple[SampleSurvey, ...]
    side: int  # an index into the surveys
    rows: int
    seed: int
    purpose: str = "draw from"  # the start of the stage's name

    @property
    def samples(self) -> Samples:
        return self._survey.samples

    @property
    def name(self) -> str:
        return f"{self.purpose} {self.samples.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(survey.name for survey in self.surveys)

    @property
    def units(self) -> int:
        return self._survey.units

    @property
    def seconds(self) -> float:
        return self._survey.seconds / 2

    @property
    def memory(self) -> int:
        return self._survey.memory

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self._survey.reads(unit)

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        span = self._survey.panels[unit]
        block = self.samples.block(inputs, span)
        ranks = self._draw_ranks(known) - self._survey.counted_before(span.start, known)
        ranks = ranks[(ranks >= 0) & (ranks < len(block.points))]
        return {"points": block.points[ranks].astype(float), "positions": block.positions[ranks]}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return concatenated(earlier, later)

    @property
    def _survey(self) -> SampleSurvey:
        return self.surveys[self.side]

    def _draw_ranks(self, known: StageResults) -> Array:
        """The ranks of this side's drawn rows, in order."""
        counts = [int(known[survey.name]["count"].sum()) for survey in self.surveys]
        count = counts[self.side]
        if sum(counts) <= self.rows:
            return np.arange(count)
        # Seeded by the side's size and not its number, so that swapping x and y gives the same rows.
        generator = np.random.default_rng([self.seed, count])
        return np.sort(generator.choice(count, count * self.rows // sum(counts), replace=False))


@dataclass(frozen=True, eq=False)
class DrawnSamples(Samples):
    """The rows of some draws, each a set of its own, as (draw, row). NaN pads a draw that is short."""

    draws: tuple[str, ...] = ()  # the names of the stages

    @classmethod
    def from_draws(cls, name: str, draws: Sequence[RowDraw]) -> Self:
        rows = max(min(draw.rows, draw.samples.size) for draw in draws)
        return cls(
            name,
            shape=(len(draws), rows, draws[0].samples.features),
            set_axes=(0, 1),
            row_axes=(),
            feature_axes=(2,),
            omit_nan=True,
            draws=tuple(draw.name for draw in draws),
        )

    @property
    def needs(self) -> tuple[str, ...]:
        return self.draws

    def reads(self, span: slice) -> Iterator[tuple[str, Box]]:
        """Nothing, since the rows come from the results of the draws."""
        return iter(())

    def complete_inputs(self, inputs: Inputs, known: StageResults) -> Inputs:
        return {**inputs, self.name: self.stack_draws("points", known, np.nan)}

    def stack_draws(self, variable: str, known: StageResults, fill_value: float) -> Array:
        """One variable of all the draws' results, as (draw, row, ...)."""
        parts = [known[draw][variable] for draw in self.draws]
        values = np.full(self.shape[:2] + parts[0].shape[1:], fill_value)
        for number, part in enumerate(parts):
            values[number, : len(part)] = part
        return values
