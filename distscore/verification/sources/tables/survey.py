"""A first pass over the forecasts, for the few things that must be known of all the rows before any is scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distscore.core.arrays import Array
from distscore.core.coded import Coded, distinct_rows
from distscore.core.errors import InputError
from distscore.core.rows import Rows
from distscore.core.totals import GroupedTotals, with_prefix
from distscore.engine.plan import Inputs, PartialResult, StageResults
from distscore.labels.cases import CaseLabels
from distscore.verification.sources.tables.observations import SURVEY, ObservationLookup
from distscore.verification.sources.tables.reading import ReadingStage


@dataclass(frozen=True, eq=False)
class TableSurvey(ReadingStage):
    """Its result has what is wanted of:

    - `first_rows`: where each unit starts in its table, if rows have only their numbers for keys;
    - `followers`: the `candidates` whose labels follow from those of the `places`;
    - `valid_times`, if the observations are so far apart that they may be means of months or years.
    """

    observations: ObservationLookup | None
    numbers_rows: bool
    places: Sequence[str]
    candidates: Sequence[str]

    @property
    def name(self) -> str:
        return SURVEY

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.observations.stage,) if self.observations else ()

    def wanted(self, known: StageResults) -> bool:
        return self.numbers_rows or bool(self.candidates) or self._wants_times(known)

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        found: PartialResult = {}
        rows = 0
        for chunk in self.tables.chunks(unit, inputs):
            rows += chunk.rows
            if chunk.runs is not None:
                found = self.merge(found, self._combinations(chunk.runs.keys, known))
        return found | {f"rows {unit}": np.array(rows)}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        merged = earlier | later
        for prefix in ("times ", *(f"candidate {at} " for at in range(len(self.candidates)))):
            if with_prefix(earlier, prefix) and with_prefix(later, prefix):
                first, second = (GroupedTotals.from_arrays(one, prefix) for one in (earlier, later))
                merged |= first.merged(second).to_arrays(prefix)
        return merged

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        result = {"first_rows": self._first_rows(merged, known)}
        if with_prefix(merged, "times "):
            result["valid_times"] = GroupedTotals.from_arrays(merged, "times ").keys[0].values
        followers = []
        for at, name in enumerate(self.candidates):
            if keys := GroupedTotals.from_arrays(merged, f"candidate {at} ").keys:
                places, _ = distinct_rows(keys[:-1])
                if len(keys[-1].values) > 1 and keys[-1].follows(places):
                    followers.append(name)
        return result | {"followers": np.array(followers, str)}

    def _wants_times(self, known: StageResults) -> bool:
        return self.observations is not None and self.observations.needs_all_times(known)

    def _combinations(self, rows: Rows, known: StageResults) -> PartialResult:
        found: PartialResult = {}
        if self._wants_times(known):
            valid = CaseLabels(self.tables.schema, (len(rows),), rows.keys).valid
            found |= _distinct([Coded.of(valid.times.keys)]).to_arrays("times ")
        for at, name in enumerate(self.candidates):
            found |= _distinct([rows.keys[key] for key in (*self.places, name)]).to_arrays(f"candidate {at} ")
        return found

    def _first_rows(self, merged: PartialResult, known: StageResults) -> Array:
        firsts, counts = [], dict[str, int]()
        for unit, (name, *_) in enumerate(self.tables.units):
            firsts.append(counts.get(name, 0))
            counts[name] = firsts[-1] + int(merged[f"rows {unit}"])
        if self.numbers_rows and self.observations and self.observations.is_by_row:
            observed = int(known[self.observations.stage]["rows"])
            if (odd := next((count for count in counts.values() if count != observed), None)) is not None:
                raise InputError(f"{self.observations.location} has {observed:,} rows, and the forecast {odd:,}.")
        return np.array(firsts)


def _distinct(keys: Sequence[Coded]) -> GroupedTotals:
    ranks, distinct = distinct_rows(keys)
    return GroupedTotals(distinct, {"rows": np.bincount(ranks).astype(float)})
