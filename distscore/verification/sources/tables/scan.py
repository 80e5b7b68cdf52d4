"""Reads the forecasts' rows, scores the ensembles that seem whole, and shuffles the records and the other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from distscore.core.arrays import Array, narrowest_integers
from distscore.core.coded import Coded
from distscore.core.errors import InputError, listed
from distscore.core.rows import Rows
from distscore.core.totals import with_prefix
from distscore.engine.plan import Inputs, PartialResult, StageResults
from distscore.engine.shuffle import cut_into_ranges, spill_run
from distscore.labels.matching import plain
from distscore.labels.spellings import alike, warn_if_alike
from distscore.labels.times import Times
from distscore.verification.climate_means import no_baseline_error
from distscore.verification.sources.tables.ensembles import EnsembleRows
from distscore.verification.sources.tables.observations import SURVEY
from distscore.verification.sources.tables.reading import ReadingStage, TableUnit
from distscore.verification.sources.tables.records import Outcomes, outcomes_of_numbers, score_numbers, score_vectors
from distscore.verification.sources.tables.rows import MODEL, RowRuns
from distscore.verification.sources.tables.setup import TableSetup

RECORDS, ROWS = "records", "rows"  # the shuffle's streams

_MOST_TYPED_LABELS = 10_000  # a column with more was not typed by anyone, and is not searched for slips
_SEEN, _SPELLINGS = "seen ", "spellings "  # distinct labels, which merge as sets


@dataclass(frozen=True, eq=False)
class Scan(ReadingStage):
    """Its result is the shuffle's, with the models and each axis of the result."""

    title: str
    setup: TableSetup
    given_models: Sequence[str]  # in the job's order, so that the first can be the baseline
    is_of_baseline: bool
    scores_early: bool
    instead_of: str | None = None  # the check whose failure calls for this second scan

    @property
    def name(self) -> str:
        return self.title

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.setup.needs, self.instead_of) if self.instead_of else self.setup.needs

    @property
    def is_fallback(self) -> bool:
        return self.instead_of is not None

    def wanted(self, known: StageResults) -> bool:
        return self.instead_of is None or bool(known[self.instead_of].get("split", False))

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        first_row = int(known[SURVEY]["first_rows"][unit]) if known.get(SURVEY) else 0
        results = [{"bare_rows": np.array(0)}]
        for number, chunk in enumerate(self.tables.chunks(unit, inputs, first_row)):
            results.append({"bare_rows": np.array(chunk.bare_rows)})
            if chunk.runs is not None:
                results[-1] |= self._scan(chunk.runs, self.tables.units[unit], f"{unit:07}.{number:07}", inputs, known)
        return reduce(self.merge, results)

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        merged = earlier | later | {"bare_rows": earlier["bare_rows"] + later["bare_rows"]}
        for name in earlier.keys() & later.keys():
            if name.startswith((_SEEN, _SPELLINGS)):
                labels = Coded.of(np.concatenate([earlier[name], later[name]])).values
                merged[name] = labels[: _MOST_TYPED_LABELS + 1] if name.startswith(_SPELLINGS) else labels
        return merged

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        result = cut_into_ranges(merged, self.setup.leading_keys(known), self.units)
        if self.is_fallback:
            return result
        seen = with_prefix(merged, _SEEN)
        result |= {"models": self._models(seen), "bare_rows": merged["bare_rows"]}
        if not self.is_of_baseline:
            for name, labels in with_prefix(merged, _SPELLINGS).items():
                if len(labels) <= _MOST_TYPED_LABELS:
                    warn_if_alike(name, labels.tolist())
        times = seen.get("times", np.zeros(0))
        result["times"] = times[~np.isnan(times)]
        for name in self.setup.grouping.names:
            result[f"keys of {name}"], result[f"labels of {name}"] = self._axis(name, seen)
        return result

    def _scan(self, runs: RowRuns, unit: TableUnit, name: str, inputs: Inputs, known: StageResults) -> PartialResult:
        setup, by = self.setup, self.setup.leading_keys(known)
        ensembles = EnsembleRows.of(runs, setup.ensemble_keys(known))
        result, is_scored = self._seen(ensembles, known), self._may_be_scored(ensembles, unit)
        setup.require_no_stray(runs.keys if setup.scorer.are_vectors else ensembles.keys)
        if is_scored.any():
            records, is_scored = self._records(ensembles, is_scored, unit, known)
            if records is not None:
                result |= spill_run(inputs, RECORDS, name, records, by, self.units)
        if not is_scored.all():
            rows = ensembles.sorted_rows(~is_scored)
            result |= spill_run(inputs, ROWS, name, Rows(rows.keys, self._uniform(rows.arrays)), by, self.units)
        return result

    def _may_be_scored(self, ensembles: EnsembleRows, unit: TableUnit) -> Array:
        is_one_row_each = unit.row_format.columns.is_wide and not self.setup.scorer.are_vectors
        if not self.scores_early:
            return np.zeros(len(ensembles), bool)
        return np.ones(len(ensembles), bool) if is_one_row_each or unit.is_all else ensembles.seem_whole()

    def _records(
        self, ensembles: EnsembleRows, is_scored: Array, unit: TableUnit, known: StageResults
    ) -> tuple[Rows | None, Array]:
        """In order of their keys; and the ensembles that they are of."""
        setup = self.setup
        if setup.scorer.are_vectors:
            chosen = ensembles.select(is_scored)
            try:
                return score_vectors(chosen, setup, known).take(chosen.ascending), is_scored
            except InputError:
                if unit.is_all:
                    raise
                # A row that lies elsewhere leaves a hole here. A real fault is met again after the shuffle.
                return None, np.zeros_like(is_scored)
        observed, weights = outcomes_of_numbers(ensembles, setup, known)
        if setup.observations is None and setup.may_have_rivals:  # whose rows may hold what these lack
            is_scored = is_scored & ~np.isnan(observed)
        if not is_scored.any():
            return None, is_scored
        chosen = ensembles.select(is_scored)
        outcomes = Outcomes(observed[is_scored], None if weights is None else weights[is_scored])
        return score_numbers(chosen, outcomes, setup, known).take(chosen.ascending), is_scored

    def _uniform(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Alike for every table, and small."""
        formats = [unit.row_format.columns for unit in self.tables.units]
        values, widths = arrays["values"], {columns.width for columns in formats}
        uniform = {**arrays, "member": narrowest_integers(arrays["member"])}
        if len(widths) > 1:
            uniform["values"] = np.pad(values, [(0, 0), (0, max(widths) - values.shape[1])], constant_values=np.nan)
            uniform["width"] = np.full(len(values), values.shape[1], np.int32)
        if any(columns.member_weights for columns in formats):
            uniform.setdefault("member_weight", np.ones(len(values)))
        if any(columns.weights for columns in formats):
            uniform.setdefault("weight", np.full(len(values), np.nan))
        return uniform

    def _seen(self, ensembles: EnsembleRows, known: StageResults) -> PartialResult:
        keys, grouping = ensembles.keys.keys, self.setup.grouping
        labels = self.setup.labels(keys, known)
        seen = {"models": keys[MODEL].compacted().values}
        seen |= {f"keys of {name}": grouping.distinct_keys(labels, name, np.array(True)) for name in grouping.names}
        if any(name not in keys for name in grouping.names):
            seen["grain"] = np.array([labels.valid.times.grain])
        if grouping.series is not None:
            seen["times"] = np.unique(grouping.time_keys(labels).values)
        texts = {
            name: key.values for name, key in {**keys, **ensembles.rows.keys}.items() if key.values.dtype.kind == "U"
        }
        spellings = {_SPELLINGS + name: own[: _MOST_TYPED_LABELS + 1] for name, own in texts.items() if name != MODEL}
        return {_SEEN + name: own for name, own in seen.items()} | spellings

    def _models(self, seen: Mapping[str, Array]) -> Array:
        if "models" not in seen:
            if self.is_of_baseline:
                raise no_baseline_error()
            raise InputError("No row holds a forecast. Check the filters; a hub must have the output type `sample`.")
        names, given = seen["models"].tolist(), list(self.given_models)
        if similar := alike(names):
            raise InputError(f"The models {listed(similar)} differ only in spelling. Give each model one name.")
        return np.array(sorted(names, key=lambda name: given.index(name) if name in given else len(given)))

    def _axis(self, name: str, seen: Mapping[str, Array]) -> tuple[Array, Array]:
        """Its keys and its labels. Text that holds whole numbers is ordered as they are."""
        keys = seen[f"keys of {name}"]
        if name in self.setup.schema.coordinates:
            order = plain(keys).argsort(kind="stable")
            return keys[order], plain(keys)[order]
        labels = self.setup.grouping.period_axis(name, keys, Times(keys, seen["grain"][0])).labels
        return keys, labels.astype(str) if labels.dtype == object else labels
