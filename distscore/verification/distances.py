"""Ensembles of vectors without their missing values, and the distances between their members."""

from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array
from distscore.forecasts.ensembles import Ensembles
from distscore.forecasts.form import Census, is_moderate, too_large
from distscore.kernels.pairwise import LARGEST
from distscore.verification.loops import vectors


class CompleteCases(NamedTuple):
    """Cases without NaN: a dropped feature is zero throughout, and a member with a hole has no weight."""

    forecast: Array
    observed: Array
    weights: Array
    kept: Array  # (case, feature)
    has_nan: Array

    @classmethod
    def assumed(cls, cases: Ensembles) -> "CompleteCases":
        kept = np.broadcast_to(True, cases.observed.shape)
        return cls(cases.forecast, cases.observed, cases.member_weights, kept, np.zeros(len(kept), bool))

    @classmethod
    def of(cls, cases: Ensembles) -> "CompleteCases":
        forecast, observed = cases.forecast, cases.observed
        if is_moderate(observed) and is_moderate(forecast):
            return cls.assumed(cases)
        kept, holes, forecast = vectors.without_nan(forecast, observed, feature_scales(cases))
        observed, has_nan = np.where(kept, observed, 0), np.asarray(holes.any(axis=1) | ~kept.all(axis=1))
        if not (is_moderate(observed) and is_moderate(forecast)):
            raise too_large()
        return cls(forecast, observed, np.where(holes, 0.0, cases.member_weights), kept, has_nan)

    @property
    def features(self) -> Array:
        is_whole = not self.has_nan.any()
        return np.full(len(self.kept), self.kept.shape[1]) if is_whole else np.count_nonzero(self.kept, axis=1)

    @property
    def census(self) -> Census:
        return Census(weight_sums(self.weights)[2], self.features, self.has_nan)


class Distances(NamedTuple):
    """What a slab of features tells about some cases. Slabs merge, so a field need never be in memory whole."""

    squared: Array
    weights: Array
    features: Array
    has_nan: Array
    factors: Array

    @classmethod
    def of(cls, cases: Ensembles) -> "Distances":
        complete, scales, members = CompleteCases.assumed(cases), feature_scales(cases), cases.forecast.shape[1]
        # Looking for NaN would take a pass of its own, and the distances show it anyway.
        squared = vectors.squared_distances(*complete[:2], scales) if is_moderate(cases.observed) else None
        if squared is None or not (squared[:, members, :members] <= LARGEST**2).all():
            complete = CompleteCases.of(cases)
            squared = vectors.squared_distances(*complete[:2], scales)
        factors = np.ones(len(squared)) if cases.factors is None else cases.factors
        return cls(squared, complete.weights, complete.features, complete.has_nan, factors)

    @classmethod
    def concatenate(cls, batches: "list[Distances]") -> "Distances":
        """Consecutive batches of cases, as one."""
        return batches[0] if len(batches) == 1 else cls(*map(np.concatenate, zip(*batches, strict=True)))

    def merged(self, other: "Distances") -> "Distances":
        """A member that loses its weight in one slab has none, unless the whole case has none and so scores zero."""
        factors, both = np.minimum(self.factors, other.factors), (self.weights, other.weights)
        weights = np.where(factors[:, None] > 0, np.minimum(*both), np.maximum(*both))
        features, has_nan = self.features + other.features, self.has_nan | other.has_nan
        return Distances(self.squared + other.squared, weights, features, has_nan, factors)


def feature_scales(cases: Ensembles) -> Array:
    return np.ones(cases.observed.shape[1]) if cases.feature_weights is None else np.sqrt(cases.feature_weights)


def weight_sums(weights: Array) -> tuple[Array, Array, Array]:
    """Σ wᵢ, Σ wᵢwⱼ over i < j, and the number above zero."""
    rows = weights[:1] if weights.strides[0] == 0 else weights
    before = np.cumsum(rows, axis=1)
    sums = before[:, -1], np.einsum("ij,ij->i", rows[:, 1:], before[:, :-1]), np.count_nonzero(rows, axis=1)
    weight, pair_weight, members = (np.broadcast_to(one, len(weights)) for one in sums)
    return weight, pair_weight, members
