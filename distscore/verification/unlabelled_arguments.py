"""Turns arguments without labels into `CaseViews`, by the positions of their axes."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from distscore.core.arrays import is_lazy
from distscore.core.dimensions import Dims, broadcasts_to, find_axes, unnamed_dims
from distscore.core.errors import InputError
from distscore.labels.views import Lookup, View
from distscore.verification.arguments import USUAL_MEMBER_DIM, Arguments, GivenArguments, source
from distscore.verification.tiling import CaseViews

log = logging.getLogger(__name__)


def align_unlabelled(given: GivenArguments) -> Arguments:
    """The observation has the forecast's axes without the members', and they broadcast as in NumPy."""
    inputs = {name: source(name, data) for name, data in given.arrays.items()}
    forecast, observed = inputs["forecast"], inputs["observed"]
    members, features = _member_and_feature_axes(given, forecast.shape, observed.shape)
    others = [axis for axis in range(forecast.ndim) if axis not in members]
    shape = _joint_shape([forecast.shape[axis] for axis in others], observed.shape)
    # Axes that only the observation has come first, with negative numbers.
    joint = [*range(len(others) - len(shape), 0), *others]
    order = [*(axis for axis in joint if axis not in features), *features, *members]
    sizes = dict(enumerate(forecast.shape)) | dict(zip(joint, shape, strict=True))
    weighted = [axis for axis in [*joint[: len(joint) - len(others)], *range(forecast.ndim)] if axis not in features]
    along = {
        "forecast": list(range(forecast.ndim)),
        "observed": joint,
        "member_weights": members if np.ndim(inputs.get("member_weights", 0)) == len(members) else weighted,
        "feature_weights": features,
    }
    views = {name: _view(name, values, along[name], order, sizes) for name, values in inputs.items()}
    observed_sizes = dict(zip(reversed(joint), reversed(observed.shape), strict=False))
    if any(observed_sizes.get(axis) != forecast.shape[axis] for axis in features):
        raise _mismatch(forecast.shape, observed.shape)
    shapes = (tuple(sizes[axis] for axis in axes) for axes in (order[: len(joint) - len(features)], features, members))
    cases = CaseViews(*shapes, *(views.get(name) for name in along))  # type: ignore[arg-type]
    return Arguments(cases, inputs, unnamed_dims(len(cases.case_shape)))


def _member_and_feature_axes(
    given: GivenArguments, forecast: tuple[int, ...], observed: tuple[int, ...]
) -> tuple[list[int], list[int]]:
    members = None if given.member_dim == USUAL_MEMBER_DIM else _axes("member_dim", given.member_dim, len(forecast))
    if given.vector_dims is not None:
        features = _axes("vector_dims", given.vector_dims, len(forecast))
    elif given.is_vector or _looks_like_vectors(forecast, observed, members):
        features = [axis for axis in range(len(forecast)) if axis not in (members or ())][-1:]
    else:
        features = []
    members = members or [axis for axis in range(len(forecast)) if axis not in features][-1:]
    if not members or set(members) & set(features):
        wanted = "(..., member, feature)" if features else "(..., member)"
        raise InputError(f"The forecast has shape {forecast}, and {wanted} is needed.")
    return members, features


def _looks_like_vectors(forecast: tuple[int, ...], observed: tuple[int, ...], members: list[int] | None) -> bool:
    if members is not None:
        return max(members) < len(forecast) - 1 and bool(observed)
    are_numbers, are_vectors = observed == forecast[:-1], len(forecast) > 1 and observed[-1:] == forecast[-1:]
    if are_numbers and are_vectors and forecast[-1] > 1:
        log.warning(
            "A forecast of shape %s is taken as (..., member, feature). Say so with vector_dims=-1, or pass "
            "vector_dims=() if it is (..., member).",
            forecast,
        )
    return are_vectors


def _axes(argument: str, wanted: Dims, count: int) -> list[int]:
    return sorted(find_axes(argument, wanted, "the forecast", unnamed_dims(count)))


def _joint_shape(forecast: list[int], observed: tuple[int, ...]) -> tuple[int, ...]:
    """A column of observations against a row of forecasts is a slip, and not a request for every pair."""
    try:
        shape = np.broadcast_shapes(tuple(forecast), observed)
    except ValueError:
        raise _mismatch(tuple(forecast), observed, "without its members ") from None
    if len(observed) > len(forecast) and observed[-1] == 1 < shape[-1]:
        raise _mismatch(tuple(forecast), observed, "without its members ")
    return shape


def _mismatch(forecast: tuple[int, ...], observed: tuple[int, ...], without: str = "") -> InputError:
    return InputError(
        f"The forecast {without}has shape {forecast}, which does not fit the observation's {observed}. Ensembles are "
        "(..., member), or (..., member, feature) for vectors; member_dim and vector_dims name other axes."
    )


def _view(name: str, values: Any, along: list[int], order: list[int], sizes: Mapping[int, int]) -> View:
    """`along` lists the axes that the array's own follow, counted from the last."""
    expected = tuple(sizes[axis] for axis in along)
    if not broadcasts_to(values.shape, expected):
        raise InputError(f"{name} has shape {values.shape}, which does not fit {expected}.")
    axes = along[len(along) - values.ndim :]
    lookups = (
        Lookup((order.index(axis),)) if size == sizes[axis] else Lookup((), np.array(0))
        for size, axis in zip(values.shape, axes, strict=True)
    )
    return View(name, tuple(lookups), values.chunks if is_lazy(values) else None)
