"""One variable's forecasts and observations, opened and checked against each other."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from distscore.core.arrays import Source, as_list
from distscore.core.errors import InputError, listed, require_choice
from distscore.io.catalog import Catalog
from distscore.io.variables import VariablesAt
from distscore.labels.alignment import require_same_units
from distscore.labels.cases import all_of
from distscore.labels.periods import matching_note
from distscore.labels.roles import units_of
from distscore.labels.selection import Filter
from distscore.labels.times import matched
from distscore.labels.usual_names import usual
from distscore.labels.views import Lookup, View
from distscore.verification.grouping import CaseGrouping, cosines_of_latitude
from distscore.verification.sources.arrays.cases import ArrayCases
from distscore.verification.sources.arrays.inputs import ArrayInput, ArraysInMemory, OpenedArray, StoredArrays
from distscore.verification.sources.arrays.space import ModelArrays, Selection, Space, kept_positions, models_in
from distscore.verification.sources.source import CaseAxes, CaseRequest, Forecasts, PlannedCases
from distscore.verification.spec import InputSpec, ScoreSpec
from distscore.verification.tiling import CaseViews

log = logging.getLogger(__name__)


def open_variables(job: ScoreSpec, catalog: Catalog, in_memory: Mapping[str, Any]) -> list["ArrayForecasts"]:
    def opened(role: str, spec: InputSpec) -> ArrayInput:
        if role in in_memory:
            return ArraysInMemory(spec, role, in_memory[role])
        return StoredArrays(spec, role, VariablesAt(spec.path, catalog, spec.missing_chunks))

    forecasts = [opened(role, spec) for role, spec in job.roles.items()]
    observed = opened("observed", job.observed) if job.observed else forecasts[0]
    return [ArrayForecasts(job, forecasts, observed, names) for names in _variable_names(job, forecasts, observed)]


def _variable_names(job: ScoreSpec, forecasts: Sequence[ArrayInput], observed: ArrayInput) -> list[tuple[str, ...]]:
    """For each variable, its name in each forecast and then in the observation. By default they are the same."""
    besides = [job.weights, job.feature_weights]
    besides += [name for one in job.forecasts for name in (one.member_weights, one.observed)]
    first = as_list(job.forecasts[0].variable) or [forecasts[0].only_variable(besides)]

    def own(stores: ArrayInput, given: list[str]) -> list[str]:
        if not given and len(first) == 1 and not stores.has(first[0]):
            return [stores.only_variable(besides)]
        if given and len(given) != len(first):
            raise InputError(f"{stores.spec.path} is given the variables {listed(given)}, to go with {listed(first)}.")
        return given or first

    truths = as_list(job.observed.variable if job.observed else None) or as_list(job.forecasts[0].observed)
    if job.observed is None and not truths:
        raise InputError("There is no observation. Give its store, or name its variable with --observed.")
    others = (own(stores, as_list(stores.spec.variable)) for stores in forecasts[1:])
    return list(zip(first, *others, own(observed, truths), strict=True))


class ArrayForecasts(Forecasts):
    def __init__(
        self, job: ScoreSpec, forecasts: Sequence[ArrayInput], observed: ArrayInput, names: Sequence[str]
    ) -> None:
        self.job, self.name = job, names[0]
        self._inputs: dict[str, Source] = {}
        self._forecasts, self._truths = forecasts, observed
        self.models = [model for pair in zip(forecasts, names, strict=False) for model in self._models(*pair)]
        roles, units = (job.observed.roles, job.observed.units) if job.observed else (None, None)
        self.observed = self._cached(observed.opened(names[-1], (), roles, units))
        for opened in self._opened:
            log.info("%s", opened.described)
            require_same_units(self.models[0].forecast.described, opened.described)
            require_same_units(opened.described, self.observed.described)
        self.space = Space.of(self.models)
        self._pinned = self._pinned_dims()
        own_dims = {*self._pinned, *(dim for model in self.models for dim in model.kept)}
        self.filters = [one for one in self._filters(*job.forecasts, job.observed) if one.name not in own_dims]
        self.schema = self.space.labels.schema

    def cases(self, request: CaseRequest) -> PlannedCases:
        features = self._vector_dims() if request.scorer.are_vectors else []
        selection = (self.space.with_features(features) if features else self.space).selected(request.filters)
        labels, space = selection.space.labels, selection.space
        if any(mask.shape[axis] > 1 for mask in selection.masks for axis in labels.feature_axes):
            raise InputError(
                "A filter would keep a different part of each vector. Filter by the vector's own dimensions."
            )
        if not request.is_baseline:
            grouping, weights = CaseGrouping.of(self.job, labels.schema, labels.resolved), self._case_weights(selection)
        else:
            self._require_distinct_labels(space)
            grouping, weights = CaseGrouping(labels.schema), None
        source = ArrayCases(
            self._views(selection, self._feature_weights(selection)),
            labels,
            request.scorer,
            grouping,
            is_selected=all_of(selection.masks),
            weights=weights,
            weights_name=self.job.weights if weights is not None else None,
            climate=request.climate,
            gaps={opened.name: opened.gaps for opened in self._opened if opened.gaps},
            features=features,
            input_units=units_of(space.described.array),
            notes=self._notes(),
        )
        array, dims = space.described.array, space.dims[: len(space.dims) - len(features)]
        coords = {dim: array[dim].variable for dim in dims if dim in array.coords}
        return PlannedCases(source, self._inputs, case_axes=CaseAxes(dims, source.tiles, coords))

    def _notes(self) -> list[str]:
        forecast, truth = self.space.described, self.observed.described
        if forecast.valid_dims is None or not truth.is_by_valid_time:
            return []
        return [matching_note(forecast.roles, matched(forecast.valid, truth.valid, truth.title)[1])]

    def _vector_dims(self) -> list[str]:
        """By default, the whole field."""
        given = [self.schema.name_of(name) or name for name in self.job.vector_dims or ()]
        for dim in given:
            require_choice("dimension for vector_dims:", dim, self.space.dims)
        if not (dims := list(dict.fromkeys(given or self.space.described.dims_of("latitude", "longitude")))):
            raise InputError(f"Say with --vector-dim which dimensions form a vector: {listed(self.space.dims)}.")
        return dims

    def _case_weights(self, selection: Selection) -> View | None:
        """The variable that the job names. Vectors ignore one that varies within them."""
        if self.job.weights in (None, "none", "latitude"):
            return None
        view = self._weights_named(str(self.job.weights), selection)
        return view if set(view.axes).isdisjoint(selection.space.labels.feature_axes) else None

    def _feature_weights(self, selection: Selection) -> View | None:
        """Those of the latitude have a mean of 1, so that the score keeps its size."""
        space, given = selection.space, self.job.feature_weights
        if given is None or not space.features:
            return None
        if given == "latitude":
            name, cosines = f"feature weights {self.name}", cosines_of_latitude(space.labels)
            self._inputs[name] = cosines / cosines.mean()
            lookups = [
                Lookup((axis,)) if size > 1 else Lookup((), np.array(0)) for axis, size in enumerate(cosines.shape)
            ]
            view = View(name, tuple(lookups))
        else:
            view = self._weights_named(given, selection)
        if not set(view.axes) <= set(space.labels.feature_axes):
            raise InputError(f"The feature weights may vary only along {listed(space.features)}.")
        return view

    def _require_distinct_labels(self, space: Space) -> None:
        """A baseline's means are found by label."""
        for dim, size in zip(space.dims, space.shape, strict=True):
            if dim not in self.schema.time_dims and len(space.labels.labels[dim].values) < size:
                raise InputError(f"{self.schema.title} repeats labels of {dim!r}, so their anomalies cannot be taken.")

    def _views(self, selection: Selection, feature_weights: View | None) -> list[tuple[str, CaseViews]]:
        """Each model's name, and where its cases lie."""
        space, every = selection.space, []
        observed = selection.view(self.observed, self._pinned, "observation")
        self._require_no_stray(space, self.observed, observed)
        split = len(space.shape) - len(space.features)
        for model in self.models:
            forecast, weights = selection.model_views(model)
            self._require_no_stray(space, model.forecast, forecast)
            shapes = space.shape[:split], space.shape[split:], model.member_shape
            every.append((model.name, CaseViews(*shapes, forecast, observed, weights, feature_weights)))
        return every

    def _weights_named(self, name: str, selection: Selection) -> View:
        """From the observation's store, or else from a forecast's."""
        stores = next((one for one in (self._truths, *self._forecasts) if one.has(name)), self._truths)
        part: Any = "weights" if stores in self._forecasts else "observation"
        return selection.view(self._cached(stores.opened(name)), None, part)

    @property
    def _opened(self) -> list[OpenedArray]:
        return [*dict.fromkeys(model.forecast for model in self.models), self.observed]

    def _cached(self, opened: OpenedArray) -> OpenedArray:
        """Many tiles read the same observations and weights."""
        self._inputs[opened.name] = opened.described.array.data
        return opened

    def _filters(self, *specs: InputSpec | None) -> list[Filter]:
        texts = [*self.job.where, *(text for spec in specs if spec for text in spec.where or ())]
        return list(map(Filter.parse, texts))

    def _models(self, stores: ArrayInput, variable: str) -> list[ModelArrays]:
        spec: Any = stores.spec
        forecast = stores.forecast(variable)
        self._inputs[forecast.name] = forecast.direct
        weights = self._cached(stores.opened(spec.member_weights)) if spec.member_weights else None
        return models_in(self.job.name_of(spec), forecast, weights, spec.model, self._filters(spec))

    def _pinned_dims(self) -> dict[str, Lookup]:
        """The dimensions that only the observation has, and of which a filter keeps one label."""
        described, filters = self.observed.described, self._filters(self.job.observed)
        named = [one.name for one in filters if one.name in described.array.dims and not usual("time", [one.name])]
        kept = {
            dim: kept_positions(described, dim, filters)
            for dim in named
            if self.space.labels.schema.name_of(dim) is None
        }
        return {dim: Lookup((), positions[0, ...]) for dim, positions in kept.items() if len(positions) == 1}

    def _require_no_stray(self, space: Space, opened: OpenedArray, view: View) -> None:
        """An input may lack a dimension only if the means keep it apart. A forecast may be the same at all times."""
        along = {space.dims[axis] for axis in view.axes if axis < len(space.dims)}
        along |= {self.schema.name_of(name) or name for name in self.job.by}
        along |= set(space.described.valid_dims or ()) if opened is not self.observed else set()
        if stray := [dim for dim, size in zip(space.dims, space.shape, strict=True) if size > 1 and dim not in along]:
            raise InputError(
                f"{space.described.title} has the dimension {stray[0]!r}, which {opened.described.title} lacks. Select "
                f"one label with --where, or score each against the same values with --by {stray[0]}. If it holds "
                "members, models or times, say so with --member-dim, --model, --init or --lead."
            )
