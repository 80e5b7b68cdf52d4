"""The mean error of the ensemble's mean."""

from collections.abc import Mapping
from typing import ClassVar

from distscore.core.arrays import Array
from distscore.forecasts.ensembles import Ensembles
from distscore.verification.member_sums import member_sums
from distscore.verification.score import Score, ScoreOutput


class Bias(Score):
    outputs: ClassVar = {"bias": ScoreOutput("mean error of the ensemble mean", "bias", in_input_units=True)}

    def values(self, cases: Ensembles) -> Mapping[str, Array]:
        return {"bias": cases.shared(member_sums).bias}
