"""The `sweep` job whose experiment is "risk"."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from distscore.engine.layout import Computation
from distscore.io.catalog import Catalog
from distscore.risk.forecaster.rules import ScoringRule, named_rule
from distscore.risk.forecaster.utilities import NamedFamily
from distscore.risk.simulation.experiment import plan_recovery
from distscore.sweep.grid import Cell
from distscore.sweep.job import SweepJob, Swept


def _int_if_whole(given: Any) -> Any:
    """Accept a count such as 1e6, which TOML reads as a float."""
    return int(given) if isinstance(given, float) and given.is_integer() else given


Count = Annotated[int, BeforeValidator(_int_if_whole)]


class RiskSweepJob(SweepJob):
    experiment: Literal["risk"] = "risk"
    forecasters: Swept[Count]
    rule: Swept[str]
    scale: Swept[float] = 1.0
    shift: Swept[float] = 0.0
    utility: Swept[str] = "cara"
    wealth: Swept[float] = 0.0
    beliefs: Swept[float | str]
    risk_aversion: Swept[float | str]
    dependence: Swept[float] = 0.0
    honest: Swept[float] = 0.0
    noise: Swept[float] = 0.0
    rounding: Swept[float] = 0.0
    assumed_risk_aversion: Swept[float | str] | None = None
    assumed_honest: Swept[float] | None = None
    assumed_noise: Swept[float] | None = None
    method: Swept[str] = "calibrated"

    replications: Count
    limits: list[float] | None = None
    moment: int = 1
    level: float = 0.95
    keep_replications: bool = False

    def computation(self, catalog: Catalog) -> Computation:
        fixed = {*SweepJob.model_fields, "replications", "limits", "moment", "level", "keep_replications"}
        return plan_recovery(
            {name: value for name, value in self if name not in fixed},
            self.replications,
            incentives=_Incentives(self.limits),
            seed=self.seed,
            moment=self.moment,
            level=self.level,
            keep_replications=self.keep_replications,
            summarise=True,
        )


@dataclass(frozen=True)
class _Incentives:
    """Makes the rule and the family of utilities that a cell names."""

    limits: list[float] | None

    def __call__(self, cell: Cell) -> tuple[ScoringRule, NamedFamily]:
        rule = named_rule(cell["rule"], cell["scale"], cell["shift"], self.limits)
        return rule, NamedFamily(cell["utility"], cell["wealth"])
