"""What an ensemble's mean, spread and ranks say about its calibration."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array
from distscore.verification.ensembles import Ensembles
from distscore.verification.rules import Moments


class Diagnosis(NamedTuple):
    """For each case; NaN where it has too few members or no observation."""

    bias: Array  # the error of the ensemble's mean
    mse: Array
    variance: Array  # times (m + 1) / m, which makes it equal `spread_mse` in a calibrated ensemble of any size
    spread_mse: Array  # `mse` where there is a variance
    rank_from: Array  # the part of (0, 1) that the observation's rank takes up; ties widen it
    rank_to: Array

    @classmethod
    def of(cls, cases: Ensembles) -> Self:
        sums = Moments.of(cases)
        with np.errstate(invalid="ignore", divide="ignore"):
            bias = sums.errors / sums.weight
            paired = np.where(sums.pair_weight > 0, 2 * sums.pair_weight / sums.weight**2, np.nan)  # (m - 1) / m
            variance = np.maximum(sums.squared_errors / sums.weight - bias**2, 0) * (2 - paired) / paired
            step = np.where(np.isnan(bias), np.nan, sums.members / (sums.members + 1) / sums.weight)
        return cls(bias, bias**2, variance, bias**2 + 0 * paired, sums.below * step, 1 - sums.above * step)


MEANS = Diagnosis._fields[:4]


def derived(means: Mapping[Any, Any]) -> dict[str, Any]:
    """From the means of a `Diagnosis`. Spreads average as variances (Fortin and others, 2014)."""
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio = np.sqrt(means["variance"] / means["spread_mse"])
    return {"rmse": np.sqrt(means["mse"]), "spread": np.sqrt(means["variance"]), "spread_skill_ratio": ratio}
