"""Whether beliefs that are nearer to the truth, in L2 distance, get higher scores."""

import numpy as np

from distscore.core.arrays import Array
from distscore.elicitation.experiments.base import MixtureExperiment, median_over_truths
from distscore.elicitation.experiments.mixtures import Mixture
from distscore.elicitation.experiments.scores import SCORES
from distscore.engine.plan import PartialResult, concatenated
from distscore.sweep.grid import Cell

MEASURES = ("auuc", "kendall_tau")
_PAIRS = [(0, 2), (1, 2), (0, 1)]
COMPARISONS = [f"{SCORES[first]} vs {SCORES[second]}" for first, second in _PAIRS]
_FIRST = [first for first, _ in _PAIRS]
_SECOND = [second for _, second in _PAIRS]


class Incentives(MixtureExperiment):
    """Scores a report from each of many beliefs against one truth. The scorer has one size."""

    name = "incentives"

    def memory(self, cell: Cell) -> int:
        return super().memory(cell) + 4 * self.reports**2

    def run(self, cell: Cell, block: int) -> PartialResult:
        truth = self.truth(cell, block)
        rng = self.random_stream(cell, block, "beliefs")
        beliefs = [Mixture.random(cell["features"], rng) for _ in range(self.reports)]
        divergences = np.array([truth.squared_distance(belief) for belief in beliefs])
        scores = self.scores(cell, block, truth, beliefs)[..., 0, :]
        unfair = np.sort(np.apply_along_axis(unfairness, -1, scores, divergences))
        first, second = unfair[:, :, _FIRST], unfair[:, :, _SECOND]
        state = {
            "auuc": 1 - unfair.mean(axis=-1),
            "kendall_tau": np.apply_along_axis(kendall_tau, -1, scores, divergences),
            "dominates": _is_fairer(first, second),
            "dominated": _is_fairer(second, first),
        }
        state = {name: values[None] for name, values in state.items()}
        if block == 0:
            state |= {"example_divergence": divergences, "example_score": scores}
        return state

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        """Join the truths' values, and keep the example, which only the first block has."""
        return earlier | concatenated({name: earlier[name] for name in later}, later)

    def summary(self, state: PartialResult) -> PartialResult:
        from scipy import stats

        results = {name: state[name] for name in ("example_divergence", "example_score")}
        for name in MEASURES:
            values = state[name]
            first, second = values[..., _FIRST], values[..., _SECOND]
            results |= median_over_truths(f"{name}_median", values)
            results[f"{name}_q05"], results[f"{name}_q95"] = np.quantile(values, [0.05, 0.95], axis=0)
            results[name] = np.moveaxis(values, 0, -1)
            results[f"{name}_mann_whitney"] = stats.mannwhitneyu(first, second, method="asymptotic").pvalue
            with np.errstate(divide="ignore"):  # one truth gives NaN
                results[f"{name}_kolmogorov_smirnov"] = stats.ks_2samp(first, second, method="asymp").pvalue
        for name in ("dominates", "dominated"):
            share = state[name].mean(axis=0)
            results |= {name: share, f"{name}_se": np.sqrt(share * (1 - share) / self.truths)}
        return results


def unfairness(scores: Array, divergences: Array) -> Array:
    """For each belief but the worst, the share of the worse beliefs that score higher."""
    worse = divergences > divergences[:, None]
    unfair = (worse & (scores > scores[:, None])).sum(axis=1)
    counts = worse.sum(axis=1)
    return np.asarray(unfair[counts > 0] / counts[counts > 0])


def kendall_tau(scores: Array, divergences: Array) -> float:
    """The rank correlation between the score and nearness to the truth, so that 1 is perfect."""
    from scipy import stats

    return float(stats.kendalltau(scores, -divergences).statistic)


def _is_fairer(first: Array, second: Array) -> Array:
    """First-order stochastic dominance, between two sorted samples of unfairness."""
    return np.asarray((first <= second).all(axis=-1) & (first < second).any(axis=-1))
