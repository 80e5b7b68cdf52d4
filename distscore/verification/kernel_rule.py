"""What the kernel scores share.

With d(x, y) = ½ k(x, x) + ½ k(y, y) - k(x, y), the *skill* part of such a score is the mean of d(member, observation),
its *spread* part is the mean of d(member, member), and the score is skill - spread / 2.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from distscore.core.arrays import Array
from distscore.forecasts.ensembles import Ensembles
from distscore.forecasts.form import Census
from distscore.verification.score import Evaluation, Score, ScoreOutput, Share, loss

_SUSPECT_ERROR = 20  # times the spread


class Parts(NamedTuple):
    skill: Array  # (label, case), as are the spreads
    spread: Array
    fair_spread: Array  # without the pairs of a member with itself
    census: Census

    def mixed_spread(self, fairness: float) -> Array:
        """Empirical at 0, fair at 1, and almost fair in between."""
        if fairness in (0, 1):
            return self.fair_spread if fairness else self.spread
        return fairness * self.fair_spread + (1 - fairness) * self.spread


def parts_from(between: Array, within: Array, weight: Array, pair_weight: Array, census: Census) -> Parts:
    """From Σ wᵢ d(xᵢ, y), Σ wᵢwⱼ d(xᵢ, xⱼ) over i < j, Σ wᵢ, and Σ wᵢwⱼ over i < j."""
    with np.errstate(invalid="ignore", divide="ignore"):
        share = 1 / weight
        return Parts(between * share, within * (2 * share * share), within / pair_weight, census)


def kernel_outputs(name: str, long_name: str, title: str, *, in_input_units: bool = False) -> dict[str, ScoreOutput]:
    score = loss(long_name, title, in_input_units=in_input_units)
    variant = replace(score, title=None, is_compared=False)
    return {
        name: replace(score, fair_version=f"{name}_fair"),
        f"{name}_fair": variant,
        f"{name}_almost_fair": variant,
        f"{name}_skill_part": ScoreOutput("mean distance to the observation", is_detail=True, part_of=name),
        f"{name}_spread_part": ScoreOutput("mean distance between members", is_detail=True, part_of=name),
    }


@dataclass(frozen=True, eq=False)
class KernelRule(Score):
    is_weighted = True

    # The fairness of each estimator, by the ending of its output's name. The spread part is that of the plain name.
    estimators: Mapping[str, float] = field(default_factory=lambda: {"": 0.0}, kw_only=True)

    @classmethod
    def from_job(cls, job: Any) -> Self:
        return replace(super().from_job(job), estimators=job.estimators)

    @abstractmethod
    def parts(self, cases: Ensembles, share: Share) -> Parts: ...

    @property
    @abstractmethod
    def kernel_description(self) -> str: ...

    @property
    def name(self) -> str:
        return next(iter(self.outputs))

    @property
    def wanted_outputs(self) -> Mapping[str, ScoreOutput]:
        names = [self.name + ending for ending in (*self.estimators, "_skill_part", "_spread_part")]
        return {name: self.outputs[name] for name in names}

    def values(self, cases: Ensembles) -> Mapping[str, Array]:
        return self.evaluate(cases, Share()).values

    def evaluate(self, cases: Ensembles, share: Share) -> Evaluation:
        return self.evaluation(self.parts(cases, share), cases.factors)

    def evaluation(self, parts: Parts, factors: Array | None) -> Evaluation:
        spreads = {ending: parts.mixed_spread(fairness) for ending, fairness in self.estimators.items()}
        values = {self.name + ending: parts.skill - 0.5 * spread for ending, spread in spreads.items()}
        values |= {f"{self.name}_skill_part": parts.skill, f"{self.name}_spread_part": spreads[""]}
        if factors is not None:
            values = {name: own * factors for name, own in values.items()}
        return Evaluation(values, parts.census)

    def attrs(self, output: str) -> dict[str, Any]:
        fairness = self.estimators.get(output.removeprefix(self.name))
        if fairness is None:
            return super().attrs(output)
        estimator = {0.0: "empirical", 1.0: "fair"}.get(fairness, f"almost fair ({fairness:g})")
        return super().attrs(output) | {"kernel": self.kernel_description, "estimator": estimator}

    def warning(self, means: Mapping[str, float], model: str) -> str | None:
        """Anomalies against absolute values, or kelvin against Celsius, give scores that look like any others."""
        error, spread = means[f"{self.name}_skill_part"], means[f"{self.name}_spread_part"]
        if not (self.outputs[self.name].in_input_units and error > _SUSPECT_ERROR * spread > 0):
            return None
        return (
            f"{model or 'The forecast'} lies {error / spread:,.0f} times as far from the observations as its members "
            "do from each other. Check the units; if only one side holds anomalies, use --anomalies."
        )


def census_of_numbers(cases: Ensembles, members: Array) -> Census:
    """Given how many members of each case count."""
    issued = cases.forecast.shape[1] if cases.weights is None else np.count_nonzero(cases.weights, axis=1)
    is_unobserved = np.isnan(cases.observed[:, 0])
    return Census(members, ~is_unobserved, is_unobserved | (members < issued))


def unless_unobserved(sums: Array, cases: Ensembles) -> Array:
    is_unobserved = np.isnan(cases.observed[:, 0])
    return np.where(is_unobserved, np.nan, sums) if is_unobserved.any() else sums
