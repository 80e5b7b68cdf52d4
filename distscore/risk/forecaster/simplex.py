"""Beliefs and reports over any number of outcomes. Each is a row, and the utility's parameters are columns or numbers.

A forecaster reports as a risk-neutral one would whose belief is mᵢ ∝ pᵢ · u′(payoffᵢ). For a proper rule without limits
that m is the report, which gives p from q at once. For q from p, a damped Newton's method solves for log m.
"""

from dataclasses import dataclass

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError, RunError
from distscore.risk.forecaster.rules import ScoringRule, SmoothRule
from distscore.risk.forecaster.utilities import Utility

MOST_DENSE_OUTCOMES = 200

_MOST_STEPS = 300
_MOST_HALVINGS = 40
_DIFFERENCE = 1e-7


def require_solvable(rule: ScoringRule, outcomes: int) -> None:
    if rule.is_proper and rule.limits and not isinstance(rule, SmoothRule):
        raise InputError("A custom rule takes limits only for a single event. Leave out the limits or outcome_dim.")
    if needs_dense_jacobian(rule) and outcomes > MOST_DENSE_OUTCOMES:
        raise InputError(
            f"A custom rule, or one with limits, takes up to {MOST_DENSE_OUTCOMES} outcomes, and here are {outcomes:,}."
        )


def needs_dense_jacobian(rule: ScoringRule) -> bool:
    """Whether a Newton step needs the whole Jacobian."""
    return rule.is_proper and not (isinstance(rule, SmoothRule) and rule.limits is None)


def implied_beliefs(reports: Array, rule: ScoringRule, utility: Utility) -> Array:
    """Find the belief behind each report. Where several give it, take the one at which no limit binds."""
    with np.errstate(all="ignore"):
        tilts = _tilts(reports, rule, utility)
        return _softmax(np.where(reports > 0, np.log(reports) - tilts, -np.inf) if rule.is_proper else -tilts)


def optimal_reports(beliefs: Array, rule: ScoringRule, utility: Utility) -> Array:
    """Find the optimal report for each belief."""
    with np.errstate(all="ignore"):
        if not rule.is_proper:
            return _solve_linear_rule(np.log(beliefs), rule, utility)
        problem = _NewtonProblem(np.log(beliefs), rule, utility)
        return problem.reports(_solve_by_newton(problem))


def _tilts(reports: Array, rule: ScoringRule, utility: Utility) -> Array:
    """log u′ of each payoff, less that of the highest."""
    excess = rule.excess(reports)
    best = np.take_along_axis(excess, reports.argmax(axis=-1)[..., None], axis=-1)
    return utility.tilt(rule.base + rule.scale * excess, rule.scale * (best - excess))


def _softmax(logs: Array) -> Array:
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(weights / _row_sums(weights))


def _row_sums(values: Array) -> Array:
    return np.asarray(np.einsum("...i->...", values)[..., None])


@dataclass(frozen=True)
class _NewtonProblem:
    """The equations for log m, up to a constant. Outcomes that are believed impossible take no part."""

    log_beliefs: Array
    rule: ScoringRule
    utility: Utility

    def __getitem__(self, rows: Array) -> "_NewtonProblem":
        return _NewtonProblem(self.log_beliefs[rows], self.rule, self.utility.at(rows))

    @property
    def is_possible(self) -> Array:
        return np.isfinite(self.log_beliefs)

    def reports(self, logs: Array) -> Array:
        neutral = _softmax(np.where(self.is_possible, logs, -np.inf))
        if isinstance(self.rule, SmoothRule) and self.rule.limits:
            return self.rule.nearest_allowed(neutral)
        return neutral

    def residual(self, logs: Array) -> Array:
        is_possible = self.is_possible
        gaps = np.where(is_possible, logs - self.log_beliefs - _tilts(self.reports(logs), self.rule, self.utility), 0)
        return np.where(is_possible, gaps - _row_sums(gaps) / is_possible.sum(axis=-1, keepdims=True), 0)

    def step(self, logs: Array, residual: Array) -> Array:
        if isinstance(self.rule, SmoothRule) and not needs_dense_jacobian(self.rule):
            return self._structured_step(self.rule, logs, residual)
        identity = np.eye(logs.shape[-1])
        columns = (self.residual(logs + _DIFFERENCE * identity[:, None]) - residual) / _DIFFERENCE
        # The added terms fix the free constant, and the outcomes that take no part.
        is_possible = self.is_possible[:, None]
        jacobian = np.moveaxis(columns, 0, -1) + np.where(is_possible & is_possible.mT, 1.0, identity)
        return np.asarray(-np.linalg.solve(np.nan_to_num(jacobian), residual[..., None])[..., 0])

    def _structured_step(self, rule: SmoothRule, logs: Array, residual: Array) -> Array:
        """Find a Newton step in linear time.

        The Jacobian is diagonal but for two shared unknowns: the free constant, and the change in |q|².
        """
        reports = self.reports(logs)
        is_possible = self.is_possible
        aversion = rule.scale * self.utility.aversion(rule.payoffs(reports))
        own_slope, shared_slope = rule.slopes(reports)
        own = np.where(is_possible, aversion * own_slope, 0)
        shared = np.where(is_possible, aversion * shared_slope, 0)
        terms = np.stack([-residual, -shared, -is_possible.astype(float)]) / (1 + own)
        mass = _row_sums(reports * terms)
        squares = _row_sums(2 * reports * reports * terms)
        # With the step terms[0] + terms[1] · change + terms[2] · constant, the mass stays and |q|² moves by `change`.
        share = squares[2] / mass[2]
        change = (squares[0] - share * mass[0]) / (1 - squares[1] + share * mass[1])
        return np.asarray(terms[0] + terms[1] * change - terms[2] * (mass[0] + mass[1] * change) / mass[2])


