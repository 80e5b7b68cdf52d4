"""A block of cases in memory, and what is done to its values before any rule sees them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.core.blocks import Grid
from distscore.core.errors import InputError, require_choice
from distscore.kernels.pairwise import LARGEST

NanPolicy: TypeAlias = Literal["omit", "propagate", "raise"]
Function: TypeAlias = Callable[[Array], Array]
Interval: TypeAlias = tuple[float | None, float | None]

TRANSFORMS: dict[str, Function] = {"sqrt": np.sqrt, "log1p": np.log1p, "log": np.log}

_BATCH_VALUES = 2**21
_BATCH_CASES = 2**15  # whose sums stay in the cache
_FEWEST_CASES_WORTH_A_CALL = 2048


class Ensembles(NamedTuple):
    """Cases of any memory order. An ensemble of numbers has one feature."""

    forecast: Array  # (case, member, feature)
    observed: Array  # (case, feature)
    weights: Array | None = None  # (case, member)
    feature_weights: Array | None = None  # (feature,)
    factors: Array | None = None  # (case,): multiply the scores

    @property
    def member_weights(self) -> Array:
        return np.broadcast_to(1.0, self.forecast.shape[:2]) if self.weights is None else self.weights


class Block(NamedTuple):
    """Arrays that broadcast to `shape`, whose axes are those of cases, then of features, then of members."""

    shape: tuple[int, ...]
    case_axes: int
    feature_axes: int
    forecast: Array
    observed: Array
    weights: Array | None = None
    feature_weights: Array | None = None

    def batches(self) -> Iterator[Ensembles]:
        """All the cases in C order. They are views of the block wherever its strides allow."""
        cases, members_from = self.shape[: self.case_axes], self.case_axes + self.feature_axes
        features, members = prod(self.shape[self.case_axes : members_from]), prod(self.shape[members_from:])
        forecast = np.broadcast_to(self.forecast, self.shape)
        observed = np.broadcast_to(self.observed, (*self.shape[:members_from], *[1] * len(self.shape[members_from:])))
        weights, scales = self.weights, self.feature_weights
        if weights is not None:
            require_weights(weights, "member weights")
            weights = np.broadcast_to(
                weights.astype(float), (*cases, *[1] * self.feature_axes, *self.shape[members_from:])
            )
        if scales is not None:
            require_weights(scales, "feature weights")
            scales = np.broadcast_to(scales, [1] * len(cases) + [*observed.shape[len(cases) :]]).astype(float).ravel()
        most = min(_BATCH_CASES, _BATCH_VALUES / (members * features))
        if (run := _longest_run(forecast, len(cases))) >= _FEWEST_CASES_WORTH_A_CALL:
            most = min(most, run)
        for box in Grid.over(cases, most):
            yield Ensembles(
                _flattened(forecast, box, members_from, (features, members)).transpose(0, 2, 1),
                observed[box].reshape(-1, features),
                None if weights is None else weights[box].reshape(-1, members),
                scales,
            )


def _longest_run(array: Array, case_axes: int) -> int:
    """How many cases can be one axis without a copy."""
    for axis in range(case_axes):
        with suppress(ValueError):
            return len(array[(0,) * axis].reshape(-1, *array.shape[case_axes:], copy=False))
    return 1


def _flattened(array: Array, box: Box, members_from: int, sizes: tuple[int, int]) -> Array:
    """As (case, feature, member). Where that takes a copy, members that lay far apart stay so."""
    part = array[box]
    with suppress(ValueError):
        return part.reshape(-1, *sizes, copy=False)
    if part.strides[-1] == part.itemsize:
        return part.reshape(-1, *sizes)
    members_first = part.transpose(*range(members_from, part.ndim), *range(members_from))
    return members_first.reshape(sizes[1], -1, sizes[0]).transpose(1, 2, 0)


def require_weights(weights: Array, title: str) -> None:
    least, most = float(weights.min(initial=0)), float(weights.max(initial=0))
    if not 0 <= least <= most <= LARGEST:
        bad = most if least >= 0 else least
        raise InputError(f"The {title} must be finite, and zero or above, but one is {bad}.")


def too_large() -> InputError:
    return InputError(
        f"The forecast or the observation holds an infinite value, or one beyond {LARGEST:g}. "
        "If it marks a missing value, replace it with NaN."
    )


def transformed(values: Array, transform: str | Function | None) -> Array:
    """In float64. A value outside the transform's domain is an error, since as a NaN it would pass for absent."""
    if transform is None:
        return values
    function = TRANSFORMS[transform] if isinstance(transform, str) else transform
    with np.errstate(all="ignore"):
        result: Array = np.asarray(function(values.astype(float)), np.float64)
    name = getattr(transform, "__name__", transform)
    if result.shape != values.shape:
        raise InputError(f"{name} must keep the shape of its argument, but made {values.shape} into {result.shape}.")
    if not np.isfinite(result).all() and (lost := np.isfinite(values) & ~np.isfinite(result)).any():
        raise InputError(f"{name} has no finite value at {values[lost][0]:g}. Clip such values, or make them NaN.")
    return np.where(np.isnan(values), np.nan, result) if callable(transform) else result


