"""The Python functions that score ensembles. Each gives one loss for each case, in float64.

A result is labelled if any input is, and lazy if any input is. The overloads go by the forecast and the observation
alone, so they do not show that Dask weights make the score of NumPy arrays lazy.
"""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from distscore.core.arrays import Array, is_labelled, is_lazy, unmasked
from distscore.core.dimensions import Dims
from distscore.core.errors import InputError
from distscore.core.types import AnyArray, InMemory, Labelled, Lazy
from distscore.engine.layout import tiled_values
from distscore.forecasts.form import Function, require_weights
from distscore.kernels.kernels import Kernel
from distscore.labels.matching import reordering
from distscore.verification.align import align_arguments
from distscore.verification.arguments import Arguments, GivenArguments
from distscore.verification.casewise import COUNTS, Casewise
from distscore.verification.kernel_rule import KernelRule
from distscore.verification.scorer import NanPolicy, Scorer
from distscore.verification.scores.brier import BrierScore
from distscore.verification.scores.crps import Crps
from distscore.verification.scores.energy import EnergyScore
from distscore.verification.scores.kernel import KernelScore
from distscore.verification.scores.variogram import Variogram
from distscore.verification.weighting import Interval, OutcomeWeighting

if TYPE_CHECKING:
    import xarray as xr

_Scores: TypeAlias = np.float64 | NDArray[np.float64]  # a number if there is one case


# These spare the overloads the keywords of each function. mypy checks them against the real signatures.
class _EnsembleOptions(TypedDict, total=False):
    member_dim: Dims
    fair: bool | float
    member_weights: AnyArray | None
    nan_policy: NanPolicy


class _BrierOptions(_EnsembleOptions):
    thresholds: InMemory


class _CrpsOptions(_EnsembleOptions, total=False):
    transform: str | Function | None
    threshold_weight: Interval | Function | None
    outcome_weight: Interval | Function | None


class _VectorOptions(_CrpsOptions, total=False):
    vector_dims: Dims
    feature_weights: AnyArray | None


class _KernelOptions(_VectorOptions):
    kernel: Kernel


class _VariogramOptions(_VectorOptions, total=False):
    order: float
    pair_weights: AnyArray | None


@overload
def crps(
    forecast: AnyArray, observed: AnyArray, *, parts: Literal[True], **options: Unpack[_CrpsOptions]
) -> xr.Dataset: ...
@overload
def crps(
    forecast: Labelled, observed: AnyArray, *, parts: Literal[False] = False, **options: Unpack[_CrpsOptions]
) -> xr.DataArray: ...
@overload
def crps(
    forecast: AnyArray, observed: Labelled, *, parts: Literal[False] = False, **options: Unpack[_CrpsOptions]
) -> xr.DataArray: ...
@overload
def crps(
    forecast: Lazy, observed: InMemory | Lazy, *, parts: Literal[False] = False, **options: Unpack[_CrpsOptions]
) -> Lazy: ...
@overload
def crps(
    forecast: InMemory, observed: Lazy, *, parts: Literal[False] = False, **options: Unpack[_CrpsOptions]
) -> Lazy: ...
@overload
def crps(
    forecast: InMemory, observed: InMemory, *, parts: Literal[False] = False, **options: Unpack[_CrpsOptions]
) -> _Scores: ...
@overload
def crps(
    forecast: AnyArray, observed: AnyArray, *, parts: bool, **options: Unpack[_CrpsOptions]
) -> _Scores | Lazy | Labelled: ...
def crps(
    forecast: AnyArray,
    observed: AnyArray,
    *,
    member_dim: Dims = "member",
    fair: bool | float = False,
    member_weights: AnyArray | None = None,
    nan_policy: NanPolicy = "omit",
    transform: str | Function | None = None,
    threshold_weight: Interval | Function | None = None,
    outcome_weight: Interval | Function | None = None,
    parts: bool = False,
) -> Any:
    """The continuous ranked probability score, mean |x - y| - ½ mean |x - x'| (Gneiting and Raftery, 2007).

    Args:
        forecast: Of shape (..., member), or labelled.
        observed: Of shape (...). Labels are matched, and start time + lead is matched with the observation's time.
        member_dim: One or several dimensions, or axes. The usual names, such as "number", are recognised.
        fair: Leave out the pairs of a member with itself, so that a larger ensemble gains nothing by its size
            (Ferro, 2014). A number between 0 and 1 gives the almost fair score, a mix of the two.
        member_weights: One for each member, or for each case and member. They need not sum to 1.
        nan_policy: "omit" takes a NaN member for an absent one. A NaN observation gives NaN.
        transform: "sqrt", "log1p", "log" or an elementwise function, applied to all values first.
        threshold_weight: Attend to the thresholds between two ends, such as (10, None); or a chaining function.
        outcome_weight: Attend to the outcomes between two ends; or a function that gives each outcome's weight.
        parts: Return a Dataset of the `score`, its `skill` and `spread` parts, and the members that counted.
    """
    given = GivenArguments(forecast, observed, member_dim, member_weights)
    weighting = OutcomeWeighting(threshold_weight, outcome_weight)
    return _each_case(Crps(estimators=_estimators(fair)), given, transform, weighting, nan_policy, parts)


