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

    def questioned(self) -> "Estimates":
        """The same, with a warning if an interval lay wholly outside the possible range before it was clipped."""
        if count := np.count_nonzero((self.lower == self.upper) & (self.standard_error > 1e-6)):
            log.warning(
                "%s of %s estimates lie beyond 0 or 1 by more than their interval, and were clipped. The reports are "
                "more extreme than this risk aversion and stake allow: check both.",
                *(count, self.estimate.size),
            )
        return self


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


def estimates(
    sums: Array, level: float, bounds: tuple[float, float], measured: int, further: Array | None = None
) -> Estimates:
    """Student's interval, with Welch's degrees of freedom where risk aversion is itself uncertain.

    Args:
        sums: Along the first axis: the count, Σh² and Σh. Then, if any, the sum of the allowances for rounding and
            limits, which widen the interval; and of the contrasts, whose squares add up to the estimate's variance over
            the risk aversion of one person.
        level: The interval's confidence.
        bounds: The range of what is estimated. Clipping h itself would bias it.
        measured: How many people's risk aversion was measured, or in how many questions it was fitted.
        further: Replaces the variance from the contrasts.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        count, means = sums[0], sums[1:] / sums[0]
        freedom = np.where(count > 1, count - 1, np.nan)
        variance = np.maximum(means[0] - means[1] ** 2, 0) / freedom
        if measured:
            further = (means[3:] ** 2).sum(axis=0) / (measured - 1) if further is None else further
            share = np.where(further > 0, further / (variance + further), 0)
            freedom, variance = 1 / ((1 - share) ** 2 / freedom + share**2 / (measured - 1)), variance + further
        reach = _student(freedom, level) * np.sqrt(variance) + means[2:3].sum(axis=0)
    estimate, lower, upper = (np.clip(means[1] + side * reach if side else means[1], *bounds) for side in (0, -1, 1))
    return Estimates(estimate, np.sqrt(variance), lower, upper)


def _student(freedom: Array, level: float) -> Array:
    """The quantile is slow, and a simulation asks for the same one many times."""
    is_one = freedom.size and (freedom == freedom.flat[0]).all()
    return np.asarray(stdtrit(freedom.flat[0] if is_one else freedom, (1 + level) / 2))
