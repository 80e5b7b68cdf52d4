"""Forecasts that are sets of members."""

from dataclasses import dataclass

import numpy as np

from distscore.core.arrays import Array
from distscore.core.totals import ratio
from distscore.forecasts.form import Census, Form, is_moderate, too_large


@dataclass(frozen=True, eq=False)
class Ensembles(Form):
    """`forecast` is (case, member, feature). A member that is NaN is absent."""

    name = "ensemble"

    weights: Array | None = None  # (case, member)
    feature_weights: Array | None = None  # (feature,)
    factors: Array | None = None  # (case,): multiply the scores

    @property
    def member_weights(self) -> Array:
        return np.broadcast_to(1.0, self.forecast.shape[:2]) if self.weights is None else self.weights

    def census(self) -> Census:
        """A feature that the observation or every member lacks is dropped, and then any member with a hole."""
        cases, members, features = self.forecast.shape
        has_weight = np.broadcast_to(True, (cases, members)) if self.weights is None else self.weights > 0
        if is_moderate(self.observed) and is_moderate(self.forecast):
            counts = np.full(cases, members) if self.weights is None else has_weight.sum(axis=1)
            return Census(counts, np.full(cases, features), np.zeros(cases, bool))
        if not all(is_moderate(np.where(np.isnan(values), 0, values)) for values in (self.observed, self.forecast)):
            raise too_large()
        is_absent = np.isnan(self.forecast)
        is_kept = ~(np.isnan(self.observed) | is_absent.all(axis=1))
        has_hole = (is_absent & is_kept[:, None]).any(axis=2) | is_absent.all(axis=2)
        has_nan = (has_hole & has_weight).any(axis=1) | ~is_kept.all(axis=1)
        return Census((has_weight & ~has_hole).sum(axis=1), is_kept.sum(axis=1), np.asarray(has_nan))

    def forecast_means(self) -> Array:
        if self.weights is None and not np.isnan(self.forecast.min()):
            return np.asarray(self.forecast.mean(axis=1, dtype=float))
        weights = np.where(np.isnan(self.forecast), 0, self.member_weights[..., None])
        return ratio((np.where(weights > 0, self.forecast, 0) * weights).sum(axis=1), weights.sum(axis=1))
