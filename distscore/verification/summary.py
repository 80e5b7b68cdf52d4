"""Turns totals into the result's means, intervals and counts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from distscore.core.arrays import Array
from distscore.core.errors import InputError, listed
from distscore.core.totals import ratio
from distscore.engine.layout import Field
from distscore.verification.inference import Inference, by_pattern
from distscore.verification.score import Score, ScoreOutput
from distscore.verification.scorer import CaseStatus, Scorer
from distscore.verification.totals import Totalled, TotalsLayout

_REASONS = {
    CaseStatus.NO_FORECAST: "without a forecast",
    CaseStatus.NO_OBSERVATION: "without an observation",
    CaseStatus.UNDEFINED: "whose score is undefined",
}


@dataclass
class Summary:
    """Gathers a result's variables.

    Arrays come as (group..., model, ...). Those that are `by_target` keep the dimension of targets, if the models
    are compared within them.
    """

    totalled: Totalled
    inference: Inference
    mean_attrs: Mapping[str, str]  # of every mean
    noun: str = "cases"
    variables: dict[str, xr.Variable] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def layout(self) -> TotalsLayout:
        return self.totalled.layout

    @property
    def scorer(self) -> Scorer:
        return self.layout.scorer

    @cached_property
    def compares_within_targets(self) -> bool:
        """Whether some model's coverage differs from one target to another."""
        if not self.layout.target:
            return False
        other_axes = tuple(range(len(self.layout.axes) - 1))
        used = self.totalled.groups("census", pools_targets=False)[..., CaseStatus.USED].sum(axis=other_axes)
        of_any = self.totalled.groups("forecast by any", pools_targets=False).sum(axis=other_axes)
        coverage = ratio(used, of_any[:, None])
        return bool((np.fmax.reduce(coverage) - np.fmin.reduce(coverage) > 1e-9).any())

    def pools_targets(self, by_target: bool) -> bool:
        return not (by_target and self.compares_within_targets)

    def groups(self, name: str, *, by_target: bool = False) -> Array:
        return self.totalled.groups(name, pools_targets=self.pools_targets(by_target))

    def series(self, name: str, output: str, *, by_target: bool = False) -> tuple[Array, Array, Array]:
        """Weighted sums and weights as (group..., model, label, time), and each series' horizon."""
        pools = self.pools_targets(by_target)
        sums = np.moveaxis(self.totalled.series(name, pools_targets=pools)[..., self.scorer.rows[output], :], -4, -2)
        horizons = self.inference.horizon or self.totalled.horizons(pools_targets=pools)[..., None, None]
        return sums[..., 0], sums[..., 1], np.broadcast_to(horizons, sums.shape[:-2])

    def interval(self, numerators: Array, denominators: Array, weights: Array, horizons: Array) -> Array:
        numerators, denominators, weights = np.reshape([numerators, denominators, weights], (3, horizons.size, -1))
        ends = np.full((2, horizons.size), np.nan)
        for rows, times, horizon in by_pattern(weights > 0, horizons.ravel()):
            chosen = np.ix_(rows, times)
            ends[:, rows] = self.inference.bootstrap.interval(numerators[chosen], denominators[chosen], horizon)
        return ends.reshape(2, *horizons.shape)

    def keep(
        self, name: str, values: Array, about: Field, *, score: Score | None = None, by_target: bool = False
    ) -> None:
        """`about.dims` are those that follow the model's. Values of a score end with the axis of its labels."""
        groups = [dim for dim in self.layout.axes if dim != self.layout.target or not self.pools_targets(by_target)]
        labels = list(score.labels) if score else []
        if score and not labels:
            values = values[..., 0]
        dims = [*groups, "model", *about.dims, *labels]
        variable = xr.Variable(dims, values.astype(about.dtype), about.stored_attrs)
        is_named = any(self.layout.models)
        self.variables[name] = variable.transpose("model", ...) if is_named else variable.squeeze("model")

    def keep_mean(self, name: str, values: Array, sums: Array, about: Field, score: Score, *, by_target: bool) -> None:
        """With its weight and count, from `sums`."""
        attrs = {**about.attrs, **self.mean_attrs, "weight": f"{name}_weight"}
        self.keep(name, values, Field((), attrs, is_detail=about.is_detail), score=score, by_target=by_target)
        for column, word, dtype in [(1, "weight", "float64"), (2, "count", "int64")]:
            total = Field((), {"long_name": f"{word} of the cases in {name}"}, dtype, is_detail=True)
            self.keep(f"{name}_{word}", sums[..., column], total, score=score, by_target=by_target)

    def keep_interval(self, name: str, ends: Array, score: Score, *, by_target: bool = False) -> None:
        confidence = self.inference.bootstrap.confidence
        for end, values in zip(("lower", "upper"), ends, strict=True):
            text = f"{end} end of the {confidence:.0%} interval of {name}, by a block bootstrap over time"
            about = Field((), {"long_name": text, "confidence": confidence, "pooling": "none"}, is_detail=True)
            self.keep(f"{name}_{end}", values, about, score=score, by_target=by_target)

    def require_cases(self) -> None:
        counts = self._over_groups("census").sum(axis=0)
        if not counts[CaseStatus.USED]:
            raise InputError(
                f"No case can be scored: there are {_left_out(counts)}. Check the filters, that the labels of the "
                "forecast and the observation overlap, and that a vector's members have all its features."
            )

    def note_weights(self) -> None:
        if self.layout.weighting != "none":
            self.notes.append(f"Means are weighted by {self.layout.weighting}.")
        if features := self.layout.extent.features:
            name = self.mean_attrs["feature_weights"]
            weights = "equal weights" if name == "none" else f"weights by {name}"
            self.notes.append(f"A vector spans {listed(features)}, with {weights}.")

    def note_warnings(self) -> None:
        if self.scorer.weighting.attrs:  # which distorts the means
            return
        for model, sums in zip(self.layout.models, self._over_groups("means"), strict=True):
            means = {name: float(ratio(*sums[rows.start, :2])) for name, rows in self.scorer.rows.items()}
            self.notes += [note for score in self.scorer.scores if (note := score.warning(means, model))]

    def add_scores(self) -> None:
        for score in self.scorer.scores:
            means = self.totalled.means(score)
            for name, about in score.wanted_outputs.items():
                if about.is_rank_histogram:
                    self._add_rank_histogram(name)
                else:
                    self._add_output(name, means[name], score, about)

    def add_counts(self) -> None:
        """Where a result has scores of numbers too, those of vectors get names of their own, and are details."""
        census, extremes = self.groups("census"), self.groups("member extremes")
        is_second, noun, used = self.noun != "cases", self.noun, census[..., CaseStatus.USED]
        prefix, members = (f"n_{noun}", "vector_members") if is_second else ("n", "members")
        self.keep(f"n_{noun}", used, Field((), {"long_name": f"{noun} used"}, "int64"))
        about = Field((), {"long_name": f"{noun} left out"}, "int64", is_detail=is_second)
        self.keep(f"{prefix}_left_out", census[..., list(_REASONS)].sum(axis=-1), about)
        for status, reason in _REASONS.items():
            about = Field((), {"long_name": f"{noun} {reason}"}, "int64", is_detail=True)
            self.keep(f"{prefix}_{status.name.lower()}", census[..., status], about)
        about = Field((), {"long_name": "mean members in a case", "weight": f"n_{noun}"}, is_detail=is_second)
        self.keep(members, ratio(census[..., -1], used), about)
        for word, values in {"most": extremes[..., 0], "fewest": -extremes[..., 1]}.items():
            about = Field((), {"long_name": f"{word} members in a case", "pooling": "none"}, is_detail=True)
            self.keep(f"{word}_{members}", np.where(used > 0, values, np.nan), about)
        if self.scorer.are_vectors:
            self._add_dropped_features()
        self._note_counts()

    def member_ranges(self) -> tuple[Array, Array]:
        """Each model's fewest and most members in a case; infinite for one that has no case."""
        extremes = self.groups("member extremes").reshape(-1, len(self.layout.models), 2).max(axis=0)
        return -extremes[:, 1], extremes[:, 0]

    def coords(self) -> dict[str, Any]:
        layout = self.layout
        coords: dict[str, Any] = {name: (name, axis.labels, dict(axis.attrs)) for name, axis in layout.axes.items()}
        if layout.target and not self.compares_within_targets:
            del coords[layout.target]
        coords |= {dim: list(values) for score in self.scorer.scores for dim, values in score.labels.items()}
        if any(layout.models):
            coords["model"] = np.array(layout.models, object)
        if layout.bins:
            coords["rank"] = np.arange(1, layout.bins + 1)
        return coords

    def _add_output(self, name: str, values: Array, score: Score, about: ScoreOutput) -> None:
        attrs = self.scorer.attrs(name)
        if about.part_of:
            part = Field((), {**attrs, "weight": f"{about.part_of}_weight"}, is_detail=about.is_detail)
            self.keep(name, values, part, score=score)
            return
        sums = self.totalled.sums(about.weighted_as or name)
        self.keep_mean(name, values, sums, Field((), attrs, is_detail=about.is_detail), score, by_target=False)
        if about.has_interval and self.layout.has_series:
            sums, weights, horizons = self.series("own", name)
            self.keep_interval(name, self.interval(sums, weights, weights, horizons), score)

    def _add_rank_histogram(self, name: str) -> None:
        about = Field(("rank",), {**self.scorer.attrs(name), "weight": f"{name}_weight"}, is_detail=True)
        self.keep(name, self.totalled.rank_shares(name), about)
        about = Field((), {"long_name": "weight of the ranks"}, is_detail=True)
        self.keep(f"{name}_weight", self.groups(name).sum(axis=-1), about)

    def _add_dropped_features(self) -> None:
        dropped = self.groups("dropped")
        about = Field((), {"long_name": "features dropped, over all the vectors"}, "int64", is_detail=True)
        self.keep("n_dropped_features", dropped, about)
        if count := int(dropped.sum()):
            self.notes.append(
                f"{count:,} features were dropped in all, since the observation or every member lacks them."
            )

    def _note_counts(self) -> None:
        noun = "vectors" if self.scorer.are_vectors else "cases"
        if self.layout.grouping.regions:
            noun += " (counted in each of their regions)"
        fair = next((about.fair_version for _, about in self.scorer.outputs.values() if about.fair_version), None)
        census, means, (fewest, most) = self._over_groups("census"), self._over_groups("means"), self.member_ranges()
        for model, name in enumerate(self.layout.models):
            used = census[model, CaseStatus.USED]
            note = f"{used:,.0f} {noun} used"
            if used and fewest[model] == most[model]:
                note += f", with {most[model]:,.0f} members"
            elif used:
                note += f", with {fewest[model]:,.0f} to {most[model]:,.0f} members"
            note += f"; left out: {_left_out(census[model])}."
            if fair and (lost := used - means[model, self.scorer.rows[fair].start, 2]) > 0:
                note += f" The fair score also leaves out {lost:,.0f} with a single member."
            self.notes.append(f"{name}: {note}" if name else note)

    def _over_groups(self, name: str) -> Array:
        totals = self.totalled.groups(name, pools_targets=False)
        return np.asarray(totals.sum(axis=tuple(range(len(self.layout.axes)))))


def _left_out(counts: Array) -> str:
    return (
        ", ".join(f"{counts[status]:,.0f} {reason}" for status, reason in _REASONS.items() if counts[status]) or "none"
    )
