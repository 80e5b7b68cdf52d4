"""One variable's forecasts and observations, opened and checked against each other."""

import logging
from collections.abc import Sequence
from typing import Any

from distscore.core.arrays import Source, as_list
from distscore.core.errors import InputError, listed
from distscore.io.gaps import Gaps
from distscore.labels.alignment import require_same_units
from distscore.labels.filters import Filter
from distscore.labels.times import matched
from distscore.labels.usual_names import usual
from distscore.labels.views import Lookup, View
from distscore.verification.cases import Cases
from distscore.verification.gridded.inputs import Opened, Stores
from distscore.verification.gridded.space import Model, Selection, Space, kept_positions, models_in
from distscore.verification.periods import matching_notes
from distscore.verification.spec import InputSpec, ScoreSpec

log = logging.getLogger(__name__)


def variable_names(job: ScoreSpec, forecasts: Sequence[Stores], observed: Stores) -> list[tuple[str, ...]]:
    """For each variable, its name in each forecast and then in the observation. By default they are the same."""
    besides = [job.weights, job.feature_weights]
    besides += [name for one in job.forecasts for name in (one.member_weights, one.observed)]
    first = as_list(job.forecasts[0].variable) or [forecasts[0].only_variable(besides)]

    def own(stores: Stores, given: list[str]) -> list[str]:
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


class Variable:
    """It gathers the plan's `inputs` and the result's `notes` as its parts are planned."""

    def __init__(self, job: ScoreSpec, forecasts: Sequence[Stores], observed: Stores, names: Sequence[str]) -> None:
        self.job, self.name, self.notes = job, names[0], job.notes
        self.inputs: dict[str, Source] = {}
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
        forecast, truth = self.space.described, self.observed.described
        if forecast.valid_dims is not None and truth.is_by_valid_time:
            self.notes += matching_notes(forecast.roles, matched(forecast.valid, truth.valid, truth.title)[1])

    @property
    def gaps(self) -> dict[str, Gaps]:
        return {opened.name: opened.gaps for opened in self._opened if opened.gaps}

    def title(self, noun: str) -> str:
        return f"{noun} of {self.name}" if self.name else noun

    def cases(self, selection: Selection, feature_axes: int = 0, scales: View | None = None) -> tuple[Cases, ...]:
        """Of each model."""
        space, every = selection.space, []
        observed = selection.view(self.observed, self._pinned, "observation")
        self._require_no_stray(space, self.observed, observed)
        split = len(space.shape) - feature_axes
        for model in self.models:
            forecast, weights = selection.model_views(model)
            self._require_no_stray(space, model.forecast, forecast)
            shapes = space.shape[:split], space.shape[split:], model.member_shape
            every.append(Cases(*shapes, forecast, observed, weights, scales))
        return tuple(every)

    def weights_named(self, name: str, selection: Selection) -> View:
        """From the observation's store, or else from a forecast's."""
        stores = next((one for one in (self._truths, *self._forecasts) if one.has(name)), self._truths)
        part: Any = "weights" if stores in self._forecasts else "observation"
        return selection.view(self._cached(stores.opened(name)), None, part)

    @property
    def _opened(self) -> list[Opened]:
        return [*dict.fromkeys(model.forecast for model in self.models), self.observed]

    def _cached(self, opened: Opened) -> Opened:
        """Many tiles read the same observations and weights."""
        self.inputs[opened.name] = opened.described.array.data
        return opened

    def _filters(self, *specs: InputSpec | None) -> list[Filter]:
        texts = [*self.job.where, *(text for spec in specs if spec for text in spec.where or ())]
        return list(map(Filter.parse, texts))

    def _models(self, stores: Stores, variable: str) -> list[Model]:
        spec: Any = stores.spec
        forecast = stores.forecast(variable)
        self.inputs[forecast.name] = forecast.direct
        weights = self._cached(stores.opened(spec.member_weights)) if spec.member_weights else None
        return models_in(self.job.name_of(spec), forecast, weights, spec.model, self._filters(spec))

    def _pinned_dims(self) -> dict[str, Lookup]:
        """The dimensions that only the observation has, and of which a filter keeps one label."""
        described, filters = self.observed.described, self._filters(self.job.observed)
        named = [one.name for one in filters if one.name in described.array.dims and not usual("time", [one.name])]
        kept = {dim: kept_positions(described, dim, filters) for dim in named if self.space.name_of(dim) is None}
        return {dim: Lookup((), positions[0, ...]) for dim, positions in kept.items() if len(positions) == 1}

    def _require_no_stray(self, space: Space, opened: Opened, view: View) -> None:
        """An input may lack a dimension only if the means keep it apart. A forecast may be the same at all times."""
        along = {space.dims[axis] for axis in view.axes if axis < len(space.dims)}
        along |= {space.name_of(name) or name for name in self.job.by}
        along |= set(space.described.valid_dims or ()) if opened is not self.observed else set()
        if stray := [dim for dim, size in zip(space.dims, space.shape, strict=True) if size > 1 and dim not in along]:
            raise InputError(
                f"{space.described.title} has the dimension {stray[0]!r}, which {opened.described.title} lacks. Select "
                f"one label with --where, or score each against the same values with --by {stray[0]}. If it holds "
                "members, models or times, say so with --member-dim, --model, --init or --lead."
            )
