"""Brings the records and rows of each case together, a range of keys at a time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from distscore.core.arrays import Array, Box, anchored_slices
from distscore.core.coded import Coded, ranked, sort_order
from distscore.core.errors import InputError
from distscore.core.rows import Rows, concatenate_rows
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.engine.shuffle import RANGE_BYTES, ranges_of, read_range
from distscore.labels.cases import CaseLabels
from distscore.verification.grouping import Axis, CaseGrouping
from distscore.verification.scorer import CaseScores, Scorer
from distscore.verification.sources.source import CaseBlock, CaseSource, SourceExtent
from distscore.verification.sources.tables.ensembles import EnsembleRows, agreed, duplicates_error, starts_of_equal
from distscore.verification.sources.tables.records import outcomes_of_numbers, score_numbers, score_vectors
from distscore.verification.sources.tables.rows import MODEL, RowRuns
from distscore.verification.sources.tables.scan import RECORDS, ROWS, Scan

_MOST_SCORES_IN_A_BLOCK = 2**21
_SHARE_OF_THE_SCANS_TIME = 0.3


def _memory(scan: Scan) -> int:
    return min(3 * RANGE_BYTES // 2, 2**20 + 100 * scan.tables.cells)


def _ensembles(rows: Rows, scan: Scan, known: StageResults) -> EnsembleRows:
    return EnsembleRows.of(RowRuns(Rows(rows.keys, {}), None, rows.arrays), scan.setup.ensemble_keys(known))


@dataclass(frozen=True, eq=False)
class Check(Stage):
    """Finds whether an ensemble that was scored was `split`, and so had other rows; and each model's `largest`."""

    title: str
    scan: Scan
    can_be_split: bool

    @property
    def name(self) -> str:
        return self.title

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.scan.needs, self.scan.name)

    @property
    def units(self) -> int:
        return self.scan.units

    @property
    def seconds(self) -> float:
        return _SHARE_OF_THE_SCANS_TIME * self.scan.seconds / 2

    @property
    def memory(self) -> int:
        return _memory(self.scan)

    def wanted(self, known: StageResults) -> bool:
        runs = known[self.scan.name]["runs"].tolist()
        was_scored_early = any(run.startswith(RECORDS) for run in runs)
        return (self.can_be_split and was_scored_early and len(runs) > 1) or bool(
            self.scan.setup.scorer.rank_histograms
        )

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        models = known[self.scan.name]["models"]
        nothing = {"split": np.array(False), "largest": np.zeros(len(models), int)}
        ranges = ranges_of(known[self.scan.name], unit, self.units)
        return reduce(self.merge, (self._check(number, models, known) for number in ranges), nothing)

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return {name: np.maximum(earlier[name], later[name]) for name in earlier}

    def _check(self, number: int, models: Array, known: StageResults) -> PartialResult:
        names = self.scan.setup.ensemble_keys(known)
        streams, parts = read_range(known[self.scan.name], number, self.scan.setup.leading_keys(known)), []
        if records := streams.get(RECORDS):
            parts.append(Rows({name: records.keys[name] for name in names}, {"members": records.arrays["members"]}))
        if rows := streams.get(ROWS):
            ensembles = _ensembles(rows, self.scan, known)
            arrays = ensembles.rows.arrays
            present = (~np.isnan(arrays["values"])).sum(axis=1)
            parts.append(Rows(ensembles.keys.keys, {"members": np.add.reduceat(present, ensembles.starts)}))
        largest = np.zeros(len(models), int)
        if not parts:
            return {"split": np.array(False), "largest": largest}
        pieces = concatenate_rows(parts)
        ranks, examples = ranked(pieces.numbers(names))
        sizes = np.bincount(ranks, pieces.arrays["members"]).astype(int)
        np.maximum.at(largest, _model_numbers(pieces.keys[MODEL], models)[examples], sizes)
        return {"split": np.array(len(examples) < len(pieces)), "largest": largest}


