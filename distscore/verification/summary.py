"""Turns a tally's totals into the result's means, counts and diagnostics."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.engine.layout import Field
from distscore.engine.plan import PartialResult
from distscore.verification import diagnostics, totals
from distscore.verification.inference import Bootstrap, by_pattern
from distscore.verification.rules import Brier, Rule, estimator_attrs
from distscore.verification.scoring import CaseStatus
from distscore.verification.tally import Tally, require_free
from distscore.verification.totals import ratio

_REASONS = {
    CaseStatus.NO_FORECAST: "without a forecast",
    CaseStatus.NO_OBSERVATION: "without an observation",
    CaseStatus.UNDEFINED: "whose score is undefined",
}
_PARTS = {"_skill_part": "mean distance to the observation", "_spread_part": "mean distance between members"}
_SUSPECT_ERROR = 20  # times the spread
_DIAGNOSTICS = {
    "rmse": ("rmse", "mse", "root mean square error of the ensemble mean"),
    "bias": ("bias", "bias", "mean error of the ensemble mean"),
    "spread": ("spread-skill", "variance", "root mean variance of the members, times (m + 1) / m"),
    "spread_skill_ratio": ("spread-skill", "variance", "spread over the error of the ensemble mean; 1 is calibrated"),
}


@dataclass(frozen=True)
class Inference:
    bootstrap: Bootstrap
    horizon: int | None  # overrides what the leads say


@dataclass
class Summary:
    """Gathers a result's variables. Arrays come as (group..., model, output), or without the outputs."""

    tally: Tally
    state: PartialResult
    inference: Inference
    noun: str = "cases"
    variables: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def compares_within(self) -> bool:
        """Whether some model's coverage differs from one target to another."""
        if not self.tally.within:
            return False
        used, of_any = (totals.dense(self.state, f"groups.{name}", self.tally.shape) for name in ("census", "forecast"))
        others = tuple(range(len(self.tally.shape) - 1))
        coverage = ratio(used[..., CaseStatus.USED].sum(axis=others), of_any.sum(axis=others)[:, None])
        return bool((np.fmax.reduce(coverage) - np.fmin.reduce(coverage) > 1e-9).any())

    def column(self, name: str, *, pooled: bool = True) -> Array:
        """With a row for every group, and for every time in a series."""
        shape = self.tally.shape + ((self.tally.times,) if name.startswith("series") else ())
        column = totals.dense(self.state, name, shape)
        if not (self.tally.within and (pooled or not self.compares_within)):
            return column
        return np.asarray((np.max if ".most" in name else np.sum)(column, axis=len(self.tally.shape) - 1))

    def keep(self, name: str, values: Array, about: Field, *, rule: Rule | None = None, pooled: bool = True) -> None:
        """`about.dims` are those that follow the model's."""
        groups = [dim for dim in self.tally.labels if dim != self.tally.within or (self.compares_within and not pooled)]
        outputs = list(rule.labels) if rule else []
        values = values[..., 0] if rule and not outputs else values
        variable = xr.Variable(
            [*groups, "model", *about.dims, *outputs], values.astype(about.dtype), about.stored_attrs
        )
        self.variables[name] = variable.transpose("model", ...) if any(self.tally.models) else variable.squeeze("model")

    def keep_mean(
        self, name: str, sums: Array, attrs: Mapping[str, Any], rule: Rule, *, is_detail: bool, pooled: bool = True
    ) -> None:
        about = Field((), {**attrs, **self.tally.attrs, "weight": f"{name}_weight"}, is_detail=is_detail)
        self.keep(name, ratio(sums[..., 0], sums[..., 1]), about, rule=rule, pooled=pooled)
        self._keep_weight(name, sums, rule, pooled)

    def score_attrs(self, rule: Rule, fairness: float) -> dict[str, Any]:
        scoring = self.tally.scoring
        emphasis = {} if isinstance(rule, Brier) else scoring.emphasis.attrs
        transform = {"transform": scoring.transform} if scoring.transform else {}
        return {**rule.attrs, **estimator_attrs(fairness), **emphasis, **transform}

    def series(self, name: str, rows: slice, *, pooled: bool = True) -> tuple[Array, Array, Array]:
        """Weighted sums and weights as (group..., model, output, time), and each series' horizon."""
        sums = np.moveaxis(self.column(f"series.{name}", pooled=pooled)[..., rows, :], -4, -2)
        longest = self.column("series.most_horizon", pooled=pooled).max(axis=-1, initial=0)
        horizons = np.broadcast_to(self.inference.horizon or longest[..., None, None], sums.shape[:-2])
        return sums[..., 0], sums[..., 1], horizons

    def interval(self, numerators: Array, denominators: Array, weights: Array, horizons: Array) -> Array:
        numerators, denominators, weights = np.reshape([numerators, denominators, weights], (3, horizons.size, -1))
        ends = np.full((2, horizons.size), np.nan)
        for rows, times, horizon in by_pattern(weights > 0, horizons.ravel()):
            chosen = np.ix_(rows, times)
            ends[:, rows] = self.inference.bootstrap.interval(numerators[chosen], denominators[chosen], horizon)
        return ends.reshape(2, *horizons.shape)

    def keep_interval(self, name: str, ends: Array, rule: Rule, *, pooled: bool = True) -> None:
        confidence = self.inference.bootstrap.confidence
        for end, values in zip(("lower", "upper"), ends, strict=True):
            text = f"{end} end of the {confidence:.0%} interval of {name}, by a block bootstrap over time"
            about = Field((), {"long_name": text, "confidence": confidence, "pooling": "none"}, is_detail=True)
            self.keep(f"{name}_{end}", values, about, rule=rule, pooled=pooled)

    def require_cases(self) -> None:
        counts = self.state["groups.census"].sum(axis=(0, 1))
        if not counts[CaseStatus.USED]:
            raise InputError(
                f"No case can be scored: there are {self._left_out(counts) or 'none'}. Check the filters, that the "
                "labels of the forecast and the observation overlap, and that a vector's members have all its features."
            )

    def note_weights(self) -> None:
        attrs = self.tally.attrs
        if attrs["weighting"] != "none":
            self.notes.append(f"Means are weighted by {attrs['weighting']}.")
        if "vector_dims" in attrs:
            weights = "equal weights" if (name := attrs["feature_weights"]) == "none" else f"weights by {name}"
            self.notes.append(f"A vector spans {attrs['vector_dims']}, with {weights}.")

    def note_offsets(self) -> None:
        """Anomalies against absolute values, or kelvin against Celsius, give scores that look like any others."""
        scoring, means = self.tally.scoring, self.column("groups.means")
        name = next((name for name in ("crps", "energy_score") if name in scoring.rules), None)
        if name is None or scoring.emphasis.attrs:
            return
        groups = tuple(range(means.ndim - 3))
        errors, spreads = (means[..., scoring.rows[name + ending].start, 0].sum(axis=groups) for ending in _PARTS)
        for model, error, spread in zip(self.tally.models, errors, spreads, strict=True):
            if error > _SUSPECT_ERROR * spread > 0:
                self.notes.append(
                    f"{model or 'The forecast'} lies {error / spread:,.0f} times as far from the observations as its "
                    "members do from each other. Check the units; if only one side holds anomalies, use --anomalies."
                )

    def add_scores(self) -> None:
        scoring, means = self.tally.scoring, self.column("groups.means")
        for name, rule in scoring.rules.items():
            for ending, fairness in scoring.estimators.items():
                rows = scoring.rows[name + ending]
                self.keep_mean(
                    name + ending, means[..., rows, :], self.score_attrs(rule, fairness), rule, is_detail=False
                )
                if self.tally.has_series:
                    sums, weights, horizons = self.series("own", rows)
                    self.keep_interval(name + ending, self.interval(sums, weights, weights, horizons), rule)
            for ending, text in _PARTS.items():
                sums = means[..., scoring.rows[name + ending], :]
                about = Field((), {"long_name": text, "weight": f"{name}_weight"}, is_detail=True)
                self.keep(name + ending, ratio(sums[..., 0], sums[..., 1]), about, rule=rule)

    def add_diagnostics(self) -> None:
        scoring, column = self.tally.scoring, self.column("groups.means")
        sums = {name: column[..., scoring.rows[name].start, :] for name in diagnostics.MEANS}
        means = {name: ratio(one[..., 0], one[..., 1]) for name, one in sums.items()}
        means |= diagnostics.derived(means)
        for name, (wanted_as, counted_as, text) in _DIAGNOSTICS.items():
            if wanted_as in scoring.diagnostics:
                pooling = {"bias": {}, "spread_skill_ratio": {"pooling": "none"}}.get(name, {"pooling": "rms"})
                attrs = {"long_name": text, "weight": f"{name}_weight", **pooling, **self.tally.attrs}
                self.keep(name, means[name], Field((), attrs, is_detail=name == "spread"))
                self._keep_weight(name, sums[counted_as], None, True)
        if self.tally.bins:
            self._add_ranks()

    def add_counts(self) -> None:
        census, extremes = self.column("groups.census"), self.column("groups.most_members")
        prefix, used = "n" if self.noun == "cases" else f"n_{self.noun}", census[..., CaseStatus.USED]
        self.keep(f"n_{self.noun}", used, Field((), {"long_name": f"{self.noun} used"}, "int64"))
        left_out = census[..., 1 : len(CaseStatus)].sum(axis=-1)
        self.keep(
            f"{prefix}_left_out",
            left_out,
            Field((), {"long_name": f"{self.noun} left out"}, "int64", is_detail=prefix != "n"),
        )
        for fate, reason in _REASONS.items():
            about = Field((), {"long_name": f"{self.noun} {reason}"}, "int64", is_detail=True)
            self.keep(f"{prefix}_{fate.name.lower()}", census[..., fate], about)
        members = "members" if prefix == "n" else "vector_members"
        about = Field((), {"long_name": "mean members in a case", "weight": f"n_{self.noun}"}, is_detail=prefix != "n")
        self.keep(members, ratio(census[..., -1], used), about)
        for word, values in {"most": extremes[..., 0], "fewest": -extremes[..., 1]}.items():
            about = Field((), {"long_name": f"{word} members in a case", "pooling": "none"}, is_detail=True)
            self.keep(f"{word}_{members}", np.where(used > 0, values, np.nan), about)
        if self.tally.scoring.are_vectors:
            self._add_dropped_features()
        self._note_counts(census, extremes)

    def add_cases(self, dims: tuple[str, ...]) -> None:
        scoring, shape = self.tally.scoring, self.tally.case_shape
        assert shape is not None
        scores = np.full((int(np.prod(shape)), *self.state["cases.scores"].shape[1:]), np.nan)
        scores[self.state["cases"]] = self.state["cases.scores"]
        for name, rule in scoring.rules.items():
            for ending, fairness in scoring.estimators.items():
                values = scores[..., scoring.rows[name + ending]].reshape(*shape, -1, *map(len, rule.labels.values()))
                attrs = Field((), self.score_attrs(rule, fairness), is_detail=True).stored_attrs
                variable = xr.Variable([*dims, "model", *rule.labels], values, attrs).transpose("model", ...)
                self.variables[f"{name}{ending}_per_case"] = variable if any(self.tally.models) else variable[0]

    def dataset(self, coords: Mapping[str, Any]) -> xr.Dataset:
        labels = {**coords, **self.tally.labels}
        if self.tally.within and not self.compares_within:
            del labels[self.tally.within]
        labels |= {
            dim: list(values) for rule in self.tally.scoring.rules.values() for dim, values in rule.labels.items()
        }
        labels |= {"model": np.array(self.tally.models, object)} if any(self.tally.models) else {}
        labels |= {"rank": np.arange(1, self.tally.bins + 1)} if self.tally.bins else {}
        require_free(labels, self.variables)
        return xr.Dataset(self.variables, labels, {"notes": "\n".join(self.notes)})

    def _keep_weight(self, name: str, sums: Array, rule: Rule | None, pooled: bool) -> None:
        for at, (word, dtype) in enumerate({"weight": "float64", "count": "int64"}.items(), 1):
            about = Field((), {"long_name": f"{word} of the cases in {name}"}, dtype, is_detail=True)
            self.keep(f"{name}_{word}", sums[..., at], about, rule=rule, pooled=pooled)

    def _add_ranks(self) -> None:
        ranks = self.column("groups.ranks")
        weight, exists = ranks.sum(axis=-1), np.arange(self.tally.bins) <= np.array(self.tally.ranks)[:, None]
        text = "share of cases in which the observation has this rank; ties are spread evenly"
        about = Field(("rank",), {"long_name": text, "weight": "rank_histogram_weight"}, is_detail=True)
        self.keep("rank_histogram", np.where(exists, ratio(ranks, weight[..., None]), np.nan), about)
        self.keep("rank_histogram_weight", weight, Field((), {"long_name": "weight of the ranks"}, is_detail=True))

    def _add_dropped_features(self) -> None:
        dropped = self.column("groups.dropped")
        about = Field((), {"long_name": "features dropped, over all the vectors"}, "int64", is_detail=True)
        self.keep("n_dropped_features", dropped, about)
        if count := int(dropped.sum()):
            self.notes.append(
                f"{count:,} features were dropped in all, since the observation or every member lacks them."
            )

    def _note_counts(self, census: Array, extremes: Array) -> None:
        groups = tuple(range(census.ndim - 2))
        means, scoring = self.column("groups.means").sum(axis=groups), self.tally.scoring
        noun = "vectors" if scoring.are_vectors else "cases"
        noun += " (counted in each of their regions)" * self.tally.has_regions
        for model, name in enumerate(self.tally.models):
            counts, (most, fewest) = census.sum(axis=groups)[model], extremes.max(axis=groups)[model] * [1, -1]
            sizes = f"{most:,.0f}" if most == fewest else f"{fewest:,.0f} to {most:,.0f}"
            note = f"{counts[CaseStatus.USED]:,.0f} {noun} used" + f", with {sizes} members" * bool(
                counts[CaseStatus.USED]
            )
            note += f"; left out: {self._left_out(counts) or 'none'}."
            fair = [scoring.rows[f"{score}_fair"].start for score in scoring.rules]
            if fair and (lost := counts[CaseStatus.USED] - means[model, fair[0], 2]):
                note += f" The fair score also leaves out {lost:,.0f} with a single member."
            self.notes.append(f"{name}: {note}" if name else note)

    def _left_out(self, counts: Array) -> str:
        return ", ".join(f"{counts[fate]:,.0f} {reason}" for fate, reason in _REASONS.items() if counts[fate])