@overload
def energy_score(
    forecast: AnyArray, observed: AnyArray, *, parts: Literal[True], **options: Unpack[_VectorOptions]
) -> xr.Dataset: ...
@overload
def energy_score(
    forecast: Labelled, observed: AnyArray, *, parts: Literal[False] = False, **options: Unpack[_VectorOptions]
) -> xr.DataArray: ...
@overload
def energy_score(
    forecast: AnyArray, observed: Labelled, *, parts: Literal[False] = False, **options: Unpack[_VectorOptions]
) -> xr.DataArray: ...
@overload
def energy_score(
    forecast: Lazy, observed: InMemory | Lazy, *, parts: Literal[False] = False, **options: Unpack[_VectorOptions]
) -> Lazy: ...
@overload
def energy_score(
    forecast: InMemory, observed: Lazy, *, parts: Literal[False] = False, **options: Unpack[_VectorOptions]
) -> Lazy: ...
@overload
def energy_score(
    forecast: InMemory, observed: InMemory, *, parts: Literal[False] = False, **options: Unpack[_VectorOptions]
) -> _Scores: ...
@overload
def energy_score(
    forecast: AnyArray, observed: AnyArray, *, parts: bool, **options: Unpack[_VectorOptions]
) -> _Scores | Lazy | Labelled: ...
def energy_score(
    forecast: AnyArray,
    observed: AnyArray,
    *,
    vector_dims: Dims = None,
    feature_weights: AnyArray | None = None,
    member_dim: Dims = "member",
    fair: bool | float = False,
    member_weights: AnyArray | None = None,
    nan_policy: NanPolicy = "omit",
    transform: str | Function | None = None,
    threshold_weight: Interval | Function | None = None,
    outcome_weight: Interval | Function | None = None,
    parts: bool = False,
) -> Any:
    """The energy score, mean ‖x - y‖ - ½ mean ‖x - x'‖. The other arguments are those of `crps`.

    Args:
        forecast: Of shape (..., member, feature), or labelled.
        vector_dims: The dimensions, or axes of the forecast, that form one vector.
        feature_weights: They multiply the squared differences, and are not normalised.
        nan_policy: "omit" drops the features that the observation or every member lacks, and then the members that
            still hold a NaN.
    """
    given = GivenArguments(forecast, observed, member_dim, member_weights, vector_dims, feature_weights, is_vector=True)
    weighting = OutcomeWeighting(threshold_weight, outcome_weight)
    return _each_case(EnergyScore(estimators=_estimators(fair)), given, transform, weighting, nan_policy, parts)


