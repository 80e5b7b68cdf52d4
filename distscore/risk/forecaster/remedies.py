"""Two ways to pay that make a risk-averse forecaster truthful. Each can stand wherever a rule does."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.risk.forecaster.rules import PaymentScheme, ScoringRule
from distscore.risk.forecaster.utilities import CARA, Utility, probe_payoffs


def in_utiles(rule: ScoringRule, utility: Utility) -> PaymentScheme:
    """Pay u⁻¹(score), so that a forecaster with this utility maximises the expected score, and tells the truth.

    A forecaster with any other utility does not, and `optimal_report` says what that one reports.
    """
    _require_proper(rule)
    if not isinstance(utility, Utility) or any(map(np.ndim, utility.parameters)):
        raise InputError(f"Paying in utiles needs one utility, such as CARA(2), not {utility!r:.80}.")
    _payment_range(utility, *rule.payoff_range(None))
    return _PaymentInUtiles(rule, utility)


def binary_lottery(rule: ScoringRule) -> PaymentScheme:
    """Pay in chances of a fixed prize, from 0 for the rule's least score to 1 for its most. `payoff` gives the chance.

    Expected utility is linear in that chance, so every forecaster who maximises it acts as if risk neutral.
    """
    _require_proper(rule)
    if rule.payoff_range(None)[0] == -np.inf:
        raise InputError(f"{rule} has no least score, so it cannot set a chance. Give it limits, such as (0.1, 0.9).")
    return _BinaryLottery(rule)


@dataclass(frozen=True)
class _PaymentInUtiles(PaymentScheme):
    rule: ScoringRule
    assumed: Utility

    def payoffs(self, report: Array, outcomes: int | None) -> Array:
        _payment_range(self.assumed, *self.rule.payoff_range(outcomes))
        return self.assumed.inverse(self.rule.payoffs(report))

    def effective_incentives(self, utility: Utility) -> tuple[ScoringRule, Utility]:
        return self.rule, _UtilityOfScore(utility, self.assumed)

    def __str__(self) -> str:
        return f"in_utiles({self.rule}, {self.assumed})"


@dataclass(frozen=True)
class _BinaryLottery(PaymentScheme):
    rule: ScoringRule

    def payoffs(self, report: Array, outcomes: int | None) -> Array:
        least, most = self.rule.payoff_range(outcomes)
        if least == -np.inf:
            raise InputError(f"{self.rule} has no least score over {outcomes} outcomes. Raise its lower limit above 0.")
        return np.asarray(np.clip((self.rule.payoffs(report) - least) / (most - least), 0, 1))

    def effective_incentives(self, utility: Utility) -> tuple[ScoringRule, Utility]:
        return self.rule, CARA(np.zeros(np.broadcast_shapes(*map(np.shape, utility.parameters))))

    def __str__(self) -> str:
        return f"binary_lottery({self.rule})"


@dataclass(frozen=True, eq=False)
class _UtilityOfScore(Utility):
    """What a score is worth to a forecaster who is paid in the utiles of the `assumed` utility."""

    own: Utility
    assumed: Utility

    def __post_init__(self) -> None:
        """Skip the checks of the parameters, which `own` and `assumed` have passed already."""

    @property
    def parameters(self) -> tuple[Any, ...]:
        return self.own.parameters

    def with_parameters(self, *values: Array) -> Self:
        return type(self)(self.own.with_parameters(*values), self.assumed)

    def __call__(self, payoff: Any) -> Any:
        return self.own(self.assumed.inverse(payoff))

    def inverse(self, utiles: Array) -> Array:
        return np.asarray(self.assumed(self.own.inverse(utiles)))

    def tilt(self, payoff: Array, gain: Array) -> Array:
        money = self.assumed.inverse(payoff)
        more = self.assumed.inverse(payoff + gain) - money
        own, assumed = self.own.tilt(money, more), self.assumed.tilt(money, more)
        return np.where(own == assumed, 0.0, own - assumed)  # also where both are infinite

    def require_defined(self, least: float, most: float) -> None:
        self.own.require_defined(*_payment_range(self.assumed, least, most))

    def is_concave(self, least: float, most: float) -> bool:
        scores = probe_payoffs(least, most, self)
        return bool((self.tilt(scores[:-1], np.diff(scores, axis=0)) > -1e-12).all())


def _require_proper(rule: ScoringRule) -> None:
    if not (isinstance(rule, ScoringRule) and rule.is_proper):
        raise InputError(f"This remedy needs a proper rule, such as Quadratic(), not {rule}.")


def _payment_range(utility: Utility, least: float, most: float) -> tuple[float, float]:
    """Return the least and the most money that pay these scores in utiles. Raise if no money does."""
    with np.errstate(all="ignore"):
        poorest, richest = utility.inverse(np.array([least, most]))
    if np.isnan(poorest) and least == -np.inf and utility(-1e3) < 0:
        poorest = -np.inf
    if np.isnan(poorest) or not np.isfinite(richest):
        raise InputError(
            f"The rule's scores run from {least:g} to {most:g}, and no payoff has some of those utilities. Shift the "
            "rule into the utility's range: below 0 for CARA, or CRRA above 1, and above 0 for CRRA below 1."
        )
    return float(poorest), float(richest)
