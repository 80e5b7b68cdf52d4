"""Turns labelled arguments into `CaseViews`, by the same alignment as a job."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import xarray as xr

from distscore.core.arrays import is_labelled, is_pandas, one_array
from distscore.core.dimensions import Dims, find_axes
from distscore.core.errors import InputError, listed, require_choice
from distscore.labels.alignment import require_covered, require_same_units, space_of, view_on
from distscore.labels.roles import ArrayRoles
from distscore.labels.views import View
from distscore.verification.arguments import USUAL_MEMBER_DIM, Arguments, GivenArguments, source
from distscore.verification.tiling import CaseViews

_USUAL_VECTOR_DIMS = ("feature", "variable")


def align_labelled(given: GivenArguments) -> Arguments:
    forecast = _described_forecast(given)
    outcome_dims = [str(dim) for dim in forecast.array.dims if dim not in forecast.members]
    observed = ArrayRoles.of("the observation", _as_array("observed", given.observed, forecast.array, outcome_dims), ())
    require_same_units(forecast, observed)
    features = _vector_dims(given, forecast)
    space = _space(forecast, observed, features)
    whole = _with_members(space, forecast)
    arrays = {"forecast": forecast, "observed": observed}
    for name, dims in {"member_weights": forecast.members, "feature_weights": features}.items():
        if (weights := getattr(given, name)) is not None:
            arrays[name] = ArrayRoles.of(name, _as_array(name, weights, forecast.array, list(dims)), ())
    views = {name: _view(space if name == "observed" else whole, one, name) for name, one in arrays.items()}
    dims = tuple(str(dim) for dim in space.array.dims if dim not in features)
    for name, allowed in {"member_weights": (*dims, *forecast.members), "feature_weights": features}.items():
        _require_along(name, views.get(name), whole, allowed)
    if lacked := set(features) - _dims_of(views["observed"], whole):
        raise InputError(f"The observation lacks the vector's dimension {lacked.pop()!r}.")
    shapes = (tuple(whole.array.sizes[dim] for dim in group) for group in (dims, features, forecast.members))
    cases = CaseViews(*shapes, *map(views.get, ("forecast", "observed", "member_weights", "feature_weights")))  # type: ignore[arg-type]
    coords = space.array.isel(dict.fromkeys(features, 0), drop=True).coords
    inputs = {name: source(name, one.array.data) for name, one in arrays.items()}
    return Arguments(cases, inputs, dims, coords, {dim: space.array[dim].values for dim in features})


def _described_forecast(given: GivenArguments) -> ArrayRoles:
    if not (is_labelled(given.forecast) or is_pandas(given.forecast)):
        raise InputError("The forecast has no labels, and another argument has. Label both, or pass `.values`.")
    array = _as_array("forecast", given.forecast, None, [])
    source("forecast", array.data)
    if given.member_dim == USUAL_MEMBER_DIM and USUAL_MEMBER_DIM not in array.dims:
        return ArrayRoles.of("the forecast", array)
    return ArrayRoles.of("the forecast", array, _dim_names("member_dim", given.member_dim, array))


def _dim_names(argument: str, wanted: Dims, forecast: xr.DataArray) -> list[str]:
    return [str(forecast.dims[axis]) for axis in find_axes(argument, wanted, "the forecast", forecast.dims)]


def _as_array(name: str, data: Any, forecast: xr.DataArray | None, dims: list[str]) -> xr.DataArray:
    """An array without labels takes the last of `dims`, by position."""
    if is_labelled(data):
        return cast(xr.DataArray, one_array(name, data))
    values = source(name, data.to_numpy(na_value=np.nan) if is_pandas(data) else data)
    if forecast is None:
        dims = [data.index.name or "case", USUAL_MEMBER_DIM]
    if values.ndim > len(dims):
        raise InputError(f"{name} has shape {values.shape} and no labels, but only {listed(dims)} to lie along.")
    own = dims[len(dims) - values.ndim :]
    labels = [axis.to_flat_index().to_numpy() for axis in data.axes] if is_pandas(data) else None
    return xr.DataArray(values, labels, own)


def _vector_dims(given: GivenArguments, forecast: ArrayRoles) -> tuple[str, ...]:
    others = [str(dim) for dim in forecast.array.dims if dim not in forecast.members]
    if given.vector_dims is not None:
        dims = _dim_names("vector_dims", given.vector_dims, forecast.array)
        for dim in dims:
            require_choice("dimension for vector_dims:", dim, others)
        return tuple(dims)
    usual = tuple(dim for dim in others if dim in _USUAL_VECTOR_DIMS)
    if given.is_vector and not usual and len(others) != 1:
        raise InputError(f"Say with vector_dims which of the forecast's dimensions form a vector: {listed(others)}.")
    return tuple(others) if given.is_vector and not usual else usual


def _space(forecast: ArrayRoles, observed: ArrayRoles, features: tuple[str, ...]) -> ArrayRoles:
    """The forecast's axes, unless it is one fixed ensemble, such as a climatology, for many observations."""
    space = space_of(forecast)
    extra = set(observed.array.dims) - set(space.array.dims)
    are_times = extra <= set(observed.valid_dims or ()) or set(space.array.dims) <= set(features)
    if extra and are_times and space.valid_dims is None and set(space.array.dims) <= set(observed.array.dims):
        space = space_of(observed)
    return replace(space, array=space.array.transpose(..., *features))


def _with_members(space: ArrayRoles, forecast: ArrayRoles) -> ArrayRoles:
    array = forecast.array
    members = {dim: array[dim].values if dim in array.indexes else array.sizes[dim] for dim in forecast.members}
    axes = range(space.array.ndim, space.array.ndim + len(members))
    return replace(space, array=space.array.expand_dims(members, list(axes)))


def _view(space: ArrayRoles, other: ArrayRoles, name: str) -> View:
    """The forecast lies on its own labels just as weights do."""
    view = view_on(space, other, name, None, "observation" if name == "observed" else "weights")
    require_covered(space, other, view, partly=False)
    return view


def _dims_of(view: View, space: ArrayRoles) -> set[str]:
    return {str(space.array.dims[axis]) for axis in view.axes}


def _require_along(name: str, view: View | None, space: ArrayRoles, allowed: tuple[str, ...]) -> None:
    if view is not None and (stray := _dims_of(view, space) - set(allowed)):
        raise InputError(f"{name} may lie along {listed(allowed) or 'nothing'}, but not along {stray.pop()!r}.")
