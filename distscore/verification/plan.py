"""Plans the scoring of some forecasts, whatever their source, and assembles the result."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from distscore.core.errors import listed
from distscore.engine.plan import Plan, Stage, StageResults
from distscore.verification.climate_means import ClimateLookup
from distscore.verification.climatology import Climatology, baseline_request
from distscore.verification.comparison import add_comparison
from distscore.verification.per_case import per_case_variables
from distscore.verification.sources.source import CaseAxes, CaseRequest, Forecasts, PlannedCases
from distscore.verification.spec import ScoreSpec
from distscore.verification.summary import Summary
from distscore.verification.totals import MOST_SERIES, ScoreTotals, Totalled, TotalsLayout, require_free

log = logging.getLogger(__name__)

_BYTES_PER_TOTAL = 24  # as they merge, and as they become the result
_BYTES_OF_UNKNOWN_TOTALS = 2**24


class _Scored(NamedTuple):
    """The scores of numbers, or those of vectors."""

    stage: ScoreTotals
    case_axes: CaseAxes | None


def plan_scores(job: ScoreSpec, variables: Sequence[Forecasts]) -> Plan[xr.Dataset]:
    inputs: dict[str, Any] = {}
    stages: dict[str, Stage] = {}
    scored: dict[str, list[_Scored]] = {forecasts.name: [] for forecasts in variables}

    def add(planned: PlannedCases, last: Stage) -> None:
        inputs.update(planned.inputs)
        for stage in (*planned.stages, last):
            stages.setdefault(stage.name, stage)

    climates: dict[str, ClimateLookup] = {}
    if job.anomalies:
        for forecasts in variables:
            title = _title("baseline", forecasts)
            planned = forecasts.cases(baseline_request(title, forecasts, job.anomalies, job.transform))
            add(planned, Climatology(title, planned.source, job.anomalies.cycle))
            climates[forecasts.name] = ClimateLookup(title, job.anomalies.cycle)
    for forecasts in variables:
        for scorer in job.scorers:
            title = _title("vectors" if scorer.are_vectors else "scores", forecasts)
            planned = forecasts.cases(CaseRequest(title, scorer, forecasts.filters, climates.get(forecasts.name)))
            stage = ScoreTotals(title, planned.source, job.baseline, job.per_case)
            add(planned, stage)
            scored[forecasts.name].append(_Scored(stage, planned.case_axes))
    memory = sum(map(_result_memory, stages.values()))
    return Plan(inputs, list(stages.values()), partial(_finish, job, scored), memory)


def _title(noun: str, forecasts: Forecasts) -> str:
    return f"{noun} of {forecasts.name}" if forecasts.name else noun


def _result_memory(stage: Stage) -> int:
    """This also refuses, before any work is done, totals that are known to be too many."""
    if not isinstance(stage, ScoreTotals | Climatology):
        return 0
    if (extent := stage.source.planned_extent) is None:
        return _BYTES_OF_UNKNOWN_TOTALS
    if isinstance(stage, Climatology):
        return stage.projected_bytes(extent)
    return _BYTES_PER_TOTAL * stage.layout(extent).values


def _finish(job: ScoreSpec, scored: Mapping[str, Sequence[_Scored]], known: StageResults) -> xr.Dataset:
    results = {name: _result_of_variable(job, kinds, known) for name, kinds in scored.items()}
    result = next(iter(results.values())) if len(results) == 1 else _along_variables(results)
    for note in result.attrs["notes"].splitlines():
        log.info("%s", note)
    return result


def _result_of_variable(job: ScoreSpec, kinds: Sequence[_Scored], known: StageResults) -> xr.Dataset:
    notes = [f"Each model and the observation are scored as anomalies {job.anomalies}."] if job.anomalies else []
    parts = []
    for (stage, case_axes), noun in zip(kinds, ("cases", "vectors"), strict=False):
        layout, totals = stage.layout(stage.source.extent(known)), known[stage.name]
        summary = Summary(Totalled(layout, totals), job.inference, _mean_attrs(job, layout), noun)
        coords = _summarise(summary)
        variables = summary.variables
        if job.per_case and layout.scorer.with_intervals:
            per_case, labels = per_case_variables(totals, layout.scorer, layout.models, case_axes)
            variables, coords = variables | per_case, labels | coords
        require_free(coords, variables)
        parts.append(xr.Dataset(variables, coords))
        notes += [*totals["notes"].tolist(), *summary.notes]
    result = parts[0] if len(parts) == 1 else xr.merge(parts, join="outer", compat="override")
    # In a store, a slash in a column's name would start a group.
    result = result.rename({name: str(name).replace("/", "_") for name in result.variables if "/" in str(name)})
    return result.assign_attrs(notes="\n".join(dict.fromkeys(notes)))


def _summarise(summary: Summary) -> dict[str, Any]:
    """Adds every variable to the summary, and returns their coordinates."""
    layout, scorer = summary.layout, summary.scorer
    summary.require_cases()
    summary.note_weights()
    summary.note_warnings()
    summary.add_scores()
    summary.add_counts()
    coords = summary.coords()
    if len(layout.models) > 1 and any(about.is_compared for _, about in scorer.outputs.values()):
        add_comparison(summary)
        coords["rival"] = np.array(layout.models, object)
    if len(layout.extent.times) > 1 and scorer.with_intervals and not layout.has_series:
        summary.notes.append(
            f"There are no intervals or tests: the groups (over {MOST_SERIES:,}) or times are too many."
        )
    return coords


def _mean_attrs(job: ScoreSpec, layout: TotalsLayout) -> dict[str, str]:
    attrs, extent = {"weighting": layout.weighting}, layout.extent
    if job.anomalies:
        attrs["anomalies"] = str(job.anomalies)
    if extent.features:
        attrs |= {"vector_dims": listed(extent.features), "feature_weights": job.feature_weights or "none"}
    if extent.units and not job.transform:
        attrs["units_of_input"] = extent.units
    return attrs


def _along_variables(results: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Several variables lie along a dimension, and are never pooled."""
    notes = [f"{name}: {note}" for name, one in results.items() for note in one.attrs["notes"].splitlines()]
    counts = {name: 0 for one in results.values() for name in one.data_vars if one[name].dtype.kind == "i"}
    return xr.concat(
        list(results.values()),
        xr.Variable("variable", np.array(list(results), object)),
        data_vars="all",
        coords="minimal",
        compat="override",
        join="outer",
        fill_value=counts,
        combine_attrs="drop_conflicts",
    ).assign_attrs(notes="\n".join(notes))
