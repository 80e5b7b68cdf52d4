"""The plan of a `debias` job: count the reports, test the correction on known questions, and estimate."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import PartialResult, Plan, Stage, StageResults
from distscore.risk.debiasing.fitting import MOST_QUESTIONS, MultipleGrid, reveals_aversion
from distscore.risk.debiasing.groups import Groups
from distscore.risk.debiasing.surveys import ReportSurvey
from distscore.risk.estimators.intervals import Estimates, estimate_fields, estimate_from_sums
from distscore.risk.estimators.model import CURVE_BELIEFS
from distscore.risk.estimators.sources import ReportBatch
from distscore.risk.estimators.stages import COUNT_STAGE, ESTIMATE_STAGE, CountReports, SumForEstimators
from distscore.risk.estimators.transforms import Estimator

log = logging.getLogger(__name__)

MULTIPLES = [0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 4.0]  # of the risk aversion, for the sensitivity
_TEST_STAGE = "test on known questions"

# In the estimating stage these follow the estimators for the `MULTIPLES`. The last two, which are a standard error to
# either side of a fitted multiple, are there only if the estimates use one.
_NAIVE, _LESS_AVERSE, _MORE_AVERSE = range(len(MULTIPLES), len(MULTIPLES) + 3)


@dataclass(frozen=True, eq=False)
class Debiasing:
    """The settings that a `debias` job's stages share, and the step that turns their sums into its result."""

    estimators: list[Estimator]  # one for each condition
    conditions: Array  # of each stratum
    groups: Groups
    known: Array  # each group's true probability, or NaN
    level: float
    is_assumed: bool  # whether the user gave a risk aversion
    uses_fit: bool  # whether the estimates use the fitted one
    is_percent: bool

    def __post_init__(self) -> None:
        questions = int(np.isfinite(self.known).sum())
        if questions > MOST_QUESTIONS:
            raise InputError(f"{questions:,} questions have a known probability, and the limit is {MOST_QUESTIONS:,}.")
        self.require_enough_to_fit(self.known)

    def require_enough_to_fit(self, known: Array) -> None:
        count = reveals_aversion(known).sum()
        if self.uses_fit and count < 2:
            raise InputError(
                f"Fitting risk aversion needs reports on at least two questions whose known probability is not 0, 1/2 "
                f"or 1, and there are {count}. Add some with --known, or give --risk-aversion."
            )

    @property
    def corrections(self) -> list[str]:
        """The names of the corrections that are tested on the known questions, if there are any."""
        if not np.isfinite(self.known).any():
            return []
        corrections = ["none"]
        if self.is_assumed:
            corrections.append("assumed")
        if reveals_aversion(self.known).sum() > 1 and self.estimators[0].model.aversion.support[1] > 0:
            corrections.append("fitted")
        return corrections

    def scaled_estimators(self, multiple: float, **changes: Any) -> list[Estimator]:
        """Each condition's estimator under a multiple of the risk aversion, with any other changes."""
        return [replace(one, model=one.model.scale_aversion(multiple), **changes) for one in self.estimators]

    def multiple(self, known: StageResults) -> tuple[float, float]:
        """The multiple of the risk aversion that the estimates use, and its standard error."""
        if not self.uses_fit:
            return 1.0, 0.0
        return float(known[_TEST_STAGE]["multiple"]), float(known[_TEST_STAGE]["error"])

    def group_means(self, sums: PartialResult, estimators: Iterable[int]) -> Array:
        """The unclipped estimates of the estimators with these numbers, as (estimator, group)."""
        totals = self.groups.totals(np.stack([sums[str(number)][[0, 2]] for number in estimators]))
        counts = totals[:, 0]
        return np.asarray(totals[:, 1] / np.where(counts > 0, counts, np.nan))

    def computation(self, survey: ReportSurvey) -> Computation:
        common = (survey.reports, self.estimators[0].model.rule, len(self.conditions))
        stages: list[Stage] = [_CountAndCheck(*common, job=self)]
        labels: dict[str, Any] = {**self.groups.labels, "multiple": MULTIPLES, "probability": CURVE_BELIEFS}
        if self.corrections:
            stages.append(_TestOnKnown(*common, job=self))
            labels["correction"] = np.array(self.corrections, object)
        stages.append(_EstimateGroups(*common, job=self))
        memory = 8 * 40 * 8 * (len(self.conditions) + len(self.groups))
        plan = Plan(survey.inputs, stages, self._finish, memory)
        fields = result_fields(tuple(self.groups.labels), self.estimators[0].method, self.level, bool(self.corrections))
        return Computation(plan, Layout(fields, {dim: len(values) for dim, values in labels.items()}, labels))

    def _finish(self, known: StageResults) -> PartialResult:
        multiple, error = self.multiple(known)
        counts = known[COUNT_STAGE]
        sums = known[ESTIMATE_STAGE]
        totals = self.groups.totals(sums[str(MULTIPLES.index(1))])
        estimates = self._estimate(totals, known)
        estimates.warn_if_clipped()
        sensitivity = self.group_means(sums, range(len(MULTIPLES))).clip(0, 1)
        shares = np.bincount(self.conditions.clip(0), counts["count"], len(self.estimators)) / counts["count"].sum()
        curves = np.array([one.model.expected_reports(CURVE_BELIEFS) for one in self.scaled_estimators(multiple)])
        mean_aversion = self.estimators[0].model.aversion.moment(1)
        results = {
            **estimates._asdict(),
            "n_reports": totals[0],
            "n_omitted": self.groups.totals(counts["omitted"]),
            "naive": self.group_means(sums, [_NAIVE])[0].clip(0, 1),
            "sensitivity": sensitivity.T,
            "if_half_as_averse": sensitivity[MULTIPLES.index(0.5)],
            "if_twice_as_averse": sensitivity[MULTIPLES.index(2)],
            "risk_aversion": np.array(multiple * mean_aversion),
            "risk_aversion_se": np.array(error * mean_aversion if self.uses_fit else np.nan),
            "expected_report": (shares[:, None] * curves).sum(axis=0),
        }
        if self.corrections:
            results |= self._test_results(known[_TEST_STAGE])
        return results

    def _estimate(self, totals: Array, known: StageResults) -> Estimates:
        """Estimate each group's mean. A fitted multiple's error widens the interval, by the delta method."""
        estimator = self.estimators[0]
        if not self.uses_fit:
            return estimator.estimate(totals, self.level)
        multiple, error = self.multiple(known)
        less, more = self.group_means(known[ESTIMATE_STAGE], [_LESS_AVERSE, _MORE_AVERSE])
        distance = multiple + error - max(multiple - error, 0)
        slope = (more - less) / (distance or 1)
        questions = int(known[_TEST_STAGE]["questions"])
        return estimate_from_sums(totals, self.level, estimator.bounds, questions, (slope * error) ** 2)

    def _test_results(self, test: PartialResult) -> PartialResult:
        is_tested = np.isfinite(test["held_out"][0])
        errors = np.sqrt(((test["held_out"] - self.known)[:, is_tested] ** 2).mean(axis=1))
        verdicts = np.select([errors > errors[0] + 1e-6, errors < errors[0] - 1e-6], ["worse", "better"], "same")
        verdicts[0] = ""
        used = self.corrections.index("fitted" if self.uses_fit else "assumed")
        if verdicts[used] == "worse":
            log.warning(
                "The %s correction makes things worse: on the known questions the held-out error rises from %.4g to "
                "%.4g. The naive means are closer to the truth there.",
                self.corrections[used],
                errors[0],
                errors[used],
            )
        if self.uses_fit and test["is_at_limit"]:
            log.warning("No risk aversion explains the known questions. Check that reports are of the same event.")
        multiples = {"none": 0, "assumed": 1, "fitted": float(test["multiple"])}
        mean = self.estimators[0].model.aversion.moment(1)
        return {
            "held_out_error": errors,
            "mean_risk_aversion": np.array([mean * multiples[name] for name in self.corrections]),
            "verdict": verdicts,
            "known_probability": self.known,
            "held_out_estimate": test["held_out"].T,
        }