@dataclass(frozen=True)
class OutcomeWeighting:
    """Which outcomes a score attends to (Gneiting and Ranjan, 2011; Allen, Ginsbourger and Ziegel, 2023)."""

    transform: str | Function | None = None
    threshold_weight: Interval | Function | None = None
    outcome_weight: Interval | Function | None = None

    def __post_init__(self) -> None:
        if not (self.transform is None or callable(self.transform)):
            require_choice("transform", self.transform, TRANSFORMS)
        for name in ("threshold_weight", "outcome_weight"):
            if not ((given := getattr(self, name)) is None or callable(given)):
                object.__setattr__(self, name, _interval(name, given))

    @property
    def needs_whole_vectors(self) -> bool:
        return callable(self.threshold_weight) or callable(self.outcome_weight)

    @property
    def attrs(self) -> dict[str, str]:
        return {key: getattr(given, "__name__", str(given)) for key, given in vars(self).items() if given is not None}

    def applied(self, cases: Ensembles, *, are_vectors: bool) -> Ensembles:
        forecast, observed = (transformed(values, self.transform) for values in cases[:2])
        if self.outcome_weight is not None:
            factors, of_members = (self._outcome_weights(values, are_vectors) for values in (observed, forecast))
            # A case that has no weight scores zero, even if none of its members has any.
            weights = cases.member_weights * np.where(factors[:, None] > 0, of_members, 1)
            cases = cases._replace(weights=weights, factors=factors)
        if callable(self.threshold_weight):
            forecast, observed = (transformed(values, self.threshold_weight) for values in (forecast, observed))
        elif self.threshold_weight is not None:
            forecast, observed = (
                np.clip(values, *self.threshold_weight, dtype=float) for values in (forecast, observed)
            )
        return cases._replace(forecast=forecast, observed=observed)

    def _outcome_weights(self, values: Array, are_vectors: bool) -> Array:
        if not callable(self.outcome_weight):
            lower, upper = np.array(self.outcome_weight, np.result_type(values, np.float32))
            return np.asarray(~((values < lower) | (values > upper)).any(axis=-1), float)
        with np.errstate(invalid="ignore"):
            weights = np.asarray(self.outcome_weight((values if are_vectors else values[..., 0]).astype(float)), float)
        if weights.shape != values.shape[:-1]:
            raise InputError(f"outcome_weight must give one weight for each outcome: shape {values.shape[:-1]}.")
        weights = np.where(np.isnan(weights) & np.isnan(values).any(axis=-1), 0, weights)
        require_weights(weights, "outcome weights")
        return weights


def _interval(name: str, given: Any) -> tuple[float, float]:
    with suppress(TypeError, ValueError):
        lower, upper = given
        ends = float(-np.inf if lower is None else lower), float(np.inf if upper is None else upper)
        if ends[0] < ends[1]:
            return ends
    raise InputError(f"{name} must be a function, or a lower and an upper end such as (10, None), not {given!r}.")
