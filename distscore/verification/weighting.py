"""Makes a score attend to some outcomes more than to others."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.forecasts.ensembles import Ensembles
from distscore.forecasts.form import Function, require_weights

Interval: TypeAlias = tuple[float | None, float | None]


@dataclass(frozen=True)
class OutcomeWeighting:
    """Which outcomes a score attends to (Gneiting and Ranjan, 2011; Allen, Ginsbourger and Ziegel, 2023)."""

    threshold_weight: Interval | Function | None = None
    outcome_weight: Interval | Function | None = None

    def __post_init__(self) -> None:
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
        if self.outcome_weight is not None:
            factors = self._outcome_weights(cases.observed, are_vectors)
            of_members = self._outcome_weights(cases.forecast, are_vectors)
            # A case that has no weight scores zero, even if none of its members has any.
            weights = cases.member_weights * np.where(factors[:, None] > 0, of_members, 1)
            cases = replace(cases, weights=weights, factors=factors)
        if self.threshold_weight is None or callable(self.threshold_weight):
            return cases.transformed(self.threshold_weight)
        forecast = np.clip(cases.forecast, *self.threshold_weight, dtype=float)
        return replace(cases, forecast=forecast, observed=np.clip(cases.observed, *self.threshold_weight, dtype=float))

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
