"""From sums over reports to an estimate, its standard error and an interval."""

import logging
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from distscore.core.arrays import Array
from distscore.core.checks import number
from distscore.core.errors import InputError
from distscore.engine.layout import Field

log = logging.getLogger(__name__)


class Estimates(NamedTuple):
    estimate: Array
    standard_error: Array
    lower: Array
    upper: Array

    def warn_if_clipped(self) -> None:
        """Warn if an interval lay wholly outside the possible range before it was clipped."""
        count = np.count_nonzero((self.lower == self.upper) & (self.standard_error > 1e-6))
        if count:
            log.warning(
                "%s of %s estimates lie beyond 0 or 1 by more than their interval, and were clipped. The reports are "
                "more extreme than this risk aversion and stake allow: check both.",
                count,
                self.estimate.size,
            )


def estimate_fields(dims: tuple[str, ...], method: str, level: float) -> dict[str, Field]:
    unpooled = {"estimator": method, "pooling": "none"}
    return {
        "estimate": Field(dims, {"long_name": "mean belief", "estimator": method, "weight": "n_reports"}),
        "standard_error": Field(dims, unpooled),
        "lower": Field(dims, {"level": level, **unpooled}),
        "upper": Field(dims, {"level": level, **unpooled}),
    }


def require_level(level: float) -> None:
    if number("The level", level, 0, 1) in (0, 1):
        raise InputError(f"The level must lie between 0 and 1, such as 0.95, not {level!r}.")


def estimate_from_sums(
    sums: Array, level: float, bounds: tuple[float, float], measured: int, aversion_variance: Array | None = None
) -> Estimates:
    """Student's interval, with Welch's degrees of freedom where risk aversion is itself uncertain.

    Args:
        sums: Along the first axis: the count, Σh² and Σh. Then, if any, the sum of the allowances for rounding and
            limits, which widen the interval; and of the contrasts, whose squares add up to the estimate's variance over
            the risk aversion of one person.
        level: The interval's confidence.
        bounds: The range of what is estimated. Clipping h itself would bias it.
        measured: How many people's risk aversion was measured, or in how many questions it was fitted.
        aversion_variance: What the uncertain risk aversion adds to the variance; by default, from the contrasts.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        count = sums[0]
        means = sums[1:] / count
        mean_square, mean = means[:2]
        allowance = means[2] if len(means) > 2 else 0.0
        freedom = np.where(count > 1, count - 1, np.nan)
        variance = np.maximum(mean_square - mean**2, 0) / freedom
        if measured:
            if aversion_variance is None:
                aversion_variance = (means[3:] ** 2).sum(axis=0) / (measured - 1)
            variance = variance + aversion_variance
            share = np.where(aversion_variance > 0, aversion_variance / variance, 0)
            freedom = 1 / ((1 - share) ** 2 / freedom + share**2 / (measured - 1))
        error = np.sqrt(variance)
        reach = _student_quantile(freedom, level) * error + allowance
    return Estimates(np.clip(mean, *bounds), error, np.clip(mean - reach, *bounds), np.clip(mean + reach, *bounds))


def _student_quantile(freedom: Array, level: float) -> Array:
    if freedom.size and (freedom == freedom.flat[0]).all():  # it is slow, and a simulation asks for one many times
        freedom = freedom.flat[0]
    return np.asarray(stdtrit(freedom, (1 + level) / 2))
