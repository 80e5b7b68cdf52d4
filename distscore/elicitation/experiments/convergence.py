"""How fast the score of a report's first samples approaches the score of the whole report."""

import numpy as np

from distscore.core.arrays import Array
from distscore.elicitation.experiments.base import MixtureExperiment, median_over_truths
from distscore.engine.plan import PartialResult
from distscore.sweep.grid import Cell

QUANTILES = {"error_q25": 0.25, "error_median": 0.5, "error_q75": 0.75, "error_q90": 0.9}


class Convergence(MixtureExperiment):
    """Compares the score at each of the scorer's sizes with that at the last, which is the whole report."""

    name = "convergence"

    def run(self, cell: Cell, block: int) -> PartialResult:
        truth = self.truth(cell, block)
        scores = self.scores(cell, block, truth, [truth] * self.reports)
        errors = np.abs(scores[..., :-1, :] - scores[..., -1:, :])
        quantiles = np.quantile(errors, list(QUANTILES.values()), axis=-1)
        return {name: values[None] for name, values in zip(QUANTILES, quantiles, strict=True)}

    def summary(self, state: PartialResult) -> PartialResult:
        slopes = _slopes(np.array(self.scorer.sizes[:-1]), state["error_median"])
        results = {
            "slope_by_mixture": np.moveaxis(slopes, 0, -1),
            "error_by_mixture": np.moveaxis(state["error_median"], 0, -1),
        }
        for name, values in {"slope": slopes, **state}.items():
            results |= median_over_truths(name, values)
        return results


def _slopes(sizes: Array, errors: Array) -> Array:
    """Least squares of log error on log size, along the last axis. NaN where an error is zero, as with one bin."""
    centred = np.log(sizes) - np.log(sizes).mean()
    return np.asarray(np.vecdot(np.log(np.where(errors > 0, errors, np.nan)), centred) / (centred @ centred))
