"""Beliefs and reports about one event, as logits. Arrays broadcast against the utility's parameters.

Under a proper rule, logit p = logit q + the tilt between the two payoffs. So the belief behind a report is a closed
form, and the report for a belief is the root of an increasing function.
"""

import numpy as np

from distscore.core.arrays import Array, rounded_up
from distscore.core.errors import InputError
from distscore.risk.forecaster.rules import FORMULAS, PaymentScheme, ScoringRule
from distscore.risk.forecaster.utilities import CARA, CRRA, Utility, before_parameter_axes

_LARGEST_LOGIT = 745.2  # of the smallest positive float


def logit(probability: Array | float) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probability / np.subtract(1, probability)))


def expit(logits: Array) -> Array:
    odds = np.exp(-abs(logits))
    return np.asarray(np.where(logits < 0, odds, 1) / (1 + odds))


def resolve_incentives(
    scheme: PaymentScheme, utility: Utility, outcomes: int | None = None
) -> tuple[ScoringRule, Utility]:
    """Return the rule and utility that decide the reports. Raise unless they suit each other."""
    rule, effective_utility = scheme.effective_incentives(utility)
    payoffs = rule.payoff_range(outcomes)
    with np.errstate(all="ignore"):
        effective_utility.require_defined(*payoffs)
        if not effective_utility.is_concave(*payoffs) and (
            outcomes is not None or not _has_one_optimum(rule, effective_utility)
        ):
            raise InputError(
                "Paid in these utiles, this forecaster seeks risk, and may have several locally best reports. That is "
                "solved only for one event and a mild mismatch. Assume less risk aversion."
            )
    return rule, effective_utility


def belief_logits(reports: Array, rule: ScoringRule, utility: Utility) -> Array:
    """Find the belief behind each report. Where several give that report, take the one nearest to ½."""
    odds = np.exp(-abs(reports))
    with np.errstate(all="ignore"):
        # With each outcome contiguous in memory, NumPy's loops run along the reports.
        excess = rule.excess(np.moveaxis(np.stack([odds, np.ones_like(odds)]) / (1 + odds), 0, -1))
        tilt = utility.tilt(rule.base + rule.scale * excess[..., 0], rule.scale * (excess[..., 1] - excess[..., 0]))
        if not rule.is_proper:
            return np.asarray(np.sign(reports) * tilt)
        return np.where(odds == 0, reports, reports + np.sign(reports) * tilt)


def report_logits(beliefs: Array, rule: ScoringRule, utility: Utility) -> Array:
    """Find the optimal report for each belief. Neither those nor the utility's parameters may hold NaN."""
    low, high = logit(np.array(rule.bounds))
    cap = min(max(-low, high), _LARGEST_LOGIT)
    with np.errstate(all="ignore"):
        if not rule.is_proper:
            reports = _solve_linear_rule(beliefs, rule, utility)
        elif type(rule) in FORMULAS and isinstance(utility, CARA | CRRA):
            reports = _solve_by_newton(beliefs, rule, utility, cap)
        else:
            reports = _solve_by_bracketing(beliefs, rule, utility, cap)
    return reports if rule.limits is None else np.asarray(np.clip(reports, low, high))


def _solve_by_newton(beliefs: Array, rule: ScoringRule, utility: CARA | CRRA, cap: float) -> Array:
    from distscore.risk.forecaster import newton

    shape = np.broadcast_shapes(beliefs.shape, *map(np.shape, utility.parameters))
    size = int(np.prod(shape))
    work = np.empty((3, rounded_up(size, newton.LANES)))
    work[:, size:] = 0
    logits, coefficients, poorest = (row[:size].reshape(shape) for row in work)
    logits[...] = beliefs
    if isinstance(utility, CRRA):
        coefficients[...] = utility.coefficient
        poorest[...] = (utility.wealth + rule.base) / rule.scale
    else:
        np.multiply(utility.coefficient, rule.scale, out=coefficients)
    newton.solve(FORMULAS[type(rule)], isinstance(utility, CRRA), float(cap), work)
    return np.asarray(logits)


def _solve_by_bracketing(beliefs: Array, rule: ScoringRule, utility: Utility, cap: float) -> Array:
    size = abs(beliefs)
    reports = _find_report_root(rule, utility, np.minimum(size, _LARGEST_LOGIT), min(cap, 700))
    return np.asarray(np.copysign(np.where(np.isinf(size), size, reports), beliefs))


def _find_report_root(rule: ScoringRule, utility: Utility, beliefs: Array, cap: float) -> Array:
    """The report from 0 to `cap` that comes nearest to implying each belief."""
    from scipy.optimize.elementwise import find_root

    def residual(report: Array, belief: Array, *parameters: Array) -> Array:
        implied = belief_logits(report, rule, utility.with_parameters(*parameters))
        return np.asarray(np.arcsinh(np.nan_to_num(implied - belief, nan=1e300, posinf=1e300)))

    found = find_root(residual, (0.0, cap), args=(beliefs, *utility.parameters), tolerances={"xatol": 1e-15})
    return np.where(found.status == -1, np.where(beliefs > 0, cap, 0), found.x)


def _solve_linear_rule(beliefs: Array, rule: ScoringRule, utility: Utility) -> Array:
    """Solve the linear rule, which is improper.

    The two payoffs share a fixed sum, and their tilt is the belief's logit unless one of them has it all.
    """
    size = abs(beliefs)
    if isinstance(utility, CARA):
        rest = 0.5 - size / (2 * rule.scale * np.asarray(utility.coefficient))
    elif isinstance(utility, CRRA):
        ratio = np.exp(-size / utility.coefficient)
        poorest = (utility.wealth + rule.base) / rule.scale
        rest = np.where(ratio > 0, (ratio + poorest * np.expm1(-size / utility.coefficient)) / (1 + ratio), 0)
    else:
        reports = _solve_by_bracketing(beliefs, rule, utility, 700)
        return np.where(abs(reports) < 700, reports, reports * np.inf)
    return np.asarray(np.copysign(logit(np.where(size == 0, 0.5, np.maximum(rest, 0))), beliefs))


def _has_one_optimum(rule: ScoringRule, utility: Utility) -> bool:
    """Whether the implied belief rises with the report, so that no belief has two locally best reports."""
    cap = min(abs(logit(np.array(rule.bounds))).max(), 36)
    reports = before_parameter_axes(np.sinh(np.linspace(0, np.arcsinh(cap), 129)), utility)
    return bool((np.diff(belief_logits(reports, rule, utility), axis=0) > 0).all())
