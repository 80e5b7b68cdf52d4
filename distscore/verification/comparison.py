"""Compares models, on the cases that they share."""

from typing import Any

import numpy as np

from distscore.core.arrays import Array
from distscore.core.totals import ratio
from distscore.engine.layout import Field
from distscore.verification.inference import by_pattern, diebold_mariano
from distscore.verification.score import Score
from distscore.verification.scorer import CaseStatus
from distscore.verification.summary import Summary


def add_comparison(summary: Summary) -> None:
    layout = summary.layout
    compared = {name: own for name, own in summary.scorer.outputs.items() if own[1].is_compared}
    wants_fair = any(about.fair_version for _, about in compared.values()) and _sizes_call_for_fair_scores(summary)
    for name, (score, about) in compared.items():
        _Comparison(summary, name, score, (about.fair_version if wants_fair else None) or name).add()
    used = summary.groups("census", by_target=True)[..., CaseStatus.USED]
    coverage = ratio(used, summary.groups("forecast by any", by_target=True)[..., None])
    attrs = {"long_name": "share of the cases that any model forecast", "pooling": "none"}
    about_coverage = Field((), attrs, is_detail=summary.noun != "cases")
    summary.keep("coverage" if summary.noun == "cases" else "vector_coverage", coverage, about_coverage, by_target=True)
    summary.notes.append(f"Skill and tests are against {layout.models[layout.baseline]}, on the cases shared with it.")
    if summary.compares_within_targets:
        summary.notes.append(
            f"The models do not cover each {layout.target} alike, so they are ranked within each. A mean over all of "
            "them flatters a model that forecasts only the easy ones."
        )
    elif (np.nansum(coverage, axis=-1) < 1 + 1e-9).all():
        summary.notes.append("The models share no case. If a column differs only by model, name it with --ignore.")
    elif np.nanmin(coverage, initial=1) < 1:
        summary.notes.append("The models forecast different cases: compare their relative skill, and not their means.")


def _sizes_call_for_fair_scores(summary: Summary) -> bool:
    fewest, most = summary.member_ranges()
    has_cases = np.isfinite(most)
    if most[has_cases].max() == fewest[has_cases].min():
        return False
    if most[has_cases].min() == 1:
        summary.notes.append("A model has a single member and so no fair score. All are ranked by the empirical score.")
        return False
    summary.notes.append("The ensembles differ in size, so the models are ranked by the fair score.")
    return True


def relative_skill(pairs: Array) -> Array:
    """From sums as (..., model, rival, output, 3): the geometric mean over rivals of the ratio of mean scores."""
    own, is_shared = pairs[..., 0], pairs[..., 1] > 0
    rivals = own.swapaxes(-2, -3)
    with np.errstate(invalid="ignore", divide="ignore"):
        logs = np.where(is_shared & (own != rivals), np.log(own / rivals), 0)
        others = is_shared.sum(axis=-2)
        # A model that meets no rival has a relative skill only if it has none to meet.
        is_alone = (others == 1) & ((others > 0).sum(axis=-2, keepdims=True) > 1)
        return np.where(is_alone, np.nan, np.exp(logs.sum(axis=-2) / others))


