"""Reads and scores arrays a tile at a time. Tiles follow the stored chunks, so that each is decoded once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import prod

import numpy as np

from distscore.core.arrays import Array, Box, length, parts_of, power_of_two_below
from distscore.core.blocks import Grid
from distscore.engine.plan import Inputs, PartialResult, StageResults, unit_seconds
from distscore.io.gaps import Gaps
from distscore.labels.cases import CaseLabels, cut
from distscore.labels.views import View
from distscore.verification.climate_means import ClimateLookup
from distscore.verification.grouping import Axis, CaseGrouping
from distscore.verification.scorer import ModelBatch, Scorer
from distscore.verification.sources.source import CaseBlock, CaseSource, SourceExtent
from distscore.verification.tiling import CaseViews

_SHORTEST_TILE_SECONDS = 0.01
_SECONDS_TO_READ_A_VALUE = 2e-9


@dataclass(frozen=True, eq=False)
class ArrayCases(CaseSource):
    """A unit is a run of tiles."""

    models: Sequence[tuple[str, CaseViews]]
    labels: CaseLabels
    scorer: Scorer
    grouping: CaseGrouping
    is_selected: Array = field(default_factory=lambda: np.array(True))
    weights: View | Array | None = None
    weights_name: str | None = None
    climate: ClimateLookup | None = None
    gaps: Mapping[str, Gaps] = field(default_factory=dict)  # by the name of the input
    features: Sequence[str] = ()
    input_units: str = ""
    notes: Sequence[str] = ()

    @property
    def needs(self) -> tuple[str, ...]:
        return () if self.climate is None else (self.climate.stage,)

    @cached_property
    def seconds(self) -> float:
        return self._largest.count * self._case_seconds

    @property
    def units(self) -> int:
        return parts_of(len(self.tiles), self._tiles_in_a_unit)

    @property
    def memory(self) -> int:
        """A tile as it is read and as it is converted, and the scores of every model."""
        members, models = self._largest.members, len(self.models)
        features = max(prod(map(length, slab)) for slab in self._slabs)
        distances = 3 * models * (members + 32) ** 2 if len(self._slabs) > 1 else 0
        copies = 3 if self.scorer.transform or self.climate else 1.5
        scores = 4 * models * (self.scorer.row_count + 4)
        return int(8 * self.tiles.largest_block * (copies * members * features + distances + scores))

    @cached_property
    def tiles(self) -> Grid:
        most_cases = max(unit_seconds(self.seconds), _SHORTEST_TILE_SECONDS) / self._case_seconds
        return self._largest.tiles(power_of_two_below(most_cases), in_slabs=len(self._slabs) > 1)

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        for tile in self._tiles_of(unit):
            for _, cases in self.models:
                yield from cases.reads(tile)
            if isinstance(self.weights, View):
                yield from self.weights.reads(self._with_features(tile))

    def blocks(self, unit: int, inputs: Inputs, known: StageResults) -> Iterator[CaseBlock]:
        for tile in self._tiles_of(unit):
            box = self._with_features(tile)
            slabs = [partial(self._batches, inputs, known, tile, slab) for slab in self._slabs]
            features = np.broadcast_to(self._largest.features, prod(map(length, tile)))
            scores = self.scorer.score_block(slabs, len(self.models), features)
            is_selected = cut(self.is_selected, box) if self.is_selected.ndim else self.is_selected
            yield CaseBlock(self.labels.within(box), scores, is_selected, self._weights(inputs, box))

    def extent(self, known: StageResults) -> SourceExtent:
        return self.planned_extent

    @cached_property
    def planned_extent(self) -> SourceExtent:
        schema, times = self.labels.schema, np.zeros(0)
        if self.grouping.series is not None:
            times = self.grouping.time_keys(self.labels).values
        sizes = dict(zip(schema.dims, self.labels.shape, strict=True))
        return SourceExtent(
            [name for name, _ in self.models],
            {name: self._axis(name) for name in self.grouping.names},
            times[~np.isnan(times)],
            [cases.members for _, cases in self.models],
            self.features,
            self.weights_name,
            self.input_units,
            places=prod(size for dim, size in sizes.items() if dim not in schema.time_dims),
        )

    def conclude(self, findings: PartialResult, known: StageResults) -> list[str]:
        return list(self.notes)

    def _axis(self, name: str) -> Axis:
        """A dimension keeps its order."""
        keys = self.grouping.distinct_keys(self.labels, name, self.is_selected)
        if name not in self.labels.labels:
            return self.grouping.period_axis(name, keys, self.labels.valid.times)
        codes, values = self.labels.labels[name]
        order = codes.ravel() if name in self.labels.schema.dims and codes.size == len(values) else slice(None)
        return Axis(keys[order], values[order], self.labels.schema.attrs.get(name, {}))

    @cached_property
    def _case_seconds(self) -> float:
        return sum(
            _SECONDS_TO_READ_A_VALUE * (10 + cases.members * cases.features)
            + self.scorer.seconds(cases.members, cases.features)
            for _, cases in self.models
        )

    @cached_property
    def _tiles_in_a_unit(self) -> int:
        """A power of two, so that more times at the end leave the earlier units as they are."""
        return power_of_two_below(unit_seconds(self.seconds) / (self.tiles.largest_block * self._case_seconds))

    @property
    def _largest(self) -> CaseViews:
        return max((cases for _, cases in self.models), key=lambda cases: cases.members)

    @cached_property
    def _slabs(self) -> list[Box]:
        largest = self._largest
        if self.scorer.takes_slabs(largest.members) and self.scorer.weighting.outcome_weight is None:
            return list(largest.slabs())
        return [tuple(slice(0, size) for size in largest.feature_shape)]

    def _tiles_of(self, unit: int) -> Iterator[Box]:
        first = unit * self._tiles_in_a_unit
        return map(self.tiles.numbered, range(first, min(first + self._tiles_in_a_unit, len(self.tiles))))

    def _with_features(self, tile: Box) -> Box:
        return (*tile, *(slice(0, size) for size in self._largest.feature_shape))

    def _weights(self, inputs: Inputs, box: Box) -> Array | None:
        if isinstance(self.weights, View):
            return self.weights.read(inputs, box)
        return None if self.weights is None else cut(self.weights, box)

    def _batches(self, inputs: Inputs, known: StageResults, tile: Box, slab: Box) -> Iterator[ModelBatch]:
        labels = self.labels.within((*tile, *slab))
        means = self.climate.find(labels, known) if self.climate else None
        for model, (_, cases) in enumerate(self.models):
            block, box = cases.read(inputs, tile, slab), cases.box(tile, slab)
            self._require_explained(cases.forecast, box, block.observed)
            self._require_explained(cases.observed, box, block.forecast)
            climate = None
            if means is not None:
                climate = np.broadcast_to(means.of(model), (2, *labels.shape)).reshape(2, prod(map(length, tile)), -1)
            start = 0
            for ensembles in block.batches():
                own = slice(start, start + len(ensembles))
                yield ModelBatch(model, own, ensembles, None if climate is None else climate[:, own])
                start = own.stop

    def _require_explained(self, view: View, box: Box, counterpart: Array) -> None:
        """A chunk may be absent only where the other side is missing too, as under a land mask."""
        if view.name not in self.gaps:
            return
        numbers = view.read(self.gaps, box)
        if (numbers > 0).any():
            unexplained = (numbers > 0) & ~np.isnan(counterpart)
            if unexplained.any():
                raise self.gaps[view.name].error(int(np.broadcast_to(numbers, unexplained.shape)[unexplained][0]))
