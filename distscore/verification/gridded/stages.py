"""The stages that read a variable's tiles: the means of a baseline period, and the scores."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from math import prod

import numpy as np

from distscore.core.arrays import Array, Box, even_slice, length, parts_of
from distscore.core.blocks import Grid
from distscore.core.errors import InputError
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, unit_seconds
from distscore.io.gaps import Gaps
from distscore.labels.views import View
from distscore.verification import totals
from distscore.verification.cases import Cases
from distscore.verification.ensembles import Block, transformed
from distscore.verification.gridded.placing import Placing
from distscore.verification.loops.totals import add_means
from distscore.verification.rules import Moments
from distscore.verification.scoring import Batch, Scoring
from distscore.verification.tally import Tally
from distscore.verification.totals import Numbering

_SHORTEST_TILE_SECONDS = 0.01


@dataclass(frozen=True, eq=False)
class _OverTiles(Stage):
    """A unit is a run of tiles. Tiles follow the stored chunks, so that each is decoded once."""

    title: str
    models: tuple[Cases, ...]
    scoring: Scoring
    gaps: Mapping[str, Gaps]  # by the name of the input

    @property
    def name(self) -> str:
        return self.title

    @cached_property
    def seconds(self) -> float:
        return sum(cases.count * self.scoring.seconds(cases.members, cases.features) for cases in self.models)

    @cached_property
    def units(self) -> int:
        return min(len(self._tiles), parts_of(int(1e6 * self.seconds), 1e6 * unit_seconds(self.seconds)))

    @property
    def memory(self) -> int:
        """A tile as it is read and as it is converted, and the scores of every model."""
        largest, cases = self._largest, self._tiles.largest_block
        features = max(prod(map(length, slab)) for slab in self._slabs)
        distances = len(self.models) * (largest.members + 32) ** 2 * 3 if len(self._slabs) > 1 else 0
        copies = 3 if self.scoring.transform or self.needs else 1.5
        scores = 4 * len(self.models) * (self.scoring.row_count + 4)
        return int(8 * cases * (copies * largest.members * features + distances + scores))

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return [read for tile in self._tiles_of(unit) for cases in self.models for read in cases.reads(tile)]

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        return reduce(totals.merged, (self._state(tile, inputs, known) for tile in self._tiles_of(unit)))

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return totals.merged(earlier, later)

    @abstractmethod
    def _state(self, tile: Box, inputs: Inputs, known: StageResults) -> PartialResult: ...

    @property
    def _largest(self) -> Cases:
        return max(self.models, key=lambda cases: cases.members)

    @cached_property
    def _slabs(self) -> list[Box]:
        largest = self._largest
        whole = tuple(slice(0, size) for size in largest.feature_shape)
        return list(largest.slabs()) if self.scoring.takes_slabs(largest.members) else [whole]

    @cached_property
    def _tiles(self) -> Grid:
        seconds = max(unit_seconds(self.seconds), _SHORTEST_TILE_SECONDS)
        return self._largest.tiles(seconds * self._largest.count / self.seconds, in_slabs=len(self._slabs) > 1)

    def _tiles_of(self, unit: int) -> Iterator[Box]:
        span = even_slice(len(self._tiles), self.units, unit)
        return map(self._tiles.numbered, range(span.start, span.stop))

    def _read(self, cases: Cases, inputs: Inputs, tile: Box, slab: Box) -> Block:
        block, box = cases.read(inputs, tile, slab), cases.box(tile, slab)
        self._require_explained(cases.forecast, box, block.observed)
        self._require_explained(cases.observed, box, block.forecast)
        forecast, observed = (
            transformed(values, self.scoring.transform) for values in (block.forecast, block.observed)
        )
        return block._replace(forecast=forecast, observed=observed)

    def _require_explained(self, view: View, box: Box, counterpart: Array) -> None:
        """A chunk may be absent only where the other side is missing too, as under a land mask."""
        if view.name in self.gaps:
            numbers = view.read(self.gaps, box)
            if (numbers > 0).any() and (unexplained := (numbers > 0) & ~np.isnan(counterpart)).any():
                raise self.gaps[view.name].error(int(np.broadcast_to(numbers, unexplained.shape)[unexplained][0]))


@dataclass(frozen=True, eq=False)
class Climate(_OverTiles):
    """The mean of each model and of the observation, over the baseline's cases that both have."""

    cells: Numbering

    def _state(self, tile: Box, inputs: Inputs, known: StageResults) -> PartialResult:
        keys, cells = totals.cells_of(self.cells.within(tile), tuple(map(length, tile)))
        sums = np.zeros((len(keys), 2 * len(self.models), 3))
        means = [_ensemble_means(self._read(cases, inputs, tile, ())) for cases in self.models]
        add_means(cells, np.ones(len(cells)), np.concatenate(means), sums)
        return {"cells": keys, "cells.sums": sums[..., :2]}

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        sums = totals.dense(merged, "cells.sums", (prod(self.cells.shape),))
        if not sums[..., 1].any(axis=0).all():
            raise InputError("The baseline period holds no case that both a forecast and the observation have.")
        with np.errstate(invalid="ignore"):
            return {"means": np.ascontiguousarray((sums[..., 0] / sums[..., 1]).T).reshape(len(self.models), 2, -1)}


def _ensemble_means(block: Block) -> Array:
    """And the observations, as (2, case). Each is NaN where either is."""
    means = []
    for batch in block.batches():
        sums, observed = Moments.of(batch), batch.observed[:, 0]
        bias = sums.errors / np.where(sums.weight > 0, sums.weight, np.nan)
        means.append([observed + bias, observed + 0 * bias])
    return np.concatenate(means, axis=1)


@dataclass(frozen=True, eq=False)
class Scores(_OverTiles):
    tally: Tally
    placing: Placing
    climate: tuple[str, Numbering] | None = None  # the stage, and the cell of each case and feature

    @property
    def needs(self) -> tuple[str, ...]:
        return () if self.climate is None else self.climate[:1]

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        first, weights = self.models[0], self.placing.weights
        boxes = (first.box(tile)[: -len(first.member_shape)] for tile in self._tiles_of(unit))
        of_weights = [read for box in boxes for read in weights.reads(box)] if isinstance(weights, View) else []
        return [*super().reads(unit), *of_weights]

    def _state(self, tile: Box, inputs: Inputs, known: StageResults) -> PartialResult:
        first = self.models[0]
        slabs = [partial(self._batches, inputs, known, tile, slab) for slab in self._slabs]
        features = np.broadcast_to(first.features, prod(map(length, tile)))
        scored = self.scoring.scored(slabs, len(self.models), features)
        return self.tally.state(scored, self.placing.within(inputs, tile, first.box(tile)[: -len(first.member_shape)]))

    def _batches(self, inputs: Inputs, known: StageResults, tile: Box, slab: Box) -> Iterator[Batch]:
        for model, cases in enumerate(self.models):
            block, start = self._read(cases, inputs, tile, slab), 0
            if self.climate is not None:
                cells = self.climate[1].within((*tile, *slab))
                means = np.where(cells < 0, np.nan, known[self.climate[0]]["means"][model][:, cells])
                forecast, observed = means.reshape(means.shape + (1,) * len(cases.member_shape))
                block = block._replace(forecast=block.forecast - forecast, observed=block.observed - observed)
            for ensembles in block.batches():
                yield Batch(model, slice(start, start := start + len(ensembles.observed)), ensembles)
