"""Scoring rules: rewards `shift + scale · s(q)` for a report q. Probability vectors lie along the last axis."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from distscore.core.arrays import Array
from distscore.core.checks import number
from distscore.core.errors import InputError, require_choice
from distscore.risk.forecaster.utilities import Utility
from distscore.risk.probabilities import SLACK

Limits = tuple[float, float]

LOGARITHMIC, QUADRATIC, SPHERICAL = range(3)  # the formulas of the compiled solver


class PaymentScheme(ABC):
    """A way to pay for a report: a rule, or a remedy built on one."""

    @abstractmethod
    def payoffs(self, report: Array, outcomes: int | None) -> Array:
        """What each outcome pays. `outcomes` is None where the vectors stand for single probabilities."""

    @abstractmethod
    def effective_incentives(self, utility: Utility) -> tuple["ScoringRule", Utility]:
        """A rule and a utility under which a forecaster reports as one with this utility does here."""


@dataclass(frozen=True)
class ScoringRule(PaymentScheme):
    """A reward of `shift + scale · s(q)` for the report q."""

    scale: float = 1.0
    shift: float = 0.0
    limits: Limits | None = None  # the least and most probability that may be reported

    is_proper: ClassVar[bool] = True
    floor: ClassVar[float] = 0.0

    def __post_init__(self) -> None:
        if number("The rule's scale", self.scale, 0) == 0:
            raise InputError("The rule's scale must be positive, not 0.")
        number("The rule's shift", self.shift)
        if self.limits is not None:
            limits = tuple(number("A limit", limit, 0, 1) for limit in np.ravel(self.limits).tolist())
            if len(limits) != 2 or limits[0] >= limits[1]:
                raise InputError(f"limits must be a least and a greater probability, like (0.1, 0.9), not {limits}.")
            object.__setattr__(self, "limits", None if limits == (0, 1) else limits)

    def __str__(self) -> str:
        arguments = []
        if self.scale != 1:
            arguments.append(f"scale={float(self.scale)}")
        if self.shift != 0:
            arguments.append(f"shift={float(self.shift)}")
        if self.limits is not None:
            arguments.append(f"limits={list(self.limits)}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    @abstractmethod
    def excess(self, report: Array) -> Array:
        """s(q) - `floor`, so that a payoff close to the least one keeps its digits."""

    @property
    def base(self) -> float:
        """The payoff at the rule's `floor`, to which `scale · excess` is added."""
        return self.shift + self.scale * self.floor

    @property
    def bounds(self) -> Limits:
        return self.limits or (0.0, 1.0)

    def payoffs(self, report: Array, outcomes: int | None = None) -> Array:
        return np.asarray(self.base + self.scale * self.excess(report))

    def effective_incentives(self, utility: Utility) -> tuple["ScoringRule", Utility]:
        return self, utility

    def payoff_range(self, outcomes: int | None) -> Limits:
        """The least and the most that can be paid. Raises if the rule does not suit this many outcomes."""
        low, high = self.bounds
        if outcomes is None:
            extremes = np.array([[low, 1 - low], [high, 1 - high]])
        else:
            self._require_room_for(outcomes)
            # One extreme piles all it can on the first outcomes. The other spreads evenly what the first cannot take.
            piled = low + np.clip(1 - low * outcomes - (high - low) * np.arange(outcomes), 0, high - low)
            spread = np.full(outcomes, (1 - piled[0]) / (outcomes - 1))
            spread[0] = piled[0]
            extremes = np.array([piled, spread])
        with np.errstate(all="ignore"):
            payoffs = np.nan_to_num(self.payoffs(extremes), nan=np.nan, neginf=-np.inf)
        return float(np.nanmin(payoffs)), float(np.nanmax(payoffs))

    def require_allowed(self, reports: Array) -> None:
        if self.limits is None:
            return
        low, high = self.limits
        is_outside = (reports < low - SLACK) | (reports > high + SLACK)
        if is_outside.any():
            raise InputError(f"The report {reports[is_outside].flat[0]:g} is outside the rule's limits, {self.limits}.")

    def _require_room_for(self, outcomes: int) -> None:
        low, high = self.bounds
        if not low * outcomes < 1 < high * outcomes:
            raise InputError(
                f"The limits {self.limits} leave no choice of report over {outcomes} outcomes. Widen them."
            )


class SmoothRule(ScoringRule):
    """A proper rule whose score for an outcome depends only on its probability and on |q|²."""

    @abstractmethod
    def slopes(self, report: Array) -> tuple[Array | float, Array | float]:
        """The derivatives of each score by the logarithm of its probability, and by |q|²."""

    @abstractmethod
    def nearest_allowed(self, belief: Array) -> Array:
        """What a risk-neutral forecaster reports within the limits."""


class Logarithmic(SmoothRule):
    """s(q) = log qᵢ."""

    def excess(self, report: Array) -> Array:
        return np.asarray(np.log(report))

    def slopes(self, report: Array) -> tuple[float, float]:
        return 1.0, 0.0

    def nearest_allowed(self, belief: Array) -> Array:
        return _fill_to_one(np.zeros_like(belief), np.maximum(belief, 1e-300), self.bounds)


