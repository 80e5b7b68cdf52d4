"""Plans a `score` job on stores."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from distscore.arrays import Array, Source
from distscore.data.alignment import require_same_units
from distscore.data.catalog import Catalog
from distscore.data.filters import Filter
from distscore.data.roles import times_along
from distscore.data.times import matched
from distscore.data.usual import usual
from distscore.data.views import Lookup, View
from distscore.engine.plan import Known, Plan, Stage
from distscore.errors import InputError, listed, require_choice
from distscore.verification.cases import Cases
from distscore.verification.gridded import placing
from distscore.verification.gridded.inputs import Opened, Stores
from distscore.verification.gridded.placing import Numbering, Placing
from distscore.verification.gridded.space import Model, Selection, Space, kept_positions, models_in
from distscore.verification.gridded.stages import Climate, Scores
from distscore.verification.periods import cycle_places, matching_notes
from distscore.verification.result import Counted, of_variables, summarised
from distscore.verification.scoring import Scoring
from distscore.verification.spec import ScoreSpec, as_list
from distscore.verification.tally import Tally

log = logging.getLogger(__name__)


def planned(job: ScoreSpec, catalog: Catalog) -> Plan[xr.Dataset]:
    forecasts = [Stores(spec, role, catalog) for role, spec in job.roles.items()]
    observed = None if job.observed is None else Stores(job.observed, "observed", catalog)
    variables = {
        names[0]: _Variable(job, forecasts, observed, names) for names in _variable_names(job, forecasts, observed)
    }
    stages = [stage for variable in variables.values() for stage in variable.stages()]
    inputs = {name: source for variable in variables.values() for name, source in variable.inputs.items()}
    memory = sum(24 * stage.tally.values for stage in stages if isinstance(stage, Scores))
    memory += sum(80 * len(stage.models) * prod(stage.cells.shape) for stage in stages if isinstance(stage, Climate))
    # All the baselines come first, so that all the scores can then run together.
    return Plan(
        inputs, sorted(stages, key=lambda stage: isinstance(stage, Scores)), partial(_finish, variables), memory
    )


def _finish(variables: Mapping[str, "_Variable"], known: Known) -> xr.Dataset:
    return of_variables({name: variable.result(known) for name, variable in variables.items()})


def _variable_names(job: ScoreSpec, forecasts: list[Stores], observed: Stores | None) -> list[tuple[str, ...]]:
    """For each variable, its name in each forecast and then in the observation. By default they are the same."""
    besides = [
        job.weights,
        job.feature_weights,
        *(name for one in job.forecasts for name in (one.member_weights, one.observed)),
    ]
    first = as_list(job.forecasts[0].variable) or [forecasts[0].only_variable(besides)]

    def own(stores: Stores, given: list[str]) -> list[str]:
        if not given and len(first) == 1 and not stores.has(first[0]):
            return [stores.only_variable(besides)]
        if given and len(given) != len(first):
            raise InputError(f"{stores.spec.path} is given the variables {listed(given)}, to go with {listed(first)}.")
        return given or first

    names = [first, *(own(stores, as_list(stores.spec.variable)) for stores in forecasts[1:])]
    in_forecast = as_list(job.forecasts[0].observed)
    if observed is None and not in_forecast:
        raise InputError(
            "There is no observation. Give its store, or name its variable in the forecast's with --observed."
        )
    names.append(own(observed or forecasts[0], as_list(observed and observed.spec.variable) or in_forecast))
    return list(zip(*names, strict=True))


@dataclass(frozen=True, eq=False)
class _Kind:
    """The scores of numbers or of vectors, and the labels of their cases."""

    stage: Scores
    dims: tuple[str, ...]
    coords: Mapping[str, Any]


class _Variable:
    def __init__(
        self, job: ScoreSpec, forecasts: list[Stores], observed: Stores | None, names: tuple[str, ...]
    ) -> None:
        self.job, self.name, self._stores = job, names[0], [observed or forecasts[0], *forecasts]
        self.inputs: dict[str, Source] = {}
        self.models = [
            model for stores, name in zip(forecasts, names, strict=False) for model in self._models(stores, name)
        ]
        spec = job.observed
        self.observed = self._stores[0].opened(names[-1], (), spec and spec.roles, spec and spec.units)
        self.inputs[self.observed.name] = self.observed.described.array.data
        for opened in {one.name: one for one in (*(model.forecast for model in self.models), self.observed)}.values():
            log.info("%s", opened.described)
            require_same_units(self.models[0].forecast.described, opened.described)
            require_same_units(opened.described, self.observed.described)
        self.space, self.notes = Space.of(self.models), job.notes
        own_dims = {dim for model in self.models for dim in model.kept} | set(self._pinned(self.observed))
        given = [*job.where, *(text for one in (*job.forecasts, spec) if one for text in one.where or ())]
        self.filters = [one for one in map(Filter.parse, given) if one.name not in own_dims]
        self._note_matching()
        self.climate = None if job.anomalies is None else self._climate()
        self.kinds = [self._kind(scoring) for scoring in job.scorings]

    def stages(self) -> list[Stage]:
        return [stage for stage in (self.climate, *(kind.stage for kind in self.kinds)) if stage]

    def result(self, known: Known) -> xr.Dataset:
        kinds = [Counted(kind.stage.tally, known[kind.stage.name], kind.dims, kind.coords) for kind in self.kinds]
        return summarised(kinds, self.job.inference, self.notes)

    def _models(self, stores: Stores, variable: str) -> list[Model]:
        spec: Any = stores.spec
        forecast, weights = stores.forecast(variable), spec.member_weights and stores.opened(spec.member_weights)
        self.inputs[forecast.name] = forecast.direct
        if weights:
            self.inputs[weights.name] = weights.described.array.data
        name = spec.label if len(self.job.forecasts) > 1 or spec.name or "model" in self.job.by else ""
        filters = list(map(Filter.parse, [*self.job.where, *(spec.where or ())]))
        return models_in(name, forecast, weights, spec.model, filters)

    def _pinned(self, opened: Opened) -> dict[str, Lookup]:
        """The dimensions that only this input has, and of which a filter keeps one label."""
        filters = list(map(Filter.parse, [*self.job.where, *((self.job.observed and self.job.observed.where) or ())]))
        named = [
            one.name for one in filters if one.name in opened.described.array.dims and not usual("time", [one.name])
        ]
        kept = {dim: kept_positions(opened.described, dim, filters) for dim in named if self.space.name_of(dim) is None}
        return {dim: Lookup((), positions[0, ...]) for dim, positions in kept.items() if len(positions) == 1}

    def _cases(self, selection: Selection, features: int, scales: View | None = None) -> tuple[Cases, ...]:
        observed = selection.view(self.observed, self._pinned(self.observed), is_observed=True)
        self._require_no_stray(selection.space, self.observed, observed)
        shape, every = selection.space.shape, []
        for model in self.models:
            forecast, weights = selection.model_views(model)
            self._require_no_stray(selection.space, model.forecast, forecast)
            split = len(shape) - features
            every.append(Cases(shape[:split], shape[split:], model.member_shape, forecast, observed, weights, scales))
        return tuple(every)

    def _require_no_stray(self, space: Space, opened: Opened, view: View) -> None:
        """An input may lack a dimension only if the means keep it apart. A forecast may be the same at all times."""
        along = {space.dims[axis] for lookup in view.lookups for axis in lookup.axes if axis < len(space.dims)}
        along |= {space.name_of(name) or name for name in self.job.by}
        along |= set(space.described.valid_dims or ()) if opened is not self.observed else set()
        if stray := [dim for dim, size in zip(space.dims, space.shape, strict=True) if size > 1 and dim not in along]:
            raise InputError(
                f"{space.described.title} has the dimension {stray[0]!r}, which {opened.described.title} lacks. Select "
                f"one label with --where, or score each against the same values with --by {stray[0]}. If it holds "
                "members, models or times, say so with --member-dim, --model, --init or --lead."
            )

    def _note_matching(self) -> None:
        forecast, observed = self.space.described, self.observed.described
        if forecast.valid_dims is not None and len(observed.valid_dims or ()) == 1:
            self.notes += matching_notes(forecast.roles, matched(forecast.valid, observed.valid, observed.title)[1])

    def _gaps(self) -> dict[str, Any]:
        every = (self.observed, *(model.forecast for model in self.models))
        return {opened.name: opened.gaps for opened in every if opened.gaps}

    def _title(self, words: str) -> str:
        return f"{words} {self.name}".strip()

    def _climate(self) -> Climate:
        """The baseline keeps the job's selection, except for that of times."""
        assert self.job.anomalies is not None
        times = self._time_dims
        others = [
            one for one in self.filters if not placing.varies_along(self.space, self.space.passing([one])[0], times)
        ]
        selection = self.space.selected([*others, *self.job.anomalies.filters])
        scoring = Scoring({}, transform=self.job.transform)
        cells = self._climate_cells(selection)._replace(masks=tuple(selection.masks))
        return Climate(self._title("baseline of"), self._cases(selection, 0), scoring, self._gaps(), cells)

    @property
    def _time_dims(self) -> tuple[str, ...]:
        described = self.space.described
        if not (dims := described.dims_of("init") or described.dims_of("time")):
            raise InputError(f"Anomalies need a dimension of times, and {described.title} has none.")
        return dims

    def _climate_cells(self, selection: Selection) -> Numbering:
        """Numbered alike in every selection and every order of the axes: by the cycle, the lead and the place."""
        assert self.job.anomalies is not None
        whole, times, roles = selection.whole, self._time_dims, self.space.described.roles
        variable = whole.described.array[roles["init" if whole.described.dims_of("init") else "time"]].variable
        cycle = whole.spread(cycle_places(times_along(variable, times), self.job.anomalies.cycle), times)
        places, shape, scored = [cycle], [int(cycle.max()) + 1], self.space.selected(self.filters).positions
        for axis, dim in enumerate(self.space.dims):
            if dim not in times:
                kept = scored.get(axis, np.arange(self.space.shape[axis]))
                own = np.full(self.space.shape[axis], -1)
                own[kept] = np.arange(len(kept))
                places, shape = [*places, whole.spread(own, [dim])], [*shape, len(kept)]
        return Numbering(tuple(map(selection.cut, places)), tuple(shape))

    def _kind(self, scoring: Scoring) -> _Kind:
        job, features = self.job, self._vector_dims() if scoring.are_vectors else []
        selection = self.space.with_last(features).selected(self.filters)
        space, dims = selection.space, selection.space.dims[: len(self.space.dims) - len(features)]
        scales, attrs = self._feature_weights(selection, features)
        models = self._cases(selection, len(features), scales)
        regions = job.regions_for(has_own=space.name_of("region") is not None)
        by = [name for name in job.groups if name != "variable" or name in space.dims]
        labels, groups = placing.grouped(
            selection, [name for name in by if not (regions and name == "region")], features
        )
        labels = {"region": ("region", np.array(list(regions), object)), **labels} if regions else labels
        weights, attrs["weighting"] = self._weights(selection, features)
        count, times, horizons = placing.time_series(space, features)
        cases = Numbering.by_position(space, dims) if job.per_case else None
        names, units = tuple(model.name for model in self.models), self.observed.described.array.attrs.get("units")
        attrs |= job.attrs
        attrs |= {"units_of_input": str(units)} if units else {}
        count = 0 if set(self._series_dims(space)) <= set(labels) else count
        tally = Tally(
            scoring, names, labels, count, tuple(one.members for one in models), job.baseline_among(names),
            bool(regions), case_shape=cases and cases.shape, attrs=attrs,
        )  # fmt: skip
        placed = Placing(groups, weights, times, horizons, placing.region_masks(space, regions, features), cases)
        climate = self.climate and (self.climate.name, self._climate_cells(selection))
        title = self._title("vectors of" if features else "scores of").removesuffix(" of")
        stage = Scores(title, models, scoring, self._gaps(), tally, placed, climate)
        coords = {
            dim: space.described.array[dim].variable for dim in dims if cases and dim in space.described.array.coords
        }
        return _Kind(stage, dims, coords)

    def _series_dims(self, space: Space) -> tuple[str, ...]:
        return space.described.dims_of("init") or space.described.dims_of("time")

    def _vector_dims(self) -> list[str]:
        """By default, the whole field."""
        given = [self.space.name_of(name) or name for name in self.job.vector_dims or ()]
        for dim in given:
            require_choice("dimension for vector_dims:", dim, self.space.dims)
        if not (dims := list(dict.fromkeys(given or self.space.described.dims_of("latitude", "longitude")))):
            raise InputError(f"Say with --vector-dim which dimensions form a vector: {listed(self.space.dims)}.")
        return dims

    def _weights(self, selection: Selection, features: Sequence[str]) -> tuple[Array | View, str]:
        """On a grid of latitudes, the cosine by default."""
        space, given = selection.space, self.job.weights
        latitude = space.described.roles.get("latitude")
        if given is None:
            given = "latitude" if latitude in space.dims and latitude not in features else "none"
        if given == "none":
            return np.ones([1] * len(space.dims)), "none"
        weights, text = self._weights_from(given, selection)
        axes = (
            {axis for lookup in weights.lookups for axis in lookup.axes}
            if isinstance(weights, View)
            else {axis for axis, size in enumerate(weights.shape) if size > 1}
        )
        if any(space.dims[axis] in features for axis in axes):
            return np.ones([1] * len(space.dims)), "none"
        self.notes.append(f"Means are weighted by {text}.")
        return weights, text

    def _weights_from(self, given: str, selection: Selection) -> tuple[Array | View, str]:
        if given == "latitude":
            return placing.latitude_weights(selection.space), "cos(latitude)"
        opened = next((stores for stores in self._stores if stores.has(given)), self._stores[0]).opened(given)
        self.inputs[opened.name] = opened.described.array.data
        return selection.view(opened, is_observed=True), given

    def _feature_weights(self, selection: Selection, features: Sequence[str]) -> tuple[View | None, dict[str, str]]:
        if not features:
            return None, {}
        given = self.job.feature_weights
        self.notes.append(
            f"A vector spans {listed(features)}, with {f'weights from {given}' if given else 'equal weights'}."
        )
        attrs = {"vector_dims": listed(features), "feature_weights": given or "none"}
        if given is None:
            return None, attrs
        view, space = self._weights_from(given, selection)[0], selection.space
        if not isinstance(view, View):  # scaled to a mean of 1, so that the score keeps its size
            name = self._title("feature weights of")
            self.inputs[name] = view / view.mean()
            view = View(
                name,
                tuple(Lookup((axis,)) if size > 1 else Lookup((), np.array(0)) for axis, size in enumerate(view.shape)),
            )
        if any(space.dims[axis] not in features for lookup in view.lookups for axis in lookup.axes):
            raise InputError(f"The feature weights may vary only along {listed(features)}.")
        return replace(view), attrs
