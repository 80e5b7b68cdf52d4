"""What the two experiments share: a unit for each true mixture, and medians over the mixtures."""

from abc import abstractmethod
from dataclasses import dataclass
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from distscore.core.arrays import Array
from distscore.elicitation.experiments.mixtures import Mixture
from distscore.elicitation.experiments.scores import SCORES, PrefixScorer
from distscore.engine.plan import PartialResult
from distscore.sweep.grid import Cell
from distscore.sweep.seeds import random_stream
from distscore.sweep.stage import Experiment

_Z = NormalDist().inv_cdf(0.95)


@dataclass(frozen=True)
class MixtureExperiment(Experiment):
    """Each block is one true mixture, against which `reports` reports are scored."""

    scorer: PrefixScorer
    truths: int
    reports: int
    seed: int
    name: ClassVar[str]

    def blocks(self, cell: Cell) -> int:
        return self.truths

    def seconds(self, cell: Cell) -> float:
        return self.truths * self.reports * self.scorer.seconds(cell["features"])

    def memory(self, cell: Cell) -> int:
        scorer = self.scorer
        scores = self.reports * len(scorer.bandwidths) * len(scorer.bins) * len(SCORES) * len(scorer.sizes)
        return scorer.memory(cell["features"]) + 32 * scores

    @abstractmethod
    def summary(self, state: PartialResult) -> PartialResult:
        """A cell's results, with the axes (bandwidth, bins) first where they depend on those."""

    def random_stream(self, cell: Cell, block: int, purpose: str) -> np.random.Generator:
        return random_stream(self.seed, {"experiment": self.name, "features": cell["features"]}, block, purpose)

    def truth(self, cell: Cell, block: int) -> Mixture:
        return Mixture.random(cell["features"], self.random_stream(cell, block, "truth"))

    def scores(self, cell: Cell, block: int, truth: Mixture, beliefs: list[Mixture]) -> Array:
        """Score a report from each belief against fresh outcomes, as (bandwidth, bins, score, size, report)."""
        samples_rng = self.random_stream(cell, block, "samples")
        pairs_rng = self.random_stream(cell, block, "pairs")
        scores = []
        for belief in beliefs:
            report = belief.sample(np.array(self.scorer.sizes), samples_rng)
            outcomes = truth.sample(np.array([self.scorer.outcomes]), samples_rng)
            scores.append(self.scorer(report, outcomes, pairs_rng))
        return np.stack(scores, axis=-1)


def median_over_truths(name: str, values: Array) -> PartialResult:
    """Along the first axis: the median, its 90% confidence interval from the order statistics, and its error."""
    reach = min(0.5, _Z / (2 * len(values) ** 0.5))
    lower, median, upper = np.quantile(values, [0.5 - reach, 0.5, 0.5 + reach], axis=0)
    if len(values) < 5:  # even the extremes would not cover the median nine times in ten
        lower = upper = np.full_like(median, np.nan)
    return {name: median, f"{name}_lower": lower, f"{name}_upper": upper, f"{name}_se": (upper - lower) / (2 * _Z)}
