"""Simulating populations from Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Required, TypedDict, Unpack, overload

from distscore.risk.estimators.distributions import (
    PopulationDistribution,
    as_aversion_distribution,
    as_belief_distribution,
    is_distribution,
)
from distscore.risk.forecaster.utilities import CARA, Utility, UtilityFamily
from distscore.risk.simulation.experiment import plan_recovery

if TYPE_CHECKING:
    import numpy as np
    import xarray as xr
    from numpy.typing import NDArray

    from distscore.risk.forecaster.rules import PaymentScheme
    from distscore.risk.types import DistributionLike, SciPyDistribution


class _OneSetting(TypedDict, total=False):
    """The arguments of `simulate` where none is a list."""

    beliefs: Required[SciPyDistribution | float | str | NDArray[Any]]
    risk_aversion: Required[SciPyDistribution | float | str | NDArray[Any]]
    rule: Required[PaymentScheme]
    utility: UtilityFamily
    forecasters: Required[int]
    replications: Required[int]
    assumed_risk_aversion: SciPyDistribution | float | str | NDArray[Any] | None
    method: str
    seed: int
    dependence: float
    honest: float
    noise: float
    rounding: float
    assumed_honest: float | None
    assumed_noise: float | None
    moment: int


@overload
def simulate(**setting: Unpack[_OneSetting]) -> NDArray[np.float64]: ...  # type: ignore[overload-overlap]
@overload
def simulate(
    *,
    beliefs: DistributionLike | Sequence[DistributionLike],
    risk_aversion: DistributionLike | Sequence[DistributionLike],
    rule: PaymentScheme | Sequence[PaymentScheme],
    utility: UtilityFamily | Sequence[UtilityFamily] = ...,
    forecasters: int | list[int],
    replications: int,
    assumed_risk_aversion: DistributionLike | Sequence[DistributionLike] | None = ...,
    method: str | list[str] = ...,
    seed: int = ...,
    dependence: float | list[float] = ...,
    honest: float | list[float] = ...,
    noise: float | list[float] = ...,
    rounding: float | list[float] = ...,
    assumed_honest: float | list[float] | None = ...,
    assumed_noise: float | list[float] | None = ...,
    moment: int = ...,
) -> xr.DataArray: ...
def simulate(
    *,
    beliefs: DistributionLike | Sequence[DistributionLike],
    risk_aversion: DistributionLike | Sequence[DistributionLike],
    rule: PaymentScheme | Sequence[PaymentScheme],
    utility: UtilityFamily | Sequence[UtilityFamily] = CARA,
    forecasters: int | list[int],
    replications: int,
    assumed_risk_aversion: DistributionLike | Sequence[DistributionLike] | None = None,
    method: str | list[str] = "calibrated",
    seed: int = 0,
    dependence: float | list[float] = 0.0,
    honest: float | list[float] = 0.0,
    noise: float | list[float] = 0.0,
    rounding: float | list[float] = 0.0,
    assumed_honest: float | list[float] | None = None,
    assumed_noise: float | list[float] | None = None,
    moment: int = 1,
) -> Any:
    """Draw populations, let each report, and estimate its mean belief: one estimate for each replication.

    The result is a NumPy array. If any argument is a list, it is a DataArray with a dimension for each list; that
    of `method` is "estimator". A list of plain numbers for a distribution holds measured values, as in
    `mean_belief`, which explains the other arguments. Such a list adds no dimension, but a type checker cannot tell:
    give it as an array for the result's type to be inferred.

    Args:
        beliefs: A SciPy distribution on [0, 1], a number, or an array to draw from.
        risk_aversion: The true distribution.
        forecasters: In each population.
        replications: How many populations. More of them extend the same sequence.
        assumed_risk_aversion: What the estimator takes it to be; by default the truth. Likewise the other assumed ones.
        dependence: The correlation of a Gaussian copula between belief and risk aversion.
    """
    parameters: dict[str, Any] = {
        "forecasters": forecasters,
        "rule": rule,
        "utility": list(map(_LabelledFamily, utility)) if isinstance(utility, list) else utility,
        "beliefs": _as_distributions(beliefs, as_belief_distribution),
        "risk_aversion": _as_distributions(risk_aversion, as_aversion_distribution),
        "dependence": dependence,
        "honest": honest,
        "noise": noise,
        "rounding": rounding,
        "assumed_risk_aversion": None,
        "assumed_honest": assumed_honest,
        "assumed_noise": assumed_noise,
        "method": method,
    }
    if assumed_risk_aversion is not None:
        parameters["assumed_risk_aversion"] = _as_distributions(assumed_risk_aversion, as_aversion_distribution)
    computation = plan_recovery(
        parameters,
        replications,
        incentives=itemgetter("rule", "utility"),
        seed=seed,
        moment=moment,
        level=0.95,
        keep_replications=True,
        summarise=False,
    )
    return computation.variable("estimates", labelled=any(isinstance(value, list) for value in parameters.values()))


def _as_distributions(
    given: Any, convert: Callable[[Any], PopulationDistribution]
) -> PopulationDistribution | list[PopulationDistribution]:
    """A list is swept over if it holds any distribution. Otherwise it holds the measured values of one."""
    if isinstance(given, list) and any(map(is_distribution, given)):
        return [convert(one) for one in given]
    return convert(given)


@dataclass(frozen=True)
class _LabelledFamily:
    """A family of utilities whose `str` suits a coordinate's label."""

    family: UtilityFamily

    def __call__(self, coefficient: Any) -> Utility:
        return self.family(coefficient)

    def __str__(self) -> str:
        if isinstance(self.family, type):
            return self.family.__name__
        return str(self(1.0)).replace("coefficient=1.0, ", "")
