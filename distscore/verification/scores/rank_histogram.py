"""How often the observation has each rank among the members."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from distscore.core.arrays import Array
from distscore.core.totals import ratio
from distscore.forecasts.ensembles import Ensembles
from distscore.verification.member_sums import member_sums
from distscore.verification.score import Score, ScoreOutput


class RankHistogram(Score):
    outputs: ClassVar = {
        "rank_histogram": ScoreOutput(
            "share of cases in which the observation has this rank; ties are spread evenly",
            is_detail=True,
            is_rank_histogram=True,
        )
    }

    @property
    def statistics(self) -> Sequence[str]:
        return ["rank_histogram_from", "rank_histogram_to"]

    def values(self, cases: Ensembles) -> Mapping[str, Array]:
        """The part of (0, 1) that the observation's rank takes up. Ties widen it."""
        sums = cases.shared(member_sums)
        step = np.where(np.isnan(sums.bias), np.nan, ratio(sums.members / (sums.members + 1), sums.weight))
        return {"rank_histogram_from": sums.below * step, "rank_histogram_to": 1 - sums.above * step}
