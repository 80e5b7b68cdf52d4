"""The plan of a `debias` job: count the reports, test the correction on known questions, and estimate."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import PartialResult, Plan, Stage, StageResults
from distscore.risk.debiasing.fitting import MOST_QUESTIONS, Ladder, tells_aversion
from distscore.risk.debiasing.groups import Groups
from distscore.risk.debiasing.surveys import Survey
from distscore.risk.estimators.intervals import estimate_fields
from distscore.risk.estimators.model import CURVE_BELIEFS
from distscore.risk.estimators.tally import Batch, Estimating, Tally
from distscore.risk.estimators.transforms import Estimator

log = logging.getLogger(__name__)

MULTIPLES = [0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 4.0]  # of the risk aversion, for the sensitivity
_COUNT, _TEST, _ESTIMATE = "count reports", "test on known questions", "estimate"


@dataclass(frozen=True, eq=False)
class Debiasing:
    estimators: list[Estimator]  # one for each condition
    conditions: Array  # of each stratum
    groups: Groups
    known: Array  # for each group
    level: float
    is_assumed: bool  # whether the user gave a risk aversion
    fits: bool  # whether the estimates use the fitted one
    is_percent: bool

    def __post_init__(self) -> None:
        if (questions := int(np.isfinite(self.known).sum())) > MOST_QUESTIONS:
            raise InputError(f"{questions:,} questions have a known probability, and the limit is {MOST_QUESTIONS:,}.")
        self.require_enough(self.known)

    def require_enough(self, known: Array) -> None:
        if self.fits and (count := tells_aversion(known).sum()) < 2:
            raise InputError(
                f"Fitting risk aversion needs reports on at least two questions whose known probability is not 0, 1/2 "
                f"or 1, and there are {count}. Add some with --known, or give --risk-aversion."
            )

    @property
    def corrections(self) -> list[str]:
        """Those that are tested on the known questions."""
        can_fit = tells_aversion(self.known).sum() > 1 and self.estimators[0].model.aversion.support[1] > 0
        return ["none", *["assumed"] * self.is_assumed, *["fitted"] * int(can_fit)] * int(np.isfinite(self.known).any())

    def scaled(self, multiple: float, **changes: Any) -> list[Estimator]:
        return [replace(one, model=one.model.times(multiple), **changes) for one in self.estimators]

    def multiple(self, known: StageResults) -> tuple[float, float]:
        """The multiple of the risk aversion that the estimates use, and its standard error."""
        return (float(known[_TEST]["multiple"]), float(known[_TEST]["error"])) if self.fits else (1.0, 0.0)

    def means(self, tallied: PartialResult, count: int) -> Array:
        """The estimate of each of the first `count` estimators for each group, unclipped."""
        sums = self.groups.totals(np.stack([tallied[str(number)][[0, 2]] for number in range(count)]))
        return np.asarray(sums[:, 1] / np.where(sums[:, 0] > 0, sums[:, 0], np.nan))

    def computation(self, survey: Survey) -> Computation:
        common = (survey.reports, self.estimators[0].model.rule, len(self.conditions))
        stages: list[Stage] = [_Count(*common, job=self), *[_Test(*common, job=self)] * bool(self.corrections)]
        memory = 8 * 40 * 8 * (len(self.conditions) + len(self.groups))
        plan = Plan(survey.inputs, [*stages, _Estimate(*common, job=self)], self._finish, memory)
        labels: dict[str, Any] = {**self.groups.labels, "multiple": MULTIPLES, "probability": CURVE_BELIEFS}
        labels |= {"correction": np.array(self.corrections, object)} if self.corrections else {}
        fields = result_fields(tuple(self.groups.labels), self.estimators[0].method, self.level, bool(self.corrections))
        return Computation(plan, Layout(fields, {dim: len(values) for dim, values in labels.items()}, labels))

    def _finish(self, known: StageResults) -> PartialResult:
        (multiple, error), first, counts = self.multiple(known), self.estimators[0], known[_COUNT]
        means, sums = self.means(known[_ESTIMATE], len(MULTIPLES) + 1 + 2 * self.fits), known[_ESTIMATE]
        chosen = self.groups.totals(sums[str(MULTIPLES.index(1))])
        if self.fits:
            slope = (means[-1] - means[-2]) / ((multiple + error - max(multiple - error, 0)) or 1)
            found = first.estimates(chosen, self.level, (int(known[_TEST]["questions"]), (slope * error) ** 2))
        else:
            found = first.estimates(chosen, self.level)
        shares = np.bincount(self.conditions.clip(0), counts["count"], len(self.estimators)) / counts["count"].sum()
        curves = np.array([one.model.expected_reports(CURVE_BELIEFS) for one in self.scaled(multiple)])
        sensitivity = means[: len(MULTIPLES)].clip(0, 1)
        return {
            **found.questioned()._asdict(),
            "n_reports": chosen[0],
            "n_omitted": self.groups.totals(counts["omitted"]),
            "naive": means[len(MULTIPLES)].clip(0, 1),
            "sensitivity": sensitivity.T,
            "if_half_as_averse": sensitivity[MULTIPLES.index(0.5)],
            "if_twice_as_averse": sensitivity[MULTIPLES.index(2)],
            "risk_aversion": np.array(multiple * first.model.aversion.moment(1)),
            "risk_aversion_se": np.array(error * first.model.aversion.moment(1) if self.fits else np.nan),
            "expected_report": (shares[:, None] * curves).sum(axis=0),
            **(self._tested(known[_TEST]) if self.corrections else {}),
        }

    def _tested(self, test: PartialResult) -> PartialResult:
        is_tested = np.isfinite(test["held_out"][0])
        errors = np.sqrt(((test["held_out"] - self.known)[:, is_tested] ** 2).mean(axis=1))
        verdicts = np.select([errors > errors[0] + 1e-6, errors < errors[0] - 1e-6], ["worse", "better"], "same")
        verdicts[0] = ""
        used = self.corrections.index("fitted" if self.fits else "assumed")
        if verdicts[used] == "worse":
            log.warning(
                "The %s correction makes things worse: on the known questions the held-out error rises from %.4g to "
                "%.4g. The naive means are closer to the truth there.",
                *(self.corrections[used], errors[0], errors[used]),
            )
        if self.fits and test["is_at_top"]:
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
class _Count(Tally):
    job: Debiasing

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        tallied = super().conclude(merged, known)
        if not tallied["count"].any():
            raise InputError("Every report is blank. Check --report.")
        if lacking := tallied["count"][self.job.conditions < 0].sum():
            raise InputError(f"{lacking:,.0f} reports lack a stake or a wealth. Fill those in, or leave them out.")
        if self.job.is_percent and tallied["largest"] <= 0.01:
            log.warning("The reports are read as percentages, but none is above 1. If they are not, drop --percent.")
        if omitted := tallied["omitted"].sum():
            log.info("Left out %s blank reports.", f"{omitted:,.0f}")
        return {**tallied, "sizes": self.job.groups.totals(tallied["count"])[self.job.groups.of_strata]}


@dataclass(frozen=True, kw_only=True)
class _Estimate(Estimating):
    job: Debiasing

    @property
    def name(self) -> str:
        return _ESTIMATE

    @property
    def needs(self) -> tuple[str, ...]:
        return (_COUNT, _TEST) if self.job.fits else (_COUNT,)

    @property
    def seconds(self) -> float:
        return len(MULTIPLES) * (super().seconds + 0.02 * len(self.job.estimators))

    def estimators(self, known: StageResults) -> list[list[Estimator]]:
        multiple, error = self.job.multiple(known)
        nearby = [max(multiple - error, 0), multiple + error] * self.job.fits
        sensitivity = [self.job.scaled(multiple * factor) for factor in MULTIPLES]
        return [*sensitivity, self.job.scaled(1, method="naive"), *map(self.job.scaled, nearby)]

    def situations(self, strata: Array, known: StageResults) -> tuple[Array, Array]:
        return self.job.conditions[strata], known[_COUNT]["sizes"][strata]


class _Test(_Estimate):
    @property
    def name(self) -> str:
        return _TEST

    @property
    def needs(self) -> tuple[str, ...]:
        return (_COUNT,)

    def estimators(self, known: StageResults) -> list[list[Estimator]]:
        rungs = Ladder.of(self.job.estimators[0].model).multiples if "fitted" in self.job.corrections else np.empty(0)
        return [self.job.scaled(1, method="naive", moment=1), *(self.job.scaled(at, moment=1) for at in [1, *rungs])]

    def chosen(self, batch: Batch) -> Batch:
        return super().chosen(batch.where(np.isfinite(self.job.known[self.job.groups.of_strata[batch.strata]])))

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        job = self.job
        means = job.means(super().conclude(merged, known), len(self.estimators(known)))
        if not (is_tested := np.isfinite(means[0])).any():
            raise InputError("No question with a known probability has a report.")
        job.require_enough(job.known[is_tested])
        held_out = {"none": means[0], "assumed": means[1].clip(0, 1), "fitted": np.full_like(means[0], np.nan)}
        test = {"multiple": np.nan, "error": np.nan, "is_at_top": False, "questions": is_tested.sum()}
        if "fitted" in job.corrections and tells_aversion(job.known[is_tested]).sum() > 1:
            fit = Ladder.of(job.estimators[0].model).fit(means[2:, is_tested], job.known[is_tested])
            held_out["fitted"][is_tested] = fit.held_out
            test |= {"multiple": fit.multiple, "error": fit.standard_error, "is_at_top": fit.is_at_top}
        return {name: np.asarray(value) for name, value in test.items()} | {
            "held_out": np.stack([held_out[name] for name in job.corrections])
        }


def result_fields(dims: tuple[str, ...], method: str, level: float, is_tested: bool) -> dict[str, Field]:
    weighted, unpooled = {"weight": "n_reports"}, {"pooling": "none"}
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
