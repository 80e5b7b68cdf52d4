"""Scoring rules: each turns a block of cases into the parts of every case's score.

Every rule here is a kernel score. With d(x, y) = ½ k(x, x) + ½ k(y, y) - k(x, y), its *skill* part is the mean of
d(member, observation), its *spread* part is the mean of d(member, member), and the score is skill - spread / 2.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.verification.ensembles import Ensembles, NanPolicy, too_large
from distscore.verification.loops import scalars


class Share(NamedTuple):
    """One of several tasks among which the pairs of a large case are dealt. Their parts add up."""

    number: int = 0
    of: int = 1


class Parts(NamedTuple):
    skill: Array  # (output, case), as are the spreads
    spread: Array
    fair_spread: Array  # without the pairs of a member with itself
    members: Array  # (case,): those that count
    features: Array
    has_nan: Array

    def score(self, fairness: float) -> Array:
        """Empirical at 0, fair at 1, and almost fair in between."""
        return np.asarray(self.skill - 0.5 * self.mixed_spread(fairness))

    def mixed_spread(self, fairness: float) -> Array:
        if fairness in (0, 1):
            return self.fair_spread if fairness else self.spread
        return fairness * self.fair_spread + (1 - fairness) * self.spread

    def settled(self, nan_policy: NanPolicy, factors: Array | None) -> "Parts":
        if nan_policy != "omit" and self.has_nan.any():
            if nan_policy == "raise":
                raise InputError(
                    'The forecast or the observation holds a NaN. nan_policy="omit" leaves such values out.'
                )
            factors = np.where(self.has_nan, np.nan, 1 if factors is None else factors)
        if factors is None:
            return self
        return Parts(self.skill * factors, self.spread * factors, self.fair_spread * factors, *self[3:])


def parts_from(between: Array, within: Array, weight: Array, pair_weight: Array, *counts: Array) -> Parts:
    """From Σ wᵢ d(xᵢ, y), Σ wᵢwⱼ d(xᵢ, xⱼ) over i < j, Σ wᵢ, and Σ wᵢwⱼ over i < j."""
    with np.errstate(invalid="ignore", divide="ignore"):
        share = 1 / weight
        return Parts(between * share, within * (2 * share * share), within / pair_weight, *counts)


def estimator_attrs(fairness: float) -> dict[str, str]:
    estimator = {0.0: "empirical", 1.0: "fair"}.get(fairness, f"almost fair ({fairness:g})")
    return {"orientation": "lower is better", "estimator": estimator}


class Rule(ABC):
    takes_vectors: ClassVar[bool] = False

    @property
    @abstractmethod
    def attrs(self) -> dict[str, Any]:
        """Its `long_name`, `kernel` and parameters."""

    @property
    def labels(self) -> dict[str, tuple[float, ...]]:
        """The dimension along which the rule has several outputs, if it has."""
        return {}

    def seconds(self, members: int, features: int) -> float:
        """A rough cost of one case, for sizing tasks."""
        return 1e-9 * (5 + members)

    def can_share(self, members: int, features: int) -> bool:
        return False

    @abstractmethod
    def parts(self, cases: Ensembles, share: Share) -> Parts: ...


@dataclass(frozen=True)
class Crps(Rule):
    @property
    def attrs(self) -> dict[str, Any]:
        return {"long_name": "continuous ranked probability score", "kernel": "Energy(exponent=1.0)"}

    def parts(self, cases: Ensembles, share: Share) -> Parts:
        observed = cases.observed[:, 0]
        between, within, pair_weight, weight, members = scalars.distance_sums(
            cases.forecast[..., 0], observed, cases.weights
        )
        if np.isinf(between).any() or np.isinf(within).any():
            raise too_large()
        within = _unless_unobserved(within, observed)
        return parts_from(between[None], within[None], weight, pair_weight, *_counts(cases, members))


@dataclass(frozen=True)
class Brier(Rule):
    """Of the events "above the threshold"."""

    thresholds: tuple[float, ...]
    is_list: bool = True

    @property
    def attrs(self) -> dict[str, Any]:
        return {"long_name": "Brier score", "kernel": "whether both lie on one side of the threshold"}

    @property
    def labels(self) -> dict[str, tuple[float, ...]]:
        return {"threshold": self.thresholds} if self.is_list else {}

    def parts(self, cases: Ensembles, share: Share) -> Parts:
        observed, moments = cases.observed[:, 0], Moments.of(cases, self.thresholds)
        happened = observed > _rounded_like(self.thresholds, observed)[:, None]
        # With weights, rounding can leave the sum of all a hair below the sum of those above.
        rest = np.maximum(moments.weight - moments.exceeding, 0)
        between = _unless_unobserved(np.where(happened, rest, moments.exceeding), observed)
        within = _unless_unobserved(moments.exceeding * rest, observed)
        return parts_from(between, within, moments.weight, moments.pair_weight, *_counts(cases, moments.members))


class Moments(NamedTuple):
    """Weighted sums over each case's members, of their errors and of where they lie."""

    errors: Array
    squared_errors: Array
    pair_weight: Array
    weight: Array
    members: Array
    below: Array
    above: Array
    exceeding: Array  # (threshold, case)

    @classmethod
    def of(cls, cases: Ensembles, thresholds: tuple[float, ...] = ()) -> "Moments":
        forecast = cases.forecast[..., 0]
        sums = scalars.moment_sums(forecast, cases.observed[:, 0], cases.weights, _rounded_like(thresholds, forecast))
        if np.isinf(sums[1]).any():
            raise too_large()
        return cls._make([*sums[:7], sums[7:]])


def _rounded_like(thresholds: tuple[float, ...], values: Array) -> Array:
    """A float32 value of 0.1 is not above the threshold 0.1."""
    return np.array(thresholds, np.float32 if values.dtype == np.float32 else float)


def _unless_unobserved(sums: Array, observed: Array) -> Array:
    missing = np.isnan(observed)
    return np.where(missing, np.nan, sums) if missing.any() else sums


def _counts(cases: Ensembles, members: Array) -> tuple[Array, Array, Array]:
    issued = cases.forecast.shape[1] if cases.weights is None else np.count_nonzero(cases.weights, axis=1)
    missing = np.isnan(cases.observed[:, 0])
    return members, ~missing, missing | (members < issued)
