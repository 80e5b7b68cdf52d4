"""The `sample-score` job."""

from typing import Literal

from pydantic import NonNegativeFloat

from distscore.data.catalog import Catalog
from distscore.elicitation.entries import Entries
from distscore.elicitation.score import score_reports
from distscore.engine.layout import Computation
from distscore.gram.arguments import USUAL_SET_DIMS
from distscore.gram.spec import GramJob, KernelSpec, SamplesSpec


class ReportSpec(SamplesSpec):
    forecaster_dim: str | int | list[str] | None = None


class SampleScoreJob(GramJob):
    kind: Literal["sample-score"]
    report: ReportSpec
    outcomes: SamplesSpec
    kernel: KernelSpec
    fee: NonNegativeFloat = 0.0

    def computation(self, catalog: Catalog) -> Computation:
        set_dim = USUAL_SET_DIMS if self.report.forecaster_dim is None else self.report.forecaster_dim
        reports = self.report.open("report", catalog, self.nan_policy, set_dim)
        return score_reports(
            Entries.of_array(reports), self.outcomes.open("outcomes", catalog, self.nan_policy), self.summing, self.fee
        )
