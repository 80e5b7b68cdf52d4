"""How a population turns beliefs into reports about one event."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from distscore.core.arrays import Array
from distscore.core.checks import number
from distscore.core.errors import InputError
from distscore.risk.estimators.distributions import PopulationDistribution
from distscore.risk.forecaster.binary import belief_logits, expit, logit, report_logits, resolve_incentives
from distscore.risk.forecaster.reports import require_scheme
from distscore.risk.forecaster.rules import PaymentScheme, ScoringRule
from distscore.risk.forecaster.utilities import CARA, Utility, UtilityFamily

FINEST_ROUNDING = 0.001
CURVE_BELIEFS = np.linspace(0, 1, 51).round(2)


@dataclass(frozen=True)
class ReportModel:
    """Each forecaster finds the optimal report, or is honest; noise is added to its logit; and it is rounded."""

    scheme: PaymentScheme
    family: UtilityFamily
    aversion: PopulationDistribution
    honest: float = 0.0
    noise: float = 0.0
    rounding: float = 0.0
    multiple: float = 1.0  # of every coefficient

    def __post_init__(self) -> None:
        require_scheme(self.scheme)
        if isinstance(self.family, Utility) or not callable(self.family):
            raise InputError(
                f"utility must be a family, such as ds.risk.CARA without a coefficient, not {self.family}."
            )
        number("The honest share", self.honest, 0, 1)
        number("The noise", self.noise, 0, 10)
        if number("The rounding", self.rounding, 0, 0.5):
            steps = 1 / max(self.rounding, FINEST_ROUNDING / 2)
            if self.rounding < FINEST_ROUNDING or abs(steps - round(steps)) > 1e-6:
                raise InputError(
                    f"The rounding must be a step of at least 0.001 that divides 1, not {self.rounding:g}."
                )

    def validate(self, outcomes: int | None = None) -> Self:
        """Return the model, after checking that the rule suits every utility in the population."""
        utility = self.family(self.coefficients)
        if not isinstance(utility, Utility):
            raise InputError(
                f"utility must turn a coefficient into a utility, as ds.risk.CARA does, not {utility!r:.80}."
            )
        resolve_incentives(self.scheme, utility, outcomes)
        return self

    def scale_aversion(self, multiple: float) -> Self:
        return replace(self, multiple=self.multiple * multiple)

    @property
    def coefficients(self) -> Array:
        return self.multiple * self.aversion.nodes[0]

    @cached_property
    def rule(self) -> ScoringRule:
        return self.scheme.effective_incentives(CARA(0.0))[0]

    @cached_property
    def ends(self) -> Array:
        """The logits of the least and the greatest report that is allowed."""
        return logit(np.array(self.rule.bounds))

    @property
    def censors(self) -> bool:
        """Whether a range of beliefs can all give the report at an end."""
        return self.rule.limits is not None or not self.rule.is_proper

    @property
    def is_invertible(self) -> bool:
        """Whether a report tells its belief, so that nothing needs calibrating."""
        is_alike = self.honest == 1 or (self.honest == 0 and len(self.coefficients) == 1)
        return is_alike and not (self.noise or self.rounding or self.censors)

    @property
    def weights(self) -> Array:
        """The share of people with each coefficient, followed by the share who are honest."""
        return np.append((1 - self.honest) * self.aversion.nodes[1], self.honest)

    def expected_reports(self, beliefs: Array) -> Array:
        """The shading curve: the mean report for each of these probabilities, before noise and rounding."""
        return np.asarray((expit(self.reports(logit(beliefs))) * self.weights).sum(axis=1))

    def reports(self, beliefs: Array) -> Array:
        """The reports' logits before noise and rounding, with a column for each of the `weights`."""
        return np.column_stack([self.optimal_reports(beliefs[:, None], self.coefficients), beliefs.clip(*self.ends)])

    def beliefs(self, reports: Array) -> Array:
        """The inverse of `reports`."""
        implied = belief_logits(reports[:, None], *self.incentives(self.coefficients))
        return np.column_stack([np.broadcast_to(implied, (len(reports), len(self.coefficients))), reports])

    def incentives(self, coefficients: Array) -> tuple[ScoringRule, Utility]:
        """The rule and utility that decide the reports of people with these coefficients."""
        return self.scheme.effective_incentives(self.family(coefficients))

    def optimal_reports(self, beliefs: Array, coefficients: Array) -> Array:
        reports = report_logits(beliefs, *self.incentives(coefficients))
        return np.broadcast_to(reports, np.broadcast_shapes(beliefs.shape, coefficients.shape))

    def round_reports(self, reports: Array) -> Array:
        if self.rounding:
            steps = round(1 / self.rounding)
            reports = logit(np.rint(expit(reports) * steps) / steps)
        return reports if self.rule.limits is None else np.asarray(reports.clip(*self.ends))

    def blur(self, reports: Array, grid: Array) -> tuple[Array, Array]:
        """The logits that may be seen, and the chance of each for each of these reports.

        Without rounding, those are the ends and the middles of the cells of `grid`.
        """
        if self.rounding:
            steps = round(1 / self.rounding)
            seen = logit(np.arange(steps + 1) / steps).clip(*self.ends)
            edges = logit((np.arange(steps) + 0.5) / steps)
        else:
            seen = np.concatenate([self.ends[:1], (grid[1:] + grid[:-1]) / 2, self.ends[1:]])
            edges = grid
        gaps = edges - reports[:, None]
        below = ndtr(gaps / self.noise) if self.noise else (gaps > 0).astype(float)
        return seen, np.diff(below, prepend=0, append=1)


Moment = int | Callable[[Array], Any]


def apply_moment(moment: Moment, beliefs: Array) -> Array:
    """The quantity whose mean is wanted, from the beliefs' logits."""
    return np.asarray(moment(expit(beliefs)), float) if callable(moment) else expit(beliefs) ** moment
