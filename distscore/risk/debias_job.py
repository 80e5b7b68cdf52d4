"""The `debias` job."""

import logging
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from distscore.core.errors import InputError
from distscore.engine.layout import Computation
from distscore.io.catalog import Catalog
from distscore.risk.debiasing.groups import Groups, find_conditions
from distscore.risk.debiasing.plan import Debiasing, result_fields
from distscore.risk.debiasing.surveys import ReportsSpec
from distscore.risk.estimators.distributions import PopulationDistribution, as_aversion_distribution
from distscore.risk.estimators.intervals import require_level
from distscore.risk.estimators.model import ReportModel
from distscore.risk.estimators.transforms import Estimator
from distscore.risk.forecaster.rules import named_rule
from distscore.risk.forecaster.utilities import NamedFamily
from distscore.spec import ComputedJob, TableSpec

log = logging.getLogger(__name__)


class MeasuredSpec(TableSpec):
    """A table with one person's measured coefficient in each row."""

    column: str


class DebiasJob(ComputedJob):
    kind: Literal["debias"]
    reports: ReportsSpec
    rule: str
    stake: float | str = 1.0  # the rule's scale, or where to find it
    shift: float = 0.0
    limits: list[float] | None = None
    utility: str = "cara"
    wealth: float | str = 0.0
    risk_aversion: float | str | list[float] | None = None
    measured: MeasuredSpec | None = None
    fit: bool | None = None  # by default, only if no risk aversion is given
    method: Literal["calibrated", "plug-in"] = "calibrated"
    moment: int = 1
    honest: float = 0.0
    noise: float = 0.0
    rounding: float = 0.0
    level: float = 0.95

    @model_validator(mode="after")
    def _has_a_risk_aversion(self) -> Self:
        if self.risk_aversion is not None and self.measured is not None:
            raise InputError("Give risk_aversion or measured, not both.")
        if not self._is_assumed and (self.reports.known is None or self.fit is False):
            raise InputError(
                'Risk aversion has no default. Give it, as in --risk-aversion "gamma(2, scale=0.1)", or fit it from '
                "questions whose probability is known, with --known."
            )
        return self

    @property
    def _is_assumed(self) -> bool:
        return self.risk_aversion is not None or self.measured is not None

    def computation(self, catalog: Catalog) -> Computation:
        require_level(self.level)
        aversion = self._aversion(catalog)
        wealth = self.wealth if self.utility == "crra" else 0.0
        keys = {"stake": self.stake, "wealth": wealth, "known": self.reports.known}
        survey = self.reports.open(catalog, {key: name for key, name in keys.items() if isinstance(name, str)})
        pairs, conditions = find_conditions(survey, self.stake, wealth)
        estimators = [self._estimator(aversion, *pair) for pair in pairs.tolist()]
        variables = result_fields((), self.method, self.level, is_tested=True)
        groups = Groups.of(survey, taken=[*variables, "multiple", "probability", "correction"])
        uses_fit = not self._is_assumed if self.fit is None else self.fit
        if uses_fit and aversion.support[1] == 0:
            raise InputError("A risk aversion of 0 cannot be scaled to fit. Leave it out.")
        least, most = np.array([one.model.rule.payoff_range(None) for one in estimators]).T
        log.info("Under this rule and stake, a report earns from %.4g to %.4g.", least.min(), most.max())
        debiasing = Debiasing(
            estimators,
            conditions,
            groups,
            known=groups.known(survey, self.reports),
            level=self.level,
            is_assumed=self._is_assumed,
            uses_fit=uses_fit,
            is_percent=self.reports.units == "percent",
        )
        return debiasing.computation(survey)

    def _aversion(self, catalog: Catalog) -> PopulationDistribution:
        if self.measured is None:
            return as_aversion_distribution(1.0 if self.risk_aversion is None else self.risk_aversion)
        values = self.measured.table("measured", catalog).frame([self.measured.column]).dropna()
        return as_aversion_distribution(np.sort(values.to_numpy(float), axis=None), "The measured risk aversion")

    def _estimator(self, aversion: PopulationDistribution, stake: float, wealth: float) -> Estimator:
        rule = named_rule(self.rule, stake, self.shift, self.limits)
        family = NamedFamily(self.utility, wealth)
        model = ReportModel(rule, family, aversion, self.honest, self.noise, self.rounding).validate()
        return Estimator(model, self.method, self.moment)
