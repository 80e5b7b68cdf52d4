"""The root mean square error of the ensemble's mean."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from distscore.core.arrays import Array
from distscore.forecasts.ensembles import Ensembles
from distscore.verification.member_sums import member_sums
from distscore.verification.score import Score, ScoreOutput


class Rmse(Score):
    outputs: ClassVar = {
        "rmse": ScoreOutput(
            "root mean square error of the ensemble mean",
            "RMSE",
            "lower is better",
            in_input_units=True,
            pooling="rms",
            weighted_as="squared_error",
        )
    }

    @property
    def statistics(self) -> Sequence[str]:
        return ["squared_error"]

    def values(self, cases: Ensembles) -> Mapping[str, Array]:
        return {"squared_error": cases.shared(member_sums).bias ** 2}

    def finish(self, means: Mapping[str, Array]) -> Mapping[str, Array]:
        return {"rmse": np.sqrt(means["squared_error"])}
