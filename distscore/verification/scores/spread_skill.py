"""The ensemble's spread, and its ratio to the error. Spreads average as variances (Fortin and others, 2014)."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from distscore.core.arrays import Array
from distscore.core.totals import ratio
from distscore.forecasts.ensembles import Ensembles
from distscore.verification.member_sums import member_sums
from distscore.verification.score import Score, ScoreOutput


class SpreadSkill(Score):
    outputs: ClassVar = {
        "spread": ScoreOutput(
            "root mean variance of the members, times (m + 1) / m",
            in_input_units=True,
            is_detail=True,
            pooling="rms",
            weighted_as="variance",
        ),
        "spread_skill_ratio": ScoreOutput(
            "spread over the error of the ensemble mean; 1 is calibrated",
            "spread-skill ratio",
            pooling="none",
            weighted_as="variance",
        ),
    }

    @property
    def statistics(self) -> Sequence[str]:
        return ["variance", "squared_error_with_spread"]

    def values(self, cases: Ensembles) -> Mapping[str, Array]:
        """The factor (m + 1) / m makes the two equal in a calibrated ensemble of any size. One member gives neither."""
        sums = cases.shared(member_sums)
        paired = np.where(sums.pair_weight > 0, ratio(2 * sums.pair_weight, sums.weight**2), np.nan)  # (m - 1) / m
        variance = np.maximum(ratio(sums.squared_errors, sums.weight) - sums.bias**2, 0) * (2 - paired) / paired
        return {"variance": variance, "squared_error_with_spread": np.where(np.isnan(paired), np.nan, sums.bias**2)}

    def finish(self, means: Mapping[str, Array]) -> Mapping[str, Array]:
        variance, squared_error = means["variance"], means["squared_error_with_spread"]
        return {"spread": np.sqrt(variance), "spread_skill_ratio": np.sqrt(ratio(variance, squared_error))}
