"""The compiled solver for reports about one event, under the built-in proper rules and utilities."""

import math

import numpy as np

from distscore.core.arrays import Array
from distscore.kernels.compiler import compiled, inlined
from distscore.kernels.elementary import LOG2_E, exp2, log2
from distscore.kernels.simd import (
    Vector,
    VectorType,
    any_less,
    lanes,
    load,
    maximum,
    minimum,
    operation,
    sqrt,
    store,
    zeros,
)
from distscore.risk.forecaster.rules import LOGARITHMIC, QUADRATIC

LANES = lanes(np.dtype(np.float64))

_LN_2 = math.log(2)
_MOST_STEPS = 200
_CLOSE = 1e-7  # one more Newton step squares a residual of this size


@operation
def _if_negative(builder: object, vector: VectorType, test: object, then: object, otherwise: object) -> object:
    """Choose `then` in each lane where `test` is negative, and `otherwise` in the rest."""
    return builder.select(builder.fcmp_ordered("<", test, vector.reals(None)), then, otherwise)  # type: ignore[attr-defined]


@inlined
def _scores(rule: int, logit: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Score a report q ≥ ½, which is given as a logit.

    Returns q, the excess score of the less likely outcome, the other outcome's lead, and the lead's slope.
    """
    odds = exp2(minimum(logit, 700.0) * -LOG2_E)
    q = 1 / (1 + odds)
    rest = odds * q
    if rule == LOGARITHMIC:
        return q, log2(q) * _LN_2 - logit, logit, zeros(logit) + 1
    if rule == QUADRATIC:
        return q, 2 * rest * (1 + q), 2 * (q - rest), 4 * q * rest
    larger = 1 / sqrt(1 + odds * odds)
    return q, odds * larger, (1 - odds) * larger, odds * (1 + odds) * larger * larger * larger


@inlined
def _tilt(rule: int, is_relative: bool, logit: Vector, poorest: Vector) -> tuple[Vector, Vector]:
    """The tilt for a coefficient of 1 and a scale of 1, and its slope."""
    q, excess, lead, slope = _scores(rule, logit)
    if not is_relative:
        return lead, slope
    low = maximum(poorest + excess, 1e-304)
    gain = lead / low
    ratio = 1 + gain
    # Propriety splits the slope of the lead between the two scores. The second term restores what 1 + gain drops.
    return log2(ratio) * _LN_2 + (gain - (ratio - 1)) / ratio, slope / low * (q + (1 - q) / ratio)


@compiled
def solve(rule: int, is_relative: bool, cap: float, work: Array) -> None:
    """Solve z + coefficient · tilt(z) = logit for z from 0 to `cap`, by Newton's method within a shrinking bracket.

    The rows of `work` hold the beliefs' logits, which the reports' replace; the coefficients; and for CRRA, wealth plus
    the rule's base. Money is in units of the rule's scale. The width is a multiple of `LANES`.
    """
    for start in range(0, work.shape[1], LANES):
        signed = load(work, (0, start))
        coefficient = load(work, (1, start))
        poorest = load(work, (2, start))
        size = maximum(signed, -signed)
        target = minimum(size, 746.0)
        logit = zeros(work)
        low = logit
        high = logit + cap * (1 + 4e-16)
        for _ in range(_MOST_STEPS):
            tilt, slope = _tilt(rule, is_relative, logit, poorest)
            residual = logit + coefficient * tilt - target
            low = _if_negative(residual, logit, low)
            high = _if_negative(residual, high, logit)
            newton = minimum(logit - residual / (1 + coefficient * slope), cap)
            # These two conditions hold in the lanes where they are negative.
            is_done = minimum(maximum(residual, -residual) - _CLOSE, high - low - 1e-15 * (1 + high))
            is_inside = maximum(low - newton, newton - high)
            logit = _if_negative(minimum(is_done, is_inside), newton, (low + high) * 0.5)
            if not any_less(zeros(work), is_done):
                break
        logit = _if_negative(size - 746.0, logit, size)  # certainty is reported as it is
        store(work, (0, start), _if_negative(signed, -logit, logit))