class _Comparison:
    """Its variables are named after `name`, and made from the output `compared`."""

    def __init__(self, summary: Summary, name: str, score: Score, compared: str) -> None:
        self.summary, self.name, self.score, self.compared = summary, name, score, compared
        self.layout, self.rows = summary.layout, summary.scorer.rows[compared]
        self.attrs = summary.scorer.attrs(compared)
        self.against: dict[str, Any] = {"baseline": self.layout.models[self.layout.baseline]}

    def add(self) -> None:
        summary, baseline = self.summary, self.layout.baseline
        pairs = summary.groups("pairs", by_target=True)[..., self.rows, :]
        relative = relative_skill(pairs)
        beaten_by = (relative[..., None, :, :] < relative[..., None, :] * (1 - 1e-12)).sum(axis=-2)
        self._keep("rank", np.where(np.isnan(relative), np.nan, 1 + beaten_by), "rank by relative skill")
        self._keep("relative_skill", relative, "geometric mean of the ratios to each model's score on shared cases")
        shared, of_baseline = pairs[..., baseline, :, :], pairs[..., baseline, :, :, :]
        skill = 1 - ratio(shared[..., 0], of_baseline[..., 0])
        self._keep("skill", skill, "1 - score / baseline's score", orientation="higher is better", **self.against)
        attrs = {**self.attrs, **self.against, "long_name": "mean on the cases shared with the baseline"}
        self._keep_mean("shared", shared, Field((), attrs, is_detail=True))
        self._keep_pairs(pairs)
        if self.layout.has_series:
            self._add_tests()
        if summary.compares_within_targets:
            self._add_pooled()

    def _add_tests(self) -> None:
        own, weights, horizons = self.summary.series("shared", self.compared, by_target=True)
        of_baseline = self.summary.series("baseline", self.compared, by_target=True)[0]
        ends = 1 - self.summary.interval(own, of_baseline, weights, horizons)[::-1]
        self.summary.keep_interval(f"{self.name}_skill", ends, self.score, by_target=True)
        statistic, pvalue = _test_differences(own - of_baseline, weights, horizons)
        text = "Diebold-Mariano test over time against the baseline"
        self._keep("dm_statistic", statistic, f"{text}; negative is better", is_detail=True, **self.against)
        self._keep("dm_pvalue", pvalue, f"two-sided p-value of the {text}", orientation="none", **self.against)
        about = Field((), {"long_name": "times in the test", "pooling": "none"}, "int64", is_detail=True)
        self.summary.keep(f"{self.name}_dm_times", (weights > 0).sum(axis=-1), about, score=self.score, by_target=True)

    def _add_pooled(self) -> None:
        target = self.layout.target
        sums = self.summary.totalled.sums(self.compared, pools_targets=False)
        self._keep_mean(f"by_{target}", sums, Field((), self.attrs))
        text = f"relative skill with every {target} pooled, which favours models that skip the hard ones"
        about = Field((), {**self.attrs, "long_name": text, "pooling": "none"}, is_detail=True)
        pooled = relative_skill(self.summary.groups("pairs")[..., self.rows, :])
        self.summary.keep(f"{self.name}_relative_skill_pooled", pooled, about, score=self.score)

    def _keep_pairs(self, pairs: Array) -> None:
        attrs = {**self.attrs, "long_name": "model's score over the rival's, on shared cases", "pooling": "none"}
        ratios = ratio(pairs[..., 0], pairs[..., 0].swapaxes(-2, -3))
        about = Field(("rival",), attrs, is_detail=True)
        self.summary.keep(f"{self.name}_ratio", ratios, about, score=self.score, by_target=True)

    def _keep_mean(self, ending: str, sums: Array, about: Field) -> None:
        means = ratio(sums[..., 0], sums[..., 1])
        self.summary.keep_mean(f"{self.name}_{ending}", means, sums, about, self.score, by_target=True)

    def _keep(self, ending: str, values: Array, text: str, *, is_detail: bool = False, **attrs: Any) -> None:
        about = Field((), {**self.attrs, "long_name": text, "pooling": "none", **attrs}, is_detail=is_detail)
        self.summary.keep(f"{self.name}_{ending}", values, about, score=self.score, by_target=True)


def _test_differences(differences: Array, weights: Array, horizons: Array) -> Array:
    """A time counts by its weight, so that the mean that is tested is the difference of the means that are reported."""
    differences, weights = (one.reshape(horizons.size, -1) for one in (differences, weights))
    results = np.full((2, horizons.size), np.nan)
    for rows, times, horizon in by_pattern(weights > 0, horizons.ravel()):
        sums, shares = differences[np.ix_(rows, times)], weights[np.ix_(rows, times)]
        mean = sums.sum(axis=1, keepdims=True) / shares.sum(axis=1, keepdims=True)
        results[:, rows] = diebold_mariano(mean + (sums - mean * shares) / shares.mean(axis=1, keepdims=True), horizon)
    return results.reshape(2, *horizons.shape)
