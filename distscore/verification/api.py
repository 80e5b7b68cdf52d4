"""The Python functions that score ensembles. Each gives one loss for each case, in float64."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from distscore.core.arrays import Array, Data, is_labelled, is_lazy, unmasked
from distscore.core.errors import InputError, require_choice
from distscore.engine.layout import tiled_values
from distscore.kernels.kernels import Energy, Kernel, require_fixed_kernel
from distscore.labels.matching import reordering
from distscore.verification.arguments import Arguments, Dims, Given, settled
from distscore.verification.casewise import Casewise
from distscore.verification.ensembles import Function, Interval, NanPolicy, OutcomeWeighting, require_weights
from distscore.verification.rules import Brier, Crps, Rule, estimator_attrs
from distscore.verification.vector_rules import KernelScore, Variogram


def crps(
    forecast: Data,
    observed: Data,
    *,
    member_dim: Dims = "member",
    fair: bool | float = False,
    member_weights: Data = None,
    nan_policy: NanPolicy = "omit",
    transform: str | Function | None = None,
    threshold_weight: Interval | Function | None = None,
    outcome_weight: Interval | Function | None = None,
    parts: bool = False,
) -> Data:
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
    given = Given(forecast, observed, member_dim, member_weights)
    emphasis = OutcomeWeighting(transform, threshold_weight, outcome_weight)
    return _scored("crps", Crps(), given, emphasis, fair, nan_policy, parts)


def energy_score(
    forecast: Data,
    observed: Data,
    *,
    vector_dims: Dims = None,
    feature_weights: Data = None,
    member_dim: Dims = "member",
    fair: bool | float = False,
    member_weights: Data = None,
    nan_policy: NanPolicy = "omit",
    transform: str | Function | None = None,
    threshold_weight: Interval | Function | None = None,
    outcome_weight: Interval | Function | None = None,
    parts: bool = False,
) -> Data:
    """The energy score, mean ‖x - y‖ - ½ mean ‖x - x'‖. The other arguments are those of `crps`.

    Args:
        forecast: Of shape (..., member, feature), or labelled.
        vector_dims: The dimensions, or axes of the forecast, that form one vector.
        feature_weights: They multiply the squared differences, and are not normalised.
        nan_policy: "omit" drops the features that the observation or every member lacks, and then the members that
            still hold a NaN.
    """
    given = Given(forecast, observed, member_dim, member_weights, vector_dims, feature_weights, is_vector=True)
    emphasis = OutcomeWeighting(transform, threshold_weight, outcome_weight)
    return _scored("energy_score", KernelScore(Energy(), "energy score"), given, emphasis, fair, nan_policy, parts)


def kernel_score(
    forecast: Data,
    observed: Data,
    *,
    kernel: Kernel,
    vector_dims: Dims = None,
    feature_weights: Data = None,
    member_dim: Dims = "member",
    fair: bool | float = False,
    member_weights: Data = None,
    nan_policy: NanPolicy = "omit",
    transform: str | Function | None = None,
    threshold_weight: Interval | Function | None = None,
    outcome_weight: Interval | Function | None = None,
    parts: bool = False,
) -> Data:
    """½ k(y, y) - mean k(x, y) + ½ mean k(x, x'), which is 0 for a perfect forecast.

    The other arguments are those of `energy_score`.

    Args:
        kernel: Any kernel with a fixed bandwidth. With a list of bandwidths, they are the result's first axis.
        vector_dims: Give () for ensembles of single numbers.
    """
    require_fixed_kernel(kernel)
    given = Given(forecast, observed, member_dim, member_weights, vector_dims, feature_weights)
    emphasis = OutcomeWeighting(transform, threshold_weight, outcome_weight)
    return _scored("kernel_score", KernelScore(kernel), given, emphasis, fair, nan_policy, parts)


def variogram_score(
    forecast: Data,
    observed: Data,
    *,
    vector_dims: Dims = None,
    order: float = 0.5,
    pair_weights: Data = None,
    feature_weights: Data = None,
    member_dim: Dims = "member",
    fair: bool | float = False,
    member_weights: Data = None,
    nan_policy: NanPolicy = "omit",
    transform: str | Function | None = None,
    threshold_weight: Interval | Function | None = None,
    outcome_weight: Interval | Function | None = None,
    parts: bool = False,
) -> Data:
    """Σ wᵢⱼ (|yᵢ - yⱼ|^order - mean |xᵢ - xⱼ|^order)² over ordered pairs of features (Scheuerer and Hamill, 2015).

    The other arguments are those of `energy_score`.

    Args:
        pair_weights: The matrix w, of shape (feature, feature).
        feature_weights: Each pair's weight is multiplied by those of its two features.
    """
    if not (isinstance(order, Real) and 0 < order <= 2):
        raise InputError(f"The order must be above 0 and at most 2, not {order!r}.")
    given = Given(forecast, observed, member_dim, member_weights, vector_dims, feature_weights, is_vector=True)
    emphasis = OutcomeWeighting(transform, threshold_weight, outcome_weight)
    return _scored("variogram_score", Variogram(float(order)), given, emphasis, fair, nan_policy, parts, pair_weights)


def brier_score(
    forecast: Data,
    observed: Data,
    *,
    thresholds: Data,
    member_dim: Dims = "member",
    fair: bool | float = False,
    member_weights: Data = None,
    nan_policy: NanPolicy = "omit",
    parts: bool = False,
) -> Data:
    """(p - o)² for the event "above the threshold". The other arguments are those of `crps`.

    Args:
        thresholds: A number, or a list, which becomes the result's first axis.
    """
    values = unmasked(thresholds)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not (values.size and np.isfinite(values).all()):
        raise InputError(f"The thresholds must be a finite number or a list of such, not {thresholds!r}.")
    rule = Brier(tuple(map(float, values.flat)), is_list=bool(values.ndim))
    given = Given(forecast, observed, member_dim, member_weights)
    return _scored("brier_score", rule, given, OutcomeWeighting(), fair, nan_policy, parts)


def _scored(
    name: str,
    rule: Rule,
    given: Given,
    emphasis: OutcomeWeighting,
    fair: bool | float,
    nan_policy: NanPolicy,
    parts: bool,
    pair_weights: Data = None,
) -> Data:
    require_choice("nan_policy", nan_policy, ("omit", "propagate", "raise"))
    if not (isinstance(fair, Real | np.bool_) and 0 <= float(fair) <= 1):
        raise InputError(f"fair must be True, False or a number from 0 to 1, not {fair!r}.")
    arguments = settled(given)
    if isinstance(rule, Variogram) and pair_weights is not None:
        rule = replace(rule, pair_weights=_pair_matrix(pair_weights, arguments))
    leading = tuple(map(len, rule.labels.values()))
    outputs = {"score": leading}
    if parts:
        outputs |= {"skill": leading, "spread": leading, "n_members": ()}
        outputs |= {"n_features": ()} if rule.takes_vectors else {}
    work = Casewise(arguments.cases, rule, emphasis, nan_policy, float(fair), outputs)
    values = tiled_values(work, arguments.inputs, read_once=["forecast"])
    if not (parts or any(map(is_labelled, given.arrays.values()))):
        return values["score"] if is_lazy(values["score"]) else values["score"][()]
    result = _dataset(values, arguments, rule, {**rule.attrs, **estimator_attrs(float(fair)), **emphasis.attrs})
    return result if parts else result["score"].rename(name)


def _dataset(values: dict[str, Any], arguments: Arguments, rule: Rule, attrs: dict[str, Any]) -> Any:
    import xarray as xr

    variables = {
        name: (arguments.dims, array.astype(int))
        if name.startswith("n_")
        else ((*rule.labels, *arguments.dims), array, attrs if name == "score" else {})
        for name, array in values.items()
    }
    labels = {dim: list(labels) for dim, labels in rule.labels.items()}
    return xr.Dataset(variables, arguments.coords or None).assign_coords(labels)


def _pair_matrix(weights: Data, arguments: Arguments) -> Array:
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
