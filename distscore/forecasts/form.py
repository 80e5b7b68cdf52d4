"""What every form of forecast provides, and the checks that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.kernels.pairwise import LARGEST

Function: TypeAlias = Callable[[Array], Array]
Result = TypeVar("Result")

TRANSFORMS: dict[str, Function] = {"sqrt": np.sqrt, "log1p": np.log1p, "log": np.log}


class Census(NamedTuple):
    """How much of each case is there."""

    members: Array  # those that count
    features: Array  # those that both the forecast and the observation have
    has_nan: Array


@dataclass(frozen=True, eq=False)
class Form(ABC):
    """A batch of forecasts of one form, with their observations. A forecast of a single number has one feature."""

    name: ClassVar[str]

    forecast: Array  # (case, what the form is made of, feature), in any memory order
    observed: Array  # (case, feature)
    _shared: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.observed)

    @abstractmethod
    def census(self) -> Census:
        """Raises at a value that no score could take."""

    @abstractmethod
    def forecast_means(self) -> Array:
        """As (case, feature), and NaN where there is no forecast."""

    def transformed(self, transform: str | Function | None) -> Self:
        if transform is None:
            return self
        return replace(
            self, forecast=apply_transform(self.forecast, transform), observed=apply_transform(self.observed, transform)
        )

    def anomalies(self, forecast_means: Array, observed_means: Array) -> Self:
        """Less some means, which are (case, feature)."""
        return replace(self, forecast=self.forecast - forecast_means[:, None], observed=self.observed - observed_means)

    def shared(self, compute: Callable[[Self], Result]) -> Result:
        """`compute(self)`, worked out once for all the scores that ask."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        result: Result = self._shared[compute]
        return result


def apply_transform(values: Array, transform: str | Function) -> Array:
    """In float64. A value outside the transform's domain is an error, since as a NaN it would pass for absent."""
    function = TRANSFORMS[transform] if isinstance(transform, str) else transform
    with np.errstate(all="ignore"):
        result: Array = np.asarray(function(values.astype(float)), np.float64)
    name = getattr(transform, "__name__", transform)
    if result.shape != values.shape:
        raise InputError(f"{name} must keep the shape of its argument, but made {values.shape} into {result.shape}.")
    if not np.isfinite(result).all():
        lost = np.isfinite(values) & ~np.isfinite(result)
        if lost.any():
            raise InputError(f"{name} has no finite value at {values[lost][0]:g}. Clip such values, or make them NaN.")
    return np.where(np.isnan(values), np.nan, result) if callable(transform) else result


def require_weights(weights: Array, title: str) -> None:
    least, most = float(weights.min(initial=0)), float(weights.max(initial=0))
    if not 0 <= least <= most <= LARGEST:
        bad = most if least >= 0 else least
        raise InputError(f"The {title} must be finite, and zero or above, but one is {bad}.")


def is_moderate(values: Array) -> bool:
    """Whether there is no NaN, and no value whose square would overflow."""
    return bool(float(values.min()) >= -LARGEST and float(values.max()) <= LARGEST)


def too_large() -> InputError:
    return InputError(
        f"The forecast or the observation holds an infinite value, or one beyond {LARGEST:g}. "
        "If it marks a missing value, replace it with NaN."
    )
