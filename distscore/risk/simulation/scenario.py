"""Simulated populations: draws forecasters a few thousand at a time, and keeps only each replication's sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distscore.core.arrays import Array, length, parts_of
from distscore.core.checks import number
from distscore.risk.estimators.laws import Law
from distscore.risk.estimators.model import Model
from distscore.risk.estimators.transforms import Transform
from distscore.sweep.seeds import stream

_CHUNK = 2**15  # forecasters in the cache at once
_BATCH = 2**18  # forecasters that share a seed, unless a replication has more
_MOST_REPLICATIONS_IN_A_BATCH = 2**12


@dataclass(frozen=True)
class Scenario:
    """All that decides the simulated reports."""

    model: Model
    beliefs: Law
    dependence: float  # the correlation of the normal scores of belief and risk aversion
    forecasters: int
    replications: int

    def __post_init__(self) -> None:
        number("The dependence", self.dependence, -1, 1)

    @property
    def batches(self) -> int:
        return parts_of(self.replications, self._batch_size)

    def sums(self, seed: int, batch: int, transforms: Sequence[Transform]) -> list[Array]:
        """What `Estimator.estimates` needs, for each transform and each replication of the batch."""
        count = min(self._batch_size, self.replications - batch * self._batch_size)
        streams = stream(seed, self._generating, batch).spawn(4)
        totals = [np.zeros((2 + transform.table.functions, count)) for transform in transforms]
        height, width = max(1, _CHUNK // self.forecasters), min(self.forecasters, _CHUNK)
        for first in range(0, count, height):
            rows = slice(first, min(first + height, count))
            for done in range(0, self.forecasters, width):
                shape = length(rows), min(width, self.forecasters - done)
                reports = self._reports(streams, shape[0] * shape[1])
                for transform, total in zip(transforms, totals, strict=True):
                    terms = transform(reports).reshape(-1, *shape)
                    total[0, rows] += shape[1]
                    total[1, rows] += np.einsum("ij,ij->i", terms[0], terms[0])
                    total[2:, rows] += np.einsum("fij->fi", terms)
        return totals

    @property
    def _batch_size(self) -> int:
        return min(max(1, _BATCH // self.forecasters), _MOST_REPLICATIONS_IN_A_BATCH)

    @cached_property
    def _generating(self) -> dict[str, object]:
        """The rule and utility count by what they do, since a user's own have no name that lasts."""
        model = self.model
        return {
            "beliefs": self.beliefs.signature,
            "risk_aversion": model.aversion.signature,
            "shading": [f"{report:.6f}" for report in model.expected_reports(np.array([0.01, 0.3, 0.85]))],
            "others": [self.forecasters, self.dependence, model.honest, model.noise, model.rounding],
        }

    def _reports(self, streams: Sequence[np.random.Generator], count: int) -> Array:
        """Logits. Each quantity has its own stream, so the draws do not depend on how many are made at once."""
        model, (of_belief, of_aversion, of_honesty, of_noise) = self.model, streams
        scores, aversion_scores = of_belief.standard_normal(count), of_aversion.standard_normal(count)
        if self.dependence:
            aversion_scores = self.dependence * scores + np.sqrt(1 - self.dependence**2) * aversion_scores
        beliefs = self.beliefs.draw(scores, as_logits=True)
        reports = model.optimal(beliefs, model.aversion.draw(aversion_scores))
        if model.honest:
            reports = np.where(of_honesty.random(count) < model.honest, beliefs.clip(*model.ends), reports)
        if model.noise:
            reports = reports + model.noise * of_noise.standard_normal(count)
        return model.rounded(reports)
