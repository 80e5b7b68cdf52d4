"""Beliefs and reports over any number of outcomes. Each is a row, and the utility's parameters are columns or numbers.

A forecaster reports as a risk-neutral one would whose belief is mᵢ ∝ pᵢ · u′(payoffᵢ). For a proper rule without limits
that m is the report, which gives p from q at once. For q from p, a damped Newton's method solves for log m.
"""

from dataclasses import dataclass

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError, RunError
from distscore.risk.forecaster.rules import Rule, Smooth
from distscore.risk.forecaster.utilities import Utility

MOST_DENSE_OUTCOMES = 200

_MOST_STEPS = 300
_MOST_HALVINGS = 40
_DIFFERENCE = 1e-7


def require_solvable(rule: Rule, outcomes: int) -> None:
    if rule.is_proper and rule.limits and not isinstance(rule, Smooth):
        raise InputError("A custom rule takes limits only for a single event. Leave out the limits or outcome_dim.")
    if is_dense(rule) and outcomes > MOST_DENSE_OUTCOMES:
        raise InputError(
            f"A custom rule, or one with limits, takes up to {MOST_DENSE_OUTCOMES} outcomes, and here are {outcomes:,}."
        )


def is_dense(rule: Rule) -> bool:
    """Whether a Newton step needs the whole Jacobian."""
    return rule.is_proper and not (isinstance(rule, Smooth) and rule.limits is None)


def beliefs_behind(reports: Array, rule: Rule, utility: Utility) -> Array:
    """Where several beliefs give the same report, this is the one for which no limit is felt."""
    with np.errstate(all="ignore"):
        tilts = _tilts(reports, rule, utility)
        return _softmax(np.where(reports > 0, np.log(reports) - tilts, -np.inf) if rule.is_proper else -tilts)


def reports_for(beliefs: Array, rule: Rule, utility: Utility) -> Array:
    with np.errstate(all="ignore"):
        if not rule.is_proper:
            return _under_linear_rule(np.log(beliefs), rule, utility)
        problem = _Problem(np.log(beliefs), rule, utility)
        return problem.reports(_solved(problem))


def _tilts(reports: Array, rule: Rule, utility: Utility) -> Array:
    """log u′ of each payoff, less that of the highest."""
    excess = rule.excess(reports)
    best = np.take_along_axis(excess, reports.argmax(axis=-1)[..., None], axis=-1)
    return utility.tilt(rule.base + rule.scale * excess, rule.scale * (best - excess))


def _softmax(logs: Array) -> Array:
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(weights / _total(weights))


def _total(values: Array) -> Array:
    return np.asarray(np.einsum("...i->...", values)[..., None])


@dataclass(frozen=True)
class _Problem:
    """The unknowns are log m, up to a constant. Outcomes that are believed impossible take no part."""

    log_beliefs: Array
    rule: Rule
    utility: Utility

    def __getitem__(self, rows: Array) -> "_Problem":
        return _Problem(self.log_beliefs[rows], self.rule, self.utility.at(rows))

    @property
    def is_possible(self) -> Array:
        return np.isfinite(self.log_beliefs)

    def reports(self, logs: Array) -> Array:
        neutral = _softmax(np.where(self.is_possible, logs, -np.inf))
        return self.rule.nearest_allowed(neutral) if isinstance(self.rule, Smooth) and self.rule.limits else neutral

    def residual(self, logs: Array) -> Array:
        is_possible = self.is_possible
        gaps = np.where(is_possible, logs - self.log_beliefs - _tilts(self.reports(logs), self.rule, self.utility), 0)
        return np.where(is_possible, gaps - _total(gaps) / is_possible.sum(axis=-1, keepdims=True), 0)

    def step(self, logs: Array, residual: Array) -> Array:
        if isinstance(self.rule, Smooth) and not is_dense(self.rule):
            return self._structured_step(self.rule, logs, residual)
        identity = np.eye(logs.shape[-1])
        columns = (self.residual(logs + _DIFFERENCE * identity[:, None]) - residual) / _DIFFERENCE
        # The added terms fix the free constant, and the outcomes that take no part.
        is_possible = self.is_possible[:, None]
        jacobian = np.moveaxis(columns, 0, -1) + np.where(is_possible & is_possible.mT, 1.0, identity)
        return np.asarray(-np.linalg.solve(np.nan_to_num(jacobian), residual[..., None])[..., 0])

    def _structured_step(self, rule: Smooth, logs: Array, residual: Array) -> Array:
        """The Jacobian is diagonal but for two shared unknowns: the free constant, and the change in |q|²."""
        reports, is_possible = self.reports(logs), self.is_possible
        aversion = rule.scale * self.utility.aversion(rule.payoffs(reports))
        own, shared = (np.where(is_possible, aversion * slope, 0) for slope in rule.slopes(reports))
        terms = np.stack([-residual, -shared, -1.0 * is_possible]) / (1 + own)
        mass, squares = _total(reports * terms), _total(2 * reports * reports * terms)
        # With the step terms[0] + terms[1] · change + terms[2] · constant, the mass stays and |q|² moves by `change`.
        share = squares[2] / mass[2]
        change = (squares[0] - share * mass[0]) / (1 - squares[1] + share * mass[1])
        return np.asarray(terms[0] + terms[1] * change - terms[2] * (mass[0] + mass[1] * change) / mass[2])