class Quadratic(SmoothRule):
    """s(q) = 2qᵢ - |q|²."""

    floor = -1.0

    def excess(self, report: Array) -> Array:
        is_large = report > 0.75
        rest = np.where(is_large, np.where(is_large, 0, report).sum(axis=-1, keepdims=True), 1 - report)
        return np.asarray(2 * report + _dot(report, rest))

    def slopes(self, report: Array) -> tuple[Array, float]:
        return 2 * report, -1.0

    def nearest_allowed(self, belief: Array) -> Array:
        return _fill_to_one(belief, np.ones_like(belief), self.bounds)


class Brier(Quadratic):
    """s(q) = -Σⱼ (qⱼ - [j = i])², the quadratic rule less 1. For two outcomes that is -2(1 - qᵢ)²."""

    floor = -2.0


class Spherical(SmoothRule):
    """s(q) = qᵢ / |q|."""

    def excess(self, report: Array) -> Array:
        return np.asarray(report / np.sqrt(_dot(report, report)))

    def slopes(self, report: Array) -> tuple[Array, Array]:
        scores = self.excess(report)
        return scores, -scores / (2 * _dot(report, report))

    def nearest_allowed(self, belief: Array) -> Array:
        """Project a multiple of the belief into the limits.

        Given which limits bind, that multiple has a closed form.
        """
        low, high = self.bounds
        ones = np.ones_like(belief)
        report = _fill_to_one(belief, ones, self.bounds)
        for _ in range(2 * belief.shape[-1] + 2):
            is_free = (low < report) & (report < high)
            level = np.where(is_free, _dot(report, is_free) / np.maximum(_dot(ones, is_free), 1), report)
            before = report
            report = _fill_to_one(belief * _dot(level, level) / _dot(belief, level), ones, self.bounds)
            if not (abs(report - before) > 1e-15).any():
                break
        return report


class Linear(ScoringRule):
    """s(q) = qᵢ. It is improper, but truthful under logarithmic utility with no wealth."""

    is_proper = False

    def excess(self, report: Array) -> Array:
        return report


@dataclass(frozen=True, init=False)
class CustomRule(ScoringRule):
    """Any strictly proper rule that treats the outcomes alike.

    Args:
        score: From reports of shape (..., outcomes) to the score of each outcome, in the same shape.
    """

    score: Callable[[Array], Array] = field(kw_only=True)

    def __init__(
        self, score: Callable[[Array], Array], scale: float = 1.0, shift: float = 0.0, limits: Limits | None = None
    ) -> None:
        object.__setattr__(self, "score", score)
        super().__init__(scale, shift, limits)

    def excess(self, report: Array) -> Array:
        return np.asarray(self.score(report))

    def payoff_range(self, outcomes: int | None) -> Limits:
        _require_proper(self, outcomes or 2)
        return super().payoff_range(outcomes)


def _require_proper(rule: CustomRule, outcomes: int) -> None:
    """Raise if the rule is not symmetric, or if a lie pays at any of some random beliefs."""
    truths, others = np.random.default_rng(0).dirichlet(np.full(outcomes, 2.0), (2, 16))
    scores = rule.excess(truths)
    if scores.shape != truths.shape or not np.isfinite(scores).all():
        raise InputError("A custom rule must give a finite score for each outcome, in the shape of the reports.")
    if not np.allclose(rule.excess(np.roll(truths, 1, axis=-1)), np.roll(scores, 1, axis=-1)):
        raise InputError("A custom rule must treat the outcomes alike: permuting a report must permute its scores.")
    for lie in (others, truths + 1e-3 * (others - truths), truths * (1 + 1e-3 * (others - _dot(truths, others)))):
        if (_dot(truths, rule.excess(lie) - scores) > 1e-13 * abs(scores).max()).any() or not np.ptp(scores):
            raise InputError(
                "This custom rule is not strictly proper: a lie can earn more. Rules are rewards, not losses."
            )


FORMULAS: dict[type, int] = {Logarithmic: LOGARITHMIC, Quadratic: QUADRATIC, Brier: QUADRATIC, Spherical: SPHERICAL}


def named_rule(name: str, scale: float, shift: float, limits: Sequence[float] | None) -> ScoringRule:
    rules: dict[str, Callable[..., ScoringRule]] = {
        rule.__name__.lower(): rule for rule in (Logarithmic, Quadratic, Brier, Spherical, Linear)
    }
    require_choice("rule", name, rules)
    return rules[name](scale, shift, limits)


def _dot(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("...i,...i->...", left, right)[..., None])


def _fill_to_one(offset: Array, slope: Array, bounds: Limits) -> Array:
    """clip(offset + λ · slope), with the λ that makes it sum to 1. Each round fixes the side that is violated more."""
    shares = np.zeros_like(offset)
    is_free = np.ones(offset.shape, bool)
    while is_free.any():
        room = 1 - np.where(is_free, offset, shares).sum(axis=-1, keepdims=True)
        wanted = offset + room * (slope / np.maximum(_dot(slope, is_free), 1e-305))
        shares = np.where(is_free, np.clip(wanted, *bounds), shares)
        overshoot = np.where(is_free, wanted - shares, 0)
        side = np.sign(overshoot.sum(axis=-1, keepdims=True))
        is_free &= (abs(side) == 1) & (np.sign(overshoot) != side)
    return shares