@dataclass(frozen=True, kw_only=True)
class _CountAndCheck(CountReports):
    """Counts the reports and refuses a survey that cannot be used. `sizes` is the size of each stratum's group."""

    job: Debiasing

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        counts = super().conclude(merged, known)
        if not counts["count"].any():
            raise InputError("Every report is blank. Check --report.")
        lacking = counts["count"][self.job.conditions < 0].sum()
        if lacking:
            raise InputError(f"{lacking:,.0f} reports lack a stake or a wealth. Fill those in, or leave them out.")
        if self.job.is_percent and counts["largest"] <= 0.01:
            log.warning("The reports are read as percentages, but none is above 1. If they are not, drop --percent.")
        omitted = counts["omitted"].sum()
        if omitted:
            log.info("Left out %s blank reports.", f"{omitted:,.0f}")
        return {**counts, "sizes": self.job.groups.totals(counts["count"])[self.job.groups.of_strata]}


@dataclass(frozen=True, kw_only=True)
class _EstimateGroups(SumForEstimators):
    """Sums for the estimates, for their sensitivity to the risk aversion, and for the mean reports."""

    job: Debiasing

    @property
    def needs(self) -> tuple[str, ...]:
        return (COUNT_STAGE, _TEST_STAGE) if self.job.uses_fit else (COUNT_STAGE,)

    @property
    def seconds(self) -> float:
        return len(MULTIPLES) * (super().seconds + 0.02 * len(self.job.estimators))

    def estimators(self, known: StageResults) -> list[list[Estimator]]:
        multiple, error = self.job.multiple(known)
        estimators = [self.job.scaled_estimators(multiple * factor) for factor in MULTIPLES]
        estimators.append(self.job.scaled_estimators(1, method="naive"))
        if self.job.uses_fit:
            estimators.append(self.job.scaled_estimators(max(multiple - error, 0)))
            estimators.append(self.job.scaled_estimators(multiple + error))
        return estimators

    def conditions_and_sizes(self, strata: Array, known: StageResults) -> tuple[Array, Array]:
        return self.job.conditions[strata], known[COUNT_STAGE]["sizes"][strata]


