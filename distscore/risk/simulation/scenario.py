"""Simulated populations: draws forecasters a few thousand at a time, and keeps only each replication's sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distscore.core.arrays import Array, length, parts_of
from distscore.core.checks import number
from distscore.risk.estimators.distributions import PopulationDistribution
from distscore.risk.estimators.model import ReportModel
from distscore.risk.estimators.transforms import Transform
from distscore.sweep.seeds import random_stream

_CHUNK = 2**15  # forecasters in the cache at once
_BATCH = 2**18  # forecasters that share a seed, unless a replication has more
_MOST_REPLICATIONS_IN_A_BATCH = 2**12


@dataclass(frozen=True)
class Scenario:
    """All that decides the simulated reports."""

    model: ReportModel
    beliefs: PopulationDistribution
    dependence: float  # the correlation of the normal scores of belief and risk aversion
    forecasters: int
    replications: int

    def __post_init__(self) -> None:
        number("The dependence", self.dependence, -1, 1)

    @property
    def batches(self) -> int:
        return parts_of(self.replications, self.batch_size)

    def simulate_sums(self, seed: int, batch: int, transforms: Sequence[Transform]) -> list[Array]:
        """Simulate a batch, and return what `Estimator.estimate` needs for each transform and replication."""
        count = min(self.batch_size, self.replications - batch * self.batch_size)
        streams = random_stream(seed, self._seed_parameters, batch).spawn(4)
        totals = [np.zeros((2 + transform.table.functions, count)) for transform in transforms]
        height = max(1, _CHUNK // self.forecasters)  # replications at once
        width = min(self.forecasters, _CHUNK)  # forecasters of each at once
        for first in range(0, count, height):
            rows = slice(first, min(first + height, count))
            for done in range(0, self.forecasters, width):
                shape = length(rows), min(width, self.forecasters - done)
                reports = self._draw_reports(streams, shape[0] * shape[1])
                for transform, total in zip(transforms, totals, strict=True):
                    terms = transform(reports).reshape(-1, *shape)
                    total[0, rows] += shape[1]
                    total[1, rows] += np.einsum("ij,ij->i", terms[0], terms[0])
                    total[2:, rows] += np.einsum("fij->fi", terms)
        return totals

    @property
    def batch_size(self) -> int:
        """How many replications share a seed."""
        return min(max(1, _BATCH // self.forecasters), _MOST_REPLICATIONS_IN_A_BATCH)

    @cached_property
    def _seed_parameters(self) -> dict[str, object]:
        """What the draws depend on. The rule and utility count by what they do: a user's own have no lasting name."""
        model = self.model
        return {
            "beliefs": self.beliefs.signature,
            "risk_aversion": model.aversion.signature,
            "shading": [f"{report:.6f}" for report in model.expected_reports(np.array([0.01, 0.3, 0.85]))],
            "others": [self.forecasters, self.dependence, model.honest, model.noise, model.rounding],
        }

    def _draw_reports(self, streams: Sequence[np.random.Generator], count: int) -> Array:
        """Draw reports as logits. Each quantity has its own stream, so `count` does not change the sequence."""
        from distscore.risk.simulation.normals_loop import standard_normals

        model = self.model
        belief_rng, aversion_rng, honesty_rng, noise_rng = streams
        belief_scores = standard_normals(belief_rng, count)
        aversion_scores = standard_normals(aversion_rng, count)
        if self.dependence:
            aversion_scores = self.dependence * belief_scores + np.sqrt(1 - self.dependence**2) * aversion_scores
        beliefs = self.beliefs.draw(belief_scores, as_logits=True)
        reports = model.optimal_reports(beliefs, model.aversion.draw(aversion_scores))
        if model.honest:
            reports = np.where(honesty_rng.random(count) < model.honest, beliefs.clip(*model.ends), reports)
        if model.noise:
            reports = reports + model.noise * standard_normals(noise_rng, count)
        return model.round_reports(reports)
