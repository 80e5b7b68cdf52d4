"""The `sample-score` job: scores, or the payments of a wagering round or a market."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from distscore.core.errors import InputError
from distscore.elicitation.market import plan_market
from distscore.elicitation.report_spec import ReportSpec
from distscore.elicitation.score import PairSampling, score_reports
from distscore.elicitation.wagering import plan_wagering
from distscore.engine.layout import Computation
from distscore.gram.arguments import Side
from distscore.gram.spec import GramJob, KernelSpec, SamplesSpec
from distscore.io.catalog import Catalog
from distscore.spec import Spec


class WageringSpec(Spec):
    wagers: float | dict[str, float] | str  # text names a variable or column beside the reports


class MarketSpec(Spec):
    opening: SamplesSpec
    liquidity: PositiveFloat = 1.0


class SampleScoreJob(GramJob):
    kind: Literal["sample-score"]
    report: ReportSpec
    outcomes: SamplesSpec
    kernel: KernelSpec
    fee: NonNegativeFloat = 0.0
    pairs_per_row: PositiveFloat | None = None
    cross_pairs: bool = False
    wagering: WageringSpec | None = None
    market: MarketSpec | None = None

    @model_validator(mode="after")
    def _has_one_purpose(self) -> Self:
        given = [key for key in ("wagering", "market", "pairs_per_row") if getattr(self, key)]
        if len(given) > 1:
            raise InputError(f"A job takes {given[0]} or {given[1]}, not both.")
        if self.wagering and self.fee:
            raise InputError("Wagering takes no fee, since a forecaster could then lose more than the wager.")
        if self.cross_pairs and not self.pairs_per_row:
            raise InputError("cross_pairs belongs to the stochastic score. Give pairs_per_row too.")
        return self

    def computation(self, catalog: Catalog) -> Computation:
        outcomes = self.outcomes.open("outcomes", self.intake(catalog))
        if self.wagering:
            return self._plan_wagering(self.wagering, outcomes, catalog)
        entries = self.report.entries(self.intake(catalog))
        if self.market:
            opening = self.market.opening.open("opening", self.intake(catalog))
            entries = self.report.in_order_of_arrival(entries, catalog)
            return plan_market(entries, opening, outcomes, self.sum_options, self.market.liquidity, self.fee)
        sampling = PairSampling(self.pairs_per_row, self.cross_pairs) if self.pairs_per_row else None
        return score_reports(entries, outcomes, self.sum_options, self.fee, sampling)

    def _plan_wagering(self, wagering: WageringSpec, outcomes: Side, catalog: Catalog) -> Computation:
        wagers = wagering.wagers
        report = self.report.besides(wagers, catalog) if isinstance(wagers, str) else self.report
        entries = report.entries(self.intake(catalog))
        stakes = report.by_forecaster(wagers, entries, catalog) if isinstance(wagers, str) else wagers
        return plan_wagering(entries, outcomes, self.sum_options, stakes)
