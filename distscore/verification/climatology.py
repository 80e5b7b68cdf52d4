"""Works out the means of a baseline period, from any source."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from distscore.core.arrays import Array
from distscore.core.coded import Coded, distinct_rows
from distscore.core.errors import InputError
from distscore.core.totals import GroupedTotals, ratio
from distscore.engine.plan import Inputs, PartialResult, StageResults
from distscore.forecasts.form import Form
from distscore.labels.cases import VALID_TIME
from distscore.labels.selection import Filter
from distscore.labels.times import DAY
from distscore.verification.climate_means import CLOCK_AXIS, Cycle, cell_keys, no_baseline_error, stored_means
from distscore.verification.reduction import Cells, Reduction
from distscore.verification.score import Score, ScoreOutput
from distscore.verification.scorer import Scorer
from distscore.verification.sources.source import CaseBlock, CaseRequest, Forecasts, SourceExtent
from distscore.verification.spec import Anomalies

_MEANS, _TIMES = "means ", "times "
_BYTES_PER_MEAN = 160  # with its keys, as it merges


def baseline_request(title: str, forecasts: Forecasts, anomalies: Anomalies, transform: str | None) -> CaseRequest:
    """The baseline keeps the job's selection, except for that of times."""
    schema = forecasts.schema
    if schema.series is None:
        raise InputError(
            f"Anomalies need a dimension or a column of times, and {schema.title} has none. Name it with --time, or "
            "with --init and --lead."
        )
    filters = [one for one in forecasts.filters if not forecasts.selects_times(one)]
    filters += [Filter(VALID_TIME, ">=", str(anomalies.start)), Filter(VALID_TIME, "<=", str(anomalies.end))]
    return CaseRequest(title, Scorer([_PairedMeans()], transform), filters, is_baseline=True)


class _PairedMeans(Score):
    """The mean of a forecast and its observation, each NaN where either is. So every case counts alike."""

    outputs: ClassVar = {"forecast": ScoreOutput("mean of the forecast"), "observed": ScoreOutput("observation")}
    forms = (Form,)

    def values(self, cases: Form) -> Mapping[str, Array]:
        forecast, observed = cases.forecast_means()[:, 0], cases.observed[:, 0]
        is_unpaired = np.isnan(forecast) | np.isnan(observed)
        return {
            "forecast": np.where(is_unpaired, np.nan, forecast),
            "observed": np.where(is_unpaired, np.nan, observed),
        }


@dataclass(frozen=True, eq=False)
class Climatology(Reduction):
    """Its result is what `ClimateLookup` reads."""

    totals = (_MEANS, _TIMES)

    cycle: Cycle

    def reduce(self, block: CaseBlock, name: str, inputs: Inputs, known: StageResults) -> PartialResult:
        labels = block.labels
        cells = Cells.of(cell_keys(labels, self.cycle), block.is_selected, labels.case_shape)
        sums = cells.sums(np.ones(len(cells.of_cases)), block.scores.values)[..., :2]
        times = Coded.of(np.unique(labels.times(str(labels.schema.series)).times.keys))
        seen = GroupedTotals([times], {"blocks": np.ones(len(times.codes))})
        return GroupedTotals(cells.keys, {"sums": sums}).to_arrays(_MEANS) | seen.to_arrays(_TIMES)

    def projected_bytes(self, extent: SourceExtent) -> int:
        return _BYTES_PER_MEAN * len(extent.models) * extent.places * {"none": 1, "month": 12, "day": 366}[self.cycle]

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        """The time of day tells cells apart only if there are several times to a day."""
        totals = GroupedTotals.from_arrays(merged, _MEANS)
        if not totals.sums or not totals.sums["sums"][..., 1].any():
            raise no_baseline_error()
        [times] = GroupedTotals.from_arrays(merged, _TIMES).keys
        is_sub_daily = bool((np.diff(times.values) < DAY).any())
        keys, sums = list(totals.keys), totals.sums["sums"]
        if not is_sub_daily:
            keys[CLOCK_AXIS] = Coded(np.zeros(len(sums), np.int64), np.zeros(1))
            places, distinct = distinct_rows(keys)
            keys, sums = list(distinct), np.zeros((places.max() + 1, *sums.shape[1:]))
            np.add.at(sums, places, totals.sums["sums"])
        means = np.moveaxis(ratio(sums[..., 0], sums[..., 1]), 0, -1)
        models = np.array(self.source.extent(known).models, str)
        return stored_means(keys, means, is_sub_daily=is_sub_daily) | {"models": models}
