"""The stages that sum functions of real reports by stratum: the reports of one group under one stake and wealth."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from distscore.core.arrays import Array, Box, parts_of
from distscore.core.coded import Coded
from distscore.core.errors import InputError
from distscore.core.totals import GroupedTotals
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.risk.estimators.cache import TableCache, shared_table_cache
from distscore.risk.estimators.sources import SECONDS_PER_REPORT, ReportBatch, Reports
from distscore.risk.estimators.transforms import Estimator, Transform, round_to_size_class
from distscore.risk.forecaster.binary import logit
from distscore.risk.forecaster.rules import ScoringRule
from distscore.risk.probabilities import normalise_vectors, require_probabilities

COUNT_STAGE = "count reports"
ESTIMATE_STAGE = "estimate"

# A unit's totals have a row for each run of this many strata that it touched. Merging sorts the rows' keys, and with
# a row for each of a million strata that took several times as long as the rest of the work.
_STRATA_IN_A_ROW = 256


class StratumSummer:
    """Sums a term for each report of a batch, by stratum. The sums are for the strata from `first` to `last`."""

    def __init__(self, batch: ReportBatch, first: int, last: int) -> None:
        self._repeats = batch.repeats
        self._width = last - first + 1
        self._offsets = batch.strata - first if self._width > 1 else None
        self.count = self(np.ones(len(batch.strata)))

    def __call__(self, terms: Array) -> Array:
        if self._repeats is not None:
            terms = terms * self._repeats
        if self._offsets is None:
            return np.asarray(terms.sum(keepdims=True))
        return np.bincount(self._offsets, terms, self._width)


# Returns a batch's sums by name, with the strata along their last axis.
BatchReducer: TypeAlias = Callable[[ReportBatch, StratumSummer], PartialResult]


@dataclass(frozen=True)
class CountReports(Stage):
    """Checks and counts the reports. A subclass sums functions of them too, through its `batch_reducer`.

    The result holds the `largest` report; and `count`, `omitted` and any other sums, with the strata as the last axis.
    """

    reports: Reports
    rule: ScoringRule
    strata: int
    omit_nan: bool = True

    @property
    def name(self) -> str:
        return COUNT_STAGE

    @property
    def units(self) -> int:
        return self.reports.units

    @property
    def seconds(self) -> float:
        return self.reports.size * SECONDS_PER_REPORT

    @property
    def memory(self) -> int:
        return 32 * self.reports.at_once + 128 * 2**20

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.reports.reads(unit)

    def batch_reducer(self, known: StageResults) -> BatchReducer:
        """Prepare, once for each unit, the function that takes a batch's sums other than its counts."""
        return lambda batch, by_stratum: {}

    def select_reports(self, batch: ReportBatch) -> ReportBatch:
        """Check the reports, and return those that count."""
        if batch.reports.ndim == 1:
            require_probabilities("report", batch.reports)
        else:
            batch = batch._replace(reports=normalise_vectors("report", batch.reports))
        self.rule.require_allowed(batch.reports)
        is_missing = np.isnan(batch.reports if batch.reports.ndim == 1 else batch.reports[:, 0])
        if not is_missing.any():
            return batch
        if not self.omit_nan:
            raise InputError('A report is NaN. Leave such reports out with nan_policy="omit".')
        return batch.where(~is_missing)

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        reduce_batch = self.batch_reducer(known)
        rows, width = self._table_shape
        sums: PartialResult = {}  # batches add in place, where merging them would copy every total each time
        is_touched = np.zeros(rows, bool)
        largest = 0.0
        for given in self.reports.batches(unit, inputs):
            first, last = int(given.strata.min()), int(given.strata.max())
            by_stratum = StratumSummer(given, first, last)
            given_count = by_stratum.count
            batch = self.select_reports(given)
            if len(batch.strata) < len(given.strata):
                by_stratum = StratumSummer(batch, first, last)
            counts = {"count": by_stratum.count, "omitted": given_count - by_stratum.count}
            for name, values in (counts | reduce_batch(batch, by_stratum)).items():
                if name not in sums:
                    sums[name] = np.zeros((*values.shape[:-1], rows * width))
                sums[name][..., first : last + 1] += values
            is_touched[first // width : last // width + 1] = True
            largest = max(largest, batch.reports.max(initial=0))

        touched = np.flatnonzero(is_touched)
        by_row = {}
        for name, values in sums.items():
            by_row[name] = np.moveaxis(values.reshape(*values.shape[:-1], rows, width), -2, 0)[touched]
        return GroupedTotals([Coded.of(touched)], by_row).to_arrays() | {"largest": np.asarray(largest)}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        totals = GroupedTotals.from_arrays(earlier).merged(GroupedTotals.from_arrays(later))
        return totals.to_arrays() | {"largest": np.maximum(earlier["largest"], later["largest"])}

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        totals = GroupedTotals.from_arrays(merged)
        rows, _ = self._table_shape
        result = {"largest": merged["largest"]}
        for name in totals.sums:
            table = np.moveaxis(totals.dense(name, [np.arange(rows)]), 0, -2)
            result[name] = table.reshape(*table.shape[:-2], -1)[..., : self.strata]
        return result

    @property
    def _table_shape(self) -> tuple[int, int]:
        """How many rows it takes to hold every stratum's totals, and how many strata each row has."""
        width = min(self.strata, _STRATA_IN_A_ROW)
        return parts_of(self.strata, width), width


class _Subset(NamedTuple):
    """The reports of a batch that share a transform."""

    condition: int
    size_class: int
    rows: Array | slice


@dataclass(frozen=True, kw_only=True)
class SumForEstimators(CountReports):
    """Sums what `Estimator.estimate` needs, for several estimators, under the names "0", "1" and so on."""

    tables: TableCache = field(default_factory=shared_table_cache)

    @property
    def name(self) -> str:
        return ESTIMATE_STAGE

    @abstractmethod
    def estimators(self, known: StageResults) -> Sequence[Sequence[Estimator]]:
        """Each estimator, with a version for each condition: a stake and a wealth."""

    @abstractmethod
    def conditions_and_sizes(self, strata: Array, known: StageResults) -> tuple[Array, Array]:
        """The condition of each of these strata, and the size of its group. Either may be one number for all."""

    def batch_reducer(self, known: StageResults) -> BatchReducer:
        estimators = self.estimators(known)

        @cache  # by number, since a unit may use more transforms than `tables` keeps
        def transform(number: int, condition: int, size_class: int) -> Transform:
            return self.tables.transform(estimators[number][condition], size_class)

        def reduce_batch(batch: ReportBatch, by_stratum: StratumSummer) -> PartialResult:
            logits = logit(batch.reports)
            subsets = self._split_by_transform(batch.strata, known)
            sums = {}
            for number in range(len(estimators)):
                parts = [transform(number, condition, size)(logits[rows]) for condition, size, rows in subsets]
                terms = _join_subsets(parts, subsets, len(logits))
                sums[str(number)] = np.stack([by_stratum.count, by_stratum(terms[0] ** 2), *map(by_stratum, terms)])
            return sums

        return reduce_batch

    def _split_by_transform(self, strata: Array, known: StageResults) -> list[_Subset]:
        if not len(strata):  # any transform will do, since the sums still need its number of functions
            return [_Subset(0, 1, slice(None))]
        conditions, sizes = self.conditions_and_sizes(strata, known)
        size_classes = round_to_size_class(sizes)
        pairs = list(product(np.unique(conditions).tolist(), np.unique(size_classes).tolist()))
        subsets = []
        for condition, size_class in pairs:
            if len(pairs) == 1:
                return [_Subset(condition, size_class, slice(None))]
            rows = np.flatnonzero((conditions == condition) & (size_classes == size_class))
            if len(rows):
                subsets.append(_Subset(condition, size_class, rows))
        return subsets


def _join_subsets(parts: list[Array], subsets: list[_Subset], reports: int) -> Array:
    """Put the subsets' terms, which have a column for each report, back in the order of the batch."""
    if len(parts) == 1:
        return parts[0]
    terms = np.empty((len(parts[0]), reports))
    for subset, part in zip(subsets, parts, strict=True):
        terms[:, subset.rows] = part
    return terms
