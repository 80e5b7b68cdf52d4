"""Plans a `score` job on stores."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import xarray as xr

from distscore.core.errors import InputError, listed, require_choice
from distscore.engine.plan import Plan, StageResults
from distscore.io.catalog import Catalog
from distscore.labels.roles import units_of
from distscore.verification.gridded import placing, weights
from distscore.verification.gridded.anomalies import climate_cells, climate_of
from distscore.verification.gridded.inputs import Stores
from distscore.verification.gridded.placing import Placing
from distscore.verification.gridded.space import Selection
from distscore.verification.gridded.stages import Scores
from distscore.verification.gridded.variable import Variable, variable_names
from distscore.verification.result import Counted, of_variables, summarised
from distscore.verification.scoring import Scoring
from distscore.verification.spec import ScoreSpec
from distscore.verification.tally import Tally, region_labels
from distscore.verification.totals import Numbering


class _Kind(NamedTuple):
    """The scores of numbers or of vectors, and the labels of their cases."""

    stage: Scores
    dims: tuple[str, ...]
    coords: Mapping[str, Any]


def planned(job: ScoreSpec, catalog: Catalog) -> Plan[xr.Dataset]:
    forecasts = [Stores(spec, role, catalog) for role, spec in job.roles.items()]
    observed = Stores(job.observed, "observed", catalog) if job.observed else forecasts[0]
    variables = [Variable(job, forecasts, observed, names) for names in variable_names(job, forecasts, observed)]
    climates = [climate_of(variable, job.anomalies) for variable in variables] if job.anomalies else []
    kinds = {variable: [_kind(variable, scoring) for scoring in job.scorings] for variable in variables}
    scores = [kind.stage for own in kinds.values() for kind in own]
    inputs = {name: source for variable in variables for name, source in variable.inputs.items()}
    memory = sum(24 * stage.tally.values for stage in scores)
    memory += sum(80 * len(stage.models) * prod(stage.cells.shape) for stage in climates)
    return Plan(inputs, [*climates, *scores], partial(_finish, kinds), memory)


def _finish(kinds: Mapping[Variable, Sequence[_Kind]], known: StageResults) -> xr.Dataset:
    results = {}
    for variable, own in kinds.items():
        counted = [Counted(stage.tally, known[stage.name], dims, coords) for stage, dims, coords in own]
        results[variable.name] = summarised(counted, variable.job.inference, variable.notes)
    return of_variables(results)


def _kind(variable: Variable, scoring: Scoring) -> _Kind:
    job, features = variable.job, _vector_dims(variable) if scoring.are_vectors else []
    selection = variable.space.with_last(features).selected(variable.filters)
    models = variable.cases(selection, len(features), weights.feature_weights(variable, selection, features))
    tally, placed = _tally(variable, scoring, selection, features)
    climate = (variable.title("baseline"), climate_cells(variable, job.anomalies, selection)) if job.anomalies else None
    title = variable.title("vectors" if features else "scores")
    array = selection.space.described.array
    dims = tuple(dim for dim in selection.space.dims if dim not in features)
    coords = {dim: array[dim].variable for dim in dims if job.per_case and dim in array.coords}
    return _Kind(Scores(title, models, scoring, variable.gaps, tally, placed, climate), dims, coords)


def _tally(variable: Variable, scoring: Scoring, selection: Selection, features: list[str]) -> tuple[Tally, Placing]:
    job, space = variable.job, selection.space
    regions, by = job.grouping(has_regions=space.name_of("region") is not None)
    labels, groups = placing.grouped(selection, [dim for dim in by if dim != "variable" or dim in space.dims], features)
    case_weights, weighting = weights.case_weights(variable, selection, features)
    count, times, horizons = placing.time_series(space, features)
    cases = Numbering.by_position(space.shape, range(len(space.dims) - len(features))) if job.per_case else None
    names, units = tuple(model.name for model in variable.models), units_of(space.described.array)
    tally = Tally(
        scoring,
        names,
        region_labels(regions) | labels,
        times=0 if set(space.series_dims) <= set(labels) else count,
        ranks=tuple(prod(model.member_shape) for model in variable.models),
        baseline=job.baseline_among(names),
        has_regions=bool(regions),
        case_shape=None if cases is None else cases.shape,
        attrs=job.mean_attrs(weighting, features) | ({"units_of_input": units} if units and not job.transform else {}),
    )
    return tally, Placing(groups, case_weights, times, horizons, placing.region_masks(space, regions, features), cases)


def _vector_dims(variable: Variable) -> list[str]:
    """By default, the whole field."""
    space = variable.space
    given = [space.name_of(name) or name for name in variable.job.vector_dims or ()]
    for dim in given:
        require_choice("dimension for vector_dims:", dim, space.dims)
    if not (dims := list(dict.fromkeys(given or space.described.dims_of("latitude", "longitude")))):
        raise InputError(f"Say with --vector-dim which dimensions form a vector: {listed(space.dims)}.")
    return dims
