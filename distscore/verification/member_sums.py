"""Sums over each case's members, from which several scores of numbers follow."""

from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array
from distscore.core.totals import ratio
from distscore.forecasts.ensembles import Ensembles
from distscore.forecasts.form import too_large
from distscore.verification.loops import scalars


class MemberSums(NamedTuple):
    """Weighted sums of the members' errors, and of where they lie."""

    errors: Array
    squared_errors: Array
    pair_weight: Array
    weight: Array
    members: Array
    below: Array  # the observation
    above: Array
    exceeding: Array  # (threshold, case)

    @property
    def bias(self) -> Array:
        """The error of the ensemble's mean."""
        return ratio(self.errors, self.weight)


def member_sums(cases: Ensembles, thresholds: tuple[float, ...] = ()) -> MemberSums:
    forecast = cases.forecast[..., 0]
    sums = scalars.moment_sums(forecast, cases.observed[:, 0], cases.weights, rounded_like(thresholds, forecast))
    if np.isinf(sums[1]).any():
        raise too_large()
    return MemberSums._make([*sums[:7], sums[7:]])


def rounded_like(thresholds: tuple[float, ...], values: Array) -> Array:
    """A float32 value of 0.1 is not above the threshold 0.1."""
    return np.array(thresholds, np.float32 if values.dtype == np.float32 else float)
