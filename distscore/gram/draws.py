"""Seeded draws of rows from a whole input, and the use of those rows as samples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated
from distscore.gram.samples import Samples
from distscore.gram.survey import Survey


@dataclass(frozen=True)
class Draw(Stage):
    """Its result is the `points` and `positions` of one side's share of `rows` rows, drawn from all the surveyed sides.

    They are drawn by rank among the rows that count, so omitted rows move nothing.
    """

    surveys: tuple[Survey, ...]
    side: int
    rows: int
    seed: int
    verb: str = "draw from"

    @property
    def _survey(self) -> Survey:
        return self.surveys[self.side]

    @property
    def name(self) -> str:
        return f"{self.verb} {self._survey.samples.name}"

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
        survey, span = self._survey, self._survey.panels[unit]
        block = survey.samples.block(inputs, span)
        ranks = self._drawn(known) - survey.counted_before(span.start, known)
        ranks = ranks[(ranks >= 0) & (ranks < len(block.points))]
        return {"points": block.points[ranks].astype(float), "positions": block.positions[ranks]}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return concatenated(earlier, later)

    def _drawn(self, known: StageResults) -> Array:
        """Depends on the side's size and not on its place, so that swapping x and y gives the same rows."""
        counts = [int(known[name]["count"].sum()) for name in self.needs]
        count = counts[self.side]
        if sum(counts) <= self.rows:
            return np.arange(count)
        generator = np.random.default_rng([self.seed, count])
        return np.sort(generator.choice(count, count * self.rows // sum(counts), replace=False))


@dataclass(frozen=True, eq=False)
class Drawn(Samples):
    """The rows of some draws, each a set of its own, as (draw, row). NaN pads a draw that is short."""

    draws: tuple[str, ...] = ()

    @classmethod
    def by(cls, name: str, draws: Sequence[Draw]) -> Self:
        sides = [draw.surveys[draw.side].samples for draw in draws]
        rows = max(min(draw.rows, side.size) for draw, side in zip(draws, sides, strict=True))
        shape = (len(draws), rows, sides[0].features)
        return cls(name, shape, (0, 1), (), (2,), omit_nan=True, draws=tuple(draw.name for draw in draws))

    @property
    def needs(self) -> tuple[str, ...]:
        return self.draws

    def reads(self, span: slice) -> Iterator[tuple[str, Box]]:
        return iter(())

    def among(self, inputs: Inputs, known: StageResults) -> Inputs:
        return {**inputs, self.name: self.padded("points", known, np.nan)}

    def padded(self, variable: str, known: StageResults, filler: float) -> Array:
        parts = [known[draw][variable] for draw in self.draws]
        values = np.full(self.shape[:2] + parts[0].shape[1:], filler)
        for row, part in zip(values, parts, strict=True):
            row[: len(part)] = part
        return values