def _solve_by_newton(whole: _NewtonProblem) -> Array:
    logs = np.zeros_like(whole.log_beliefs)
    rows = np.arange(len(logs))  # those that are not solved yet
    problem = whole
    residual = whole.residual(logs)
    for _ in range(_MOST_STEPS):
        step = problem.step(logs[rows], residual)
        is_last = abs(step).max(axis=-1) < 1e-11
        logs[rows[is_last]] += step[is_last]
        logs[rows], residual, is_stuck = _line_search(problem, logs[rows], residual, step, ~is_last)
        if is_stuck.any():  # at the rounding error of the residual, which is harmless if the report has settled
            ends = problem.reports(logs[rows] + np.multiply.outer([0, 1], step))
            if not (abs(ends[1] - ends[0])[is_stuck] < 1e-10).all():
                break
        goes_on = ~(is_last | is_stuck)
        if not goes_on.any():
            return logs
        rows, problem, residual = rows[goes_on], problem[goes_on], residual[goes_on]
    raise RunError("The optimal report could not be found to 1e-10. Check that the rule and the utility are smooth.")


def _line_search(
    problem: _NewtonProblem, logs: Array, residual: Array, step: Array, moves: Array
) -> tuple[Array, Array, Array]:
    """Take the longest of the halved steps that lowers the residual.

    Returns the new unknowns, their residual, and which rows found no such step.
    """
    waiting = np.flatnonzero(moves)
    for halvings in range(_MOST_HALVINGS):
        if not len(waiting):
            break
        tried = logs[waiting] + step[waiting] / 2**halvings
        left = problem[waiting].residual(tried)
        is_lower = (_row_sums(left**2) < _row_sums(residual[waiting] ** 2) * (1 - 0.1 / 2**halvings))[:, 0]
        logs[waiting[is_lower]] = tried[is_lower]
        residual[waiting[is_lower]] = left[is_lower]
        waiting = waiting[~is_lower]
    return logs, residual, np.isin(np.arange(len(logs)), waiting)


def _solve_linear_rule(log_beliefs: Array, rule: ScoringRule, utility: Utility) -> Array:
    """Solve the linear rule, under which each pᵢ · u′(payoffᵢ) equals one level unless a limit binds.

    It bisects that level, and interpolates what is left.
    """
    low, high = rule.bounds
    even = 1 / log_beliefs.shape[-1]
    under = np.full_like(log_beliefs, low)
    over = np.full_like(log_beliefs, high)
    log_ratios = log_beliefs - log_beliefs.max(axis=-1, keepdims=True)
    # Some outcome gets at least an even share, and the likeliest gets the most, so the level is a tilt of at least 0.
    # Positive floats are ordered as their bits are.
    small = np.zeros((len(under), 1), np.int64)
    large = np.full((len(under), 1), np.float64(1e300).view(np.int64))
    for _ in range(63):
        middle = small + (large - small) // 2
        tilts = log_ratios + middle.view(np.float64)
        gains = utility.gain(
            rule.base + rule.scale * even, tilts, rule.scale * (low - even), rule.scale * (high - even)
        )
        shares = np.clip(even + gains / rule.scale, low, high)
        is_over = _row_sums(shares) > 1
        small, large = np.where(is_over, small, middle), np.where(is_over, middle, large)
        under, over = np.where(is_over, under, shares), np.where(is_over, shares, over)
    return np.asarray(under + (over - under) * (1 - _row_sums(under)) / _row_sums(over - under))