class _TestOnKnown(_EstimateGroups):
    """Fits the multiple of the risk aversion, and estimates each known question under each correction."""

    @property
    def name(self) -> str:
        return _TEST_STAGE

    @property
    def needs(self) -> tuple[str, ...]:
        return (COUNT_STAGE,)

    def estimators(self, known: StageResults) -> list[list[Estimator]]:
        """The naive estimator, the assumed one, and then one for each multiple that the fit tries."""
        job = self.job
        estimators = [job.scaled_estimators(1, method="naive", moment=1), job.scaled_estimators(1, moment=1)]
        if "fitted" in job.corrections:
            for multiple in MultipleGrid.of(job.estimators[0].model).multiples:
                estimators.append(job.scaled_estimators(multiple, moment=1))
        return estimators

    def select_reports(self, batch: ReportBatch) -> ReportBatch:
        groups = self.job.groups.of_strata[batch.strata]
        return super().select_reports(batch.where(np.isfinite(self.job.known[groups])))

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        job = self.job
        means = job.group_means(super().conclude(merged, known), range(len(self.estimators(known))))
        is_tested = np.isfinite(means[0])
        if not is_tested.any():
            raise InputError("No question with a known probability has a report.")
        job.require_enough_to_fit(job.known[is_tested])
        held_out = {"none": means[0], "assumed": means[1].clip(0, 1), "fitted": np.full_like(means[0], np.nan)}
        test = {"multiple": np.nan, "error": np.nan, "is_at_limit": False, "questions": is_tested.sum()}
        if "fitted" in job.corrections and reveals_aversion(job.known[is_tested]).sum() > 1:
            fit = MultipleGrid.of(job.estimators[0].model).fit(means[2:, is_tested], job.known[is_tested])
            held_out["fitted"][is_tested] = fit.held_out
            test |= {"multiple": fit.multiple, "error": fit.standard_error, "is_at_limit": fit.is_at_limit}
        test["held_out"] = np.stack([held_out[name] for name in job.corrections])
        return {name: np.asarray(value) for name, value in test.items()}


def result_fields(dims: tuple[str, ...], method: str, level: float, is_tested: bool) -> dict[str, Field]:
    weighted = {"weight": "n_reports"}
    unpooled = {"pooling": "none"}
    fields = estimate_fields(dims, method, level) | {
        "naive": Field(dims, {"long_name": "mean report", **weighted}),
        "if_half_as_averse": Field(dims, weighted),
        "if_twice_as_averse": Field(dims, weighted),
        "n_reports": Field(dims, dtype="int64"),
        "n_omitted": Field(dims, {"long_name": "blank reports"}, "int64", is_detail=True),
        "sensitivity": Field(
            (*dims, "multiple"),
            {"long_name": "estimate under this multiple of the risk aversion", **weighted},
            is_detail=True,
        ),
        "risk_aversion": Field((), {"long_name": "mean coefficient used"}, is_detail=True),
        "risk_aversion_se": Field((), {"long_name": "its standard error, if fitted", **unpooled}, is_detail=True),
        "expected_report": Field(("probability",), {"long_name": "mean report for this belief"}, is_detail=True),
    }
    tested = {
        "mean_risk_aversion": Field(("correction",), unpooled),
        "held_out_error": Field(
            ("correction",), {"long_name": "RMSE on the known questions", "orientation": "lower is better", **unpooled}
        ),
        "verdict": Field(("correction",), unpooled, "object"),
        "known_probability": Field(dims, is_detail=True),
        "held_out_estimate": Field((*dims, "correction"), weighted, is_detail=True),
    }
    return fields | tested if is_tested else fields