@dataclass(frozen=True, eq=False)
class TableCases(CaseSource):
    """A unit is a share of the shuffle's ranges."""

    scan: Scan
    check: Check
    rescan: Scan | None
    weights_name: str | None
    are_all_long: bool

    @property
    def scorer(self) -> Scorer:  # type: ignore[override]
        return self.scan.setup.scorer

    @property
    def grouping(self) -> CaseGrouping:  # type: ignore[override]
        return self.scan.setup.grouping

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.check.needs, self.check.name, *([self.rescan.name] if self.rescan else []))

    @property
    def units(self) -> int:
        return self.scan.units

    @property
    def seconds(self) -> float:
        return _SHARE_OF_THE_SCANS_TIME * self.scan.seconds

    @property
    def memory(self) -> int:
        return _memory(self.scan)

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return ()

    def extent(self, known: StageResults) -> SourceExtent:
        found, axes = known[self.scan.name], {}
        for name in self.grouping.names:
            labels = found[f"labels of {name}"]
            axes[name] = Axis(found[f"keys of {name}"], labels.astype(object) if labels.dtype.kind == "U" else labels)
        sizes = known[self.check.name].get("largest", np.zeros(0)).tolist()
        features = self.scan.setup.features(known)
        return SourceExtent(found["models"].tolist(), axes, found["times"], sizes, features, self.weights_name)

    def blocks(self, unit: int, inputs: Inputs, known: StageResults) -> Iterator[CaseBlock]:
        shuffled = (self.rescan and known[self.rescan.name]) or known[self.scan.name]
        models = known[self.scan.name]["models"]
        for number in ranges_of(shuffled, unit, self.units):
            if streams := read_range(shuffled, number, self.scan.setup.leading_keys(known)):
                yield from self._blocks(self._all_records(streams, known), models, known)

    def conclude(self, findings: PartialResult, known: StageResults) -> list[str]:
        setup, notes = self.scan.setup, []
        if self.are_all_long and findings["most_rows"] == 1:
            raise _single_rows_error(self._suspects(known), findings["most_rows_without"])
        if bare_rows := int(known[self.scan.name]["bare_rows"]):
            notes.append(f"{bare_rows:,} rows hold no forecast, and are passed over.")
        return notes + setup.observations.conclude(findings, known) if setup.observations else notes

    def _all_records(self, streams: dict[str, Rows], known: StageResults) -> Rows:
        """Those of the scan, and those of the rows that it could not score."""
        setup, records = self.scan.setup, streams.get(RECORDS)
        if ROWS not in streams:
            return streams[RECORDS]
        ensembles = _ensembles(streams.pop(ROWS), self.scan, known)
        if self.scorer.are_vectors:
            scored = score_vectors(ensembles, setup, known)
        else:
            outcomes = outcomes_of_numbers(ensembles, setup, known)
            if setup.observations is None and setup.may_have_rivals:
                own = Rows(ensembles.keys.keys, {"observed": outcomes.observed})
                outcomes = outcomes._replace(observed=self._observed_by_any(own, records, known))
            scored = score_numbers(ensembles, outcomes, setup, known)
        return scored if records is None else concatenate_rows([records, scored])

    def _observed_by_any(self, own: Rows, records: Rows | None, known: StageResults) -> Array:
        """One model's rows may lack an observation that another's have."""
        every, names = own if records is None else concatenate_rows([own, records]), self.scan.setup.case_keys(known)
        cases, examples = ranked(every.numbers(names))
        keys = {name: every.keys[name].take(examples) for name in names}
        return np.asarray(agreed(every.arrays["observed"], cases, keys, "observations")[cases[: len(own)]])

    def _blocks(self, records: Rows, models: Array, known: StageResults) -> Iterator[CaseBlock]:
        setup = self.scan.setup
        numbers = records.numbers(setup.case_keys(known))
        order = sort_order(numbers)
        firsts = np.append(starts_of_equal(numbers[order]), len(order))
        if not self.scorer.are_vectors:
            setup.require_no_stray(Rows(records.keys, {}).take(order[firsts[:-1]]))
        most_cases = max(1, _MOST_SCORES_IN_A_BLOCK // (len(models) * (self.scorer.row_count + 4)))
        for cases in anchored_slices(len(firsts) - 1, most_cases):
            own = firsts[cases.start : cases.stop + 1]
            yield self._block(records.take(order[own[0] : own[-1]]), own - own[0], models, known)

    def _block(self, records: Rows, firsts: Array, models: Array, known: StageResults) -> CaseBlock:
        """The records are in order of case, and each case starts at one of the `firsts`. The last is the end."""
        arrays, count, setup = records.arrays, len(firsts) - 1, self.scan.setup
        cases, of_models = np.arange(count).repeat(np.diff(firsts)), _model_numbers(records.keys[MODEL], models)
        if (repeats := np.bincount(places := cases * len(models) + of_models)).max() > 1:
            raise duplicates_error(records.keys, int((repeats[places] > 1).argmax()))
        # Keys are the same throughout a case, except for a vector's latest times.
        keys = {
            name: Coded(np.maximum.reduceat(codes, firsts[:-1]), values)
            for name, (codes, values) in records.keys.items()
        }
        del keys[MODEL]
        if "observed" in arrays and len(models) > 1:
            agreed(arrays["observed"], cases, keys, "observations")
        labels = CaseLabels(setup.labels(records.keys, known).schema, (count,), keys)
        weights = agreed(arrays["weight"], cases, keys, "weights") if self.weights_name and "weight" in arrays else None
        scores = _case_scores(self.scorer, arrays, len(models), of_models, cases)
        return CaseBlock(labels, scores, weights=weights, findings=self._findings(records, labels, known))

    def _findings(self, records: Rows, labels: CaseLabels, known: StageResults) -> PartialResult:
        findings = {"most_rows": records.arrays["rows"].max()}
        if self.are_all_long and findings["most_rows"] == 1:
            names = self.scan.setup.ensemble_keys(known)
            without = ([name for name in names if name != suspect] for suspect in self._suspects(known))
            sizes = [np.bincount(ranked(records.numbers(others))[0]).max() for others in without]
            findings["most_rows_without"] = np.array(sizes)
        if observations := self.scan.setup.observations:
            findings |= observations.findings(labels, not records.arrays["is_unobserved"].all(), known)
        return findings

    def _suspects(self, known: StageResults) -> list[str]:
        timing = {self.scan.setup.schema.roles.get(role) for role in ("init", "lead", "time")}
        return [name for name in self.scan.setup.case_keys(known) if name not in timing]


def _case_scores(scorer: Scorer, arrays: Mapping[str, Array], count: int, models: Array, cases: Array) -> CaseScores:
    """From records of `count` models."""
    scores = CaseScores.empty(scorer, count, cases[-1] + 1)
    scores.values[models, :, cases] = arrays["scores"]
    scores.members[models, cases] = arrays["members"]
    scores.features[models, cases] = arrays["features"]
    scores.is_unobserved[models, cases] = arrays["is_unobserved"]
    if scorer.are_vectors:
        scores.comparable = scores.comparable.copy()
        scores.comparable[models, :, cases] = arrays["comparable"]
        scores.dropped[models, cases] = arrays["dropped"]
    return scores


def _model_numbers(names: Coded, models: Array) -> Array:
    numbers = {name: number for number, name in enumerate(models.tolist())}
    return np.asarray(np.array([numbers[name] for name in names.values.tolist()])[names.codes])


def _single_rows_error(suspects: list[str], sizes_without: Array) -> InputError:
    """A column that numbers the rows makes each a case of one member, whose score is plausible and wrong."""
    suspect = suspects[sizes_without.argmax()] if suspects else "a time"
    return InputError(
        f"Every case has a single row, perhaps because {suspect!r} tells its members apart. Name such a column with "
        "--member-column or --ignore. If the forecasts do have one member, name its column with --members."
    )