def _solved(whole: _Problem) -> Array:
    logs = np.zeros_like(whole.log_beliefs)
    rows, problem, residual = np.arange(len(logs)), whole, whole.residual(logs)
    for _ in range(_MOST_STEPS):
        step = problem.step(logs[rows], residual)
        is_last = abs(step).max(axis=-1) < 1e-11
        logs[rows[is_last]] += step[is_last]
        logs[rows], residual, is_stuck = _advanced(problem, logs[rows], residual, step, ~is_last)
        if is_stuck.any():  # at the rounding error of the residual, which is harmless if the report has settled
            ends = problem.reports(logs[rows] + np.multiply.outer([0, 1], step))
            if not (abs(ends[1] - ends[0])[is_stuck] < 1e-10).all():
                break
        if not (goes_on := ~(is_last | is_stuck)).any():
            return logs
        rows, problem, residual = rows[goes_on], problem[goes_on], residual[goes_on]
    raise RunError("The optimal report could not be found to 1e-10. Check that the rule and the utility are smooth.")


def _advanced(problem: _Problem, logs: Array, residual: Array, step: Array, moves: Array) -> tuple[Array, Array, Array]:
    """Take the longest of the halved steps that lowers the residual. Also says which rows found none."""
    waiting = np.flatnonzero(moves)
    for halvings in range(_MOST_HALVINGS):
        if not len(waiting):
            break
        tried = logs[waiting] + step[waiting] / 2**halvings
        left = problem[waiting].residual(tried)
        is_lower = (_total(left**2) < _total(residual[waiting] ** 2) * (1 - 0.1 / 2**halvings))[:, 0]
        logs[waiting[is_lower]], residual[waiting[is_lower]] = tried[is_lower], left[is_lower]
        waiting = waiting[~is_lower]
    return logs, residual, np.isin(np.arange(len(logs)), waiting)


def _under_linear_rule(log_beliefs: Array, rule: Rule, utility: Utility) -> Array:
    """Each pᵢ · u′(payoffᵢ) equals one level unless a limit binds. Bisect that level, and interpolate what is left."""
    (low, high), even = rule.bounds, 1 / log_beliefs.shape[-1]
    under, over = np.full_like(log_beliefs, low), np.full_like(log_beliefs, high)
    log_ratios = log_beliefs - log_beliefs.max(axis=-1, keepdims=True)
    # Some outcome gets at least an even share, and the likeliest gets the most, so the level is a tilt of at least 0.
    # Positive floats are ordered as their bits are.
    small, large = np.zeros((len(under), 1), np.int64), np.full((len(under), 1), np.float64(1e300).view(np.int64))
    for _ in range(63):
        middle = small + (large - small) // 2
        tilts = log_ratios + middle.view(np.float64)
        gains = utility.gain(
            rule.base + rule.scale * even, tilts, rule.scale * (low - even), rule.scale * (high - even)
        )
        shares = np.clip(even + gains / rule.scale, low, high)
        is_over = _total(shares) > 1
        small, large = np.where(is_over, small, middle), np.where(is_over, middle, large)
        under, over = np.where(is_over, under, shares), np.where(is_over, shares, over)
    return np.asarray(under + (over - under) * (1 - _total(under)) / _total(over - under))