@overload
def kernel_score(
    forecast: AnyArray, observed: AnyArray, *, parts: Literal[True], **options: Unpack[_KernelOptions]
) -> xr.Dataset: ...
@overload
def kernel_score(
    forecast: Labelled, observed: AnyArray, *, parts: Literal[False] = False, **options: Unpack[_KernelOptions]
) -> xr.DataArray: ...
@overload
def kernel_score(
    forecast: AnyArray, observed: Labelled, *, parts: Literal[False] = False, **options: Unpack[_KernelOptions]
) -> xr.DataArray: ...
@overload
def kernel_score(
    forecast: Lazy, observed: InMemory | Lazy, *, parts: Literal[False] = False, **options: Unpack[_KernelOptions]
) -> Lazy: ...
@overload
def kernel_score(
    forecast: InMemory, observed: Lazy, *, parts: Literal[False] = False, **options: Unpack[_KernelOptions]
) -> Lazy: ...
@overload
def kernel_score(
    forecast: InMemory, observed: InMemory, *, parts: Literal[False] = False, **options: Unpack[_KernelOptions]
) -> _Scores: ...
@overload
def kernel_score(
    forecast: AnyArray, observed: AnyArray, *, parts: bool, **options: Unpack[_KernelOptions]
) -> _Scores | Lazy | Labelled: ...
def kernel_score(
    forecast: AnyArray,
    observed: AnyArray,
    *,
    kernel: Kernel,
    vector_dims: Dims = None,
    feature_weights: AnyArray | None = None,
    member_dim: Dims = "member",
    fair: bool | float = False,
    member_weights: AnyArray | None = None,
    nan_policy: NanPolicy = "omit",
    transform: str | Function | None = None,
    threshold_weight: Interval | Function | None = None,
    outcome_weight: Interval | Function | None = None,
    parts: bool = False,
) -> Any:
    """½ k(y, y) - mean k(x, y) + ½ mean k(x, x'), which is 0 for a perfect forecast.

    The other arguments are those of `energy_score`.

    Args:
        kernel: Any kernel with a fixed bandwidth. With a list of bandwidths, they are the result's first axis.
        vector_dims: Give () for ensembles of single numbers.
    """
    given = GivenArguments(forecast, observed, member_dim, member_weights, vector_dims, feature_weights)
    weighting = OutcomeWeighting(threshold_weight, outcome_weight)
    return _each_case(KernelScore(kernel, estimators=_estimators(fair)), given, transform, weighting, nan_policy, parts)


@overload
def variogram_score(
    forecast: AnyArray, observed: AnyArray, *, parts: Literal[True], **options: Unpack[_VariogramOptions]
) -> xr.Dataset: ...
@overload
def variogram_score(
    forecast: Labelled, observed: AnyArray, *, parts: Literal[False] = False, **options: Unpack[_VariogramOptions]
) -> xr.DataArray: ...
@overload
def variogram_score(
    forecast: AnyArray, observed: Labelled, *, parts: Literal[False] = False, **options: Unpack[_VariogramOptions]
) -> xr.DataArray: ...
@overload
def variogram_score(
    forecast: Lazy, observed: InMemory | Lazy, *, parts: Literal[False] = False, **options: Unpack[_VariogramOptions]
) -> Lazy: ...
@overload
def variogram_score(
    forecast: InMemory, observed: Lazy, *, parts: Literal[False] = False, **options: Unpack[_VariogramOptions]
) -> Lazy: ...
@overload
def variogram_score(
    forecast: InMemory, observed: InMemory, *, parts: Literal[False] = False, **options: Unpack[_VariogramOptions]
) -> _Scores: ...
@overload
def variogram_score(
    forecast: AnyArray, observed: AnyArray, *, parts: bool, **options: Unpack[_VariogramOptions]
) -> _Scores | Lazy | Labelled: ...
def variogram_score(
    forecast: AnyArray,
    observed: AnyArray,
    *,
    vector_dims: Dims = None,
    order: float = 0.5,
    pair_weights: AnyArray | None = None,
    feature_weights: AnyArray | None = None,
    member_dim: Dims = "member",
    fair: bool | float = False,
    member_weights: AnyArray | None = None,
    nan_policy: NanPolicy = "omit",
    transform: str | Function | None = None,
    threshold_weight: Interval | Function | None = None,
    outcome_weight: Interval | Function | None = None,
    parts: bool = False,
) -> Any:
    """Σ wᵢⱼ (|yᵢ - yⱼ|^order - mean |xᵢ - xⱼ|^order)² over ordered pairs of features (Scheuerer and Hamill, 2015).

    The other arguments are those of `energy_score`.

    Args:
        pair_weights: The matrix w, of shape (feature, feature).
        feature_weights: Each pair's weight is multiplied by those of its two features.
    """
    given = GivenArguments(forecast, observed, member_dim, member_weights, vector_dims, feature_weights, is_vector=True)
    weighting = OutcomeWeighting(threshold_weight, outcome_weight)
    score = Variogram(order, estimators=_estimators(fair))
    if pair_weights is not None:
        score = replace(score, pair_weights=_pair_matrix(pair_weights, align_arguments(given)))
    return _each_case(score, given, transform, weighting, nan_policy, parts)


