"""Simulating populations from Python."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from distscore.core.arrays import Data
from distscore.risk.estimators.laws import aversion_law, belief_law, is_distribution
from distscore.risk.forecaster.utilities import CARA, Family, Utility
from distscore.risk.simulation.experiment import recovery


def simulate(
    *,
    beliefs: Any,
    risk_aversion: Any,
    rule: Any,
    utility: Any = CARA,
    forecasters: int | list[int],
    replications: int,
    assumed_risk_aversion: Any = None,
    method: str | list[str] = "calibrated",
    seed: int = 0,
    dependence: float | list[float] = 0.0,
    honest: float | list[float] = 0.0,
    noise: float | list[float] = 0.0,
    rounding: float | list[float] = 0.0,
    assumed_honest: float | list[float] | None = None,
    assumed_noise: float | list[float] | None = None,
    moment: int = 1,
) -> Data:
    """Draw populations, let each report, and estimate its mean belief: one estimate for each replication.

    The result is a NumPy array. If any argument is a list, it is a DataArray with a dimension for each list; that
    of `method` is "estimator". A list of plain numbers for a distribution holds measured values, as in
    `mean_belief`, which explains the other arguments.

    Args:
        beliefs: A SciPy distribution on [0, 1], a number, or an array to draw from.
        risk_aversion: The true distribution.
        forecasters: In each population.
        replications: How many populations. More of them extend the same sequence.
        assumed_risk_aversion: What the estimator takes it to be; by default the truth. Likewise the other assumed ones.
        dependence: The correlation of a Gaussian copula between belief and risk aversion.
    """
    parameters = {
        "forecasters": forecasters,
        "rule": rule,
        "utility": list(map(_Labelled, utility)) if isinstance(utility, list) else utility,
        "beliefs": _laws(beliefs, belief_law),
        "risk_aversion": _laws(risk_aversion, aversion_law),
        "dependence": dependence,
        "honest": honest,
        "noise": noise,
        "rounding": rounding,
        "assumed_risk_aversion": None if assumed_risk_aversion is None else _laws(assumed_risk_aversion, aversion_law),
        "assumed_honest": assumed_honest,
        "assumed_noise": assumed_noise,
        "method": method,
    }
    settings = {"incentives": itemgetter("rule", "utility"), "seed": seed, "moment": moment, "level": 0.95}
    computation = recovery(parameters, replications, keeps=True, summarises=False, **settings)
    return computation.variable("estimates", labelled=any(isinstance(value, list) for value in parameters.values()))


def _laws(given: Any, law: Any) -> Any:
    return list(map(law, given)) if isinstance(given, list) and any(map(is_distribution, given)) else law(given)


@dataclass(frozen=True)
class _Labelled:
    family: Family

    def __call__(self, coefficient: Data) -> Utility:
        return self.family(coefficient)

    def __str__(self) -> str:
        return (
            self.family.__name__ if isinstance(self.family, type) else str(self(1.0)).replace("coefficient=1.0, ", "")
        )