@overload
def brier_score(
    forecast: AnyArray, observed: AnyArray, *, parts: Literal[True], **options: Unpack[_BrierOptions]
) -> xr.Dataset: ...
@overload
def brier_score(
    forecast: Labelled, observed: AnyArray, *, parts: Literal[False] = False, **options: Unpack[_BrierOptions]
) -> xr.DataArray: ...
@overload
def brier_score(
    forecast: AnyArray, observed: Labelled, *, parts: Literal[False] = False, **options: Unpack[_BrierOptions]
) -> xr.DataArray: ...
@overload
def brier_score(
    forecast: Lazy, observed: InMemory | Lazy, *, parts: Literal[False] = False, **options: Unpack[_BrierOptions]
) -> Lazy: ...
@overload
def brier_score(
    forecast: InMemory, observed: Lazy, *, parts: Literal[False] = False, **options: Unpack[_BrierOptions]
) -> Lazy: ...
@overload
def brier_score(
    forecast: InMemory, observed: InMemory, *, parts: Literal[False] = False, **options: Unpack[_BrierOptions]
) -> _Scores: ...
@overload
def brier_score(
    forecast: AnyArray, observed: AnyArray, *, parts: bool, **options: Unpack[_BrierOptions]
) -> _Scores | Lazy | Labelled: ...
def brier_score(
    forecast: AnyArray,
    observed: AnyArray,
    *,
    thresholds: InMemory,
    member_dim: Dims = "member",
    fair: bool | float = False,
    member_weights: AnyArray | None = None,
    nan_policy: NanPolicy = "omit",
    parts: bool = False,
) -> Any:
    """(p - o)² for the event "above the threshold". The other arguments are those of `crps`.

    Args:
        thresholds: A number, or a list, which becomes the result's first axis.
    """
    given = GivenArguments(forecast, observed, member_dim, member_weights)
    score = BrierScore(thresholds, estimators=_estimators(fair))
    return _each_case(score, given, None, OutcomeWeighting(), nan_policy, parts)


def _estimators(fair: bool | float) -> dict[str, float]:
    if not (isinstance(fair, Real | np.bool_) and 0 <= float(fair) <= 1):
        raise InputError(f"fair must be True, False or a number from 0 to 1, not {fair!r}.")
    return {"": float(fair)}


def _each_case(
    score: KernelRule,
    given: GivenArguments,
    transform: str | Function | None,
    weighting: OutcomeWeighting,
    nan_policy: NanPolicy,
    with_parts: bool,
) -> Any:
    arguments = align_arguments(given)
    scorer = Scorer([score], transform, weighting, nan_policy, are_vectors=bool(arguments.cases.feature_shape))
    names = {score.name: "score"}
    if with_parts:
        names |= {f"{score.name}_skill_part": "skill", f"{score.name}_spread_part": "spread", "n_members": "n_members"}
        if score.takes_vectors:
            names["n_features"] = "n_features"
    leading = tuple(map(len, score.labels.values()))
    stage = Casewise(arguments.cases, scorer, {name: () if name in COUNTS else leading for name in names})
    values = tiled_values(stage, arguments.inputs, read_once=["forecast"])
    if not (with_parts or any(map(is_labelled, given.arrays.values()))):
        return values[score.name] if is_lazy(values[score.name]) else values[score.name][()]
    result = _dataset({names[name]: own for name, own in values.items()}, arguments, score, scorer.attrs(score.name))
    return result if with_parts else result["score"].rename(score.name)


def _dataset(values: dict[str, Any], arguments: Arguments, score: KernelRule, attrs: dict[str, Any]) -> Any:
    import xarray as xr

    variables = {}
    for name, array in values.items():
        if name in COUNTS:
            variables[name] = xr.Variable(arguments.dims, array.astype(int))
        else:
            variables[name] = xr.Variable((*score.labels, *arguments.dims), array, attrs if name == "score" else {})
    labels = {dim: list(labels) for dim, labels in score.labels.items()}
    return xr.Dataset(variables, arguments.coords or None).assign_coords(labels)


def _pair_matrix(weights: Any, arguments: Arguments) -> Array:
    """A labelled matrix is put in the order of the vector's one dimension."""
    matrix, features = unmasked(weights).astype(float), arguments.cases.features
    if matrix.shape != (features, features):
        raise InputError(f"pair_weights has shape {matrix.shape}, and {features} features need {features, features}.")
    require_weights(matrix, "pair weights")
    if is_labelled(weights) and len(arguments.feature_labels) == 1:
        [(dim, like)] = arguments.feature_labels.items()
        for axis, own in enumerate(weights.dims):
            if own in weights.indexes:
                order = reordering(weights[own].values, like, dim, ("pair_weights", "the forecast"))
                matrix = matrix if order is None else matrix.take(order, axis)
    return matrix
