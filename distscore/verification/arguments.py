"""The arguments of the functions that score ensembles: as users pass them, and aligned as `CaseViews`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from distscore.core.arrays import Source
from distscore.core.checks import numbers, require_not_empty
from distscore.core.dimensions import Dims
from distscore.core.types import AnyArray
from distscore.verification.tiling import CaseViews

USUAL_MEMBER_DIM = "member"


@dataclass(frozen=True)
class GivenArguments:
    """The arguments as they were passed. Without `vector_dims`, `is_vector` says what to expect; None is either."""

    forecast: AnyArray
    observed: AnyArray
    member_dim: Dims
    member_weights: AnyArray | None = None
    vector_dims: Dims = ()
    feature_weights: AnyArray | None = None
    is_vector: bool | None = None

    @property
    def arrays(self) -> dict[str, AnyArray]:
        every = {name: getattr(self, name) for name in ("forecast", "observed", "member_weights", "feature_weights")}
        return {name: data for name, data in every.items() if data is not None or name in ("forecast", "observed")}


@dataclass(frozen=True)
class Arguments:
    cases: CaseViews
    inputs: Mapping[str, Source]
    dims: tuple[str, ...]  # of the cases
    coords: Mapping[Any, Any] = field(default_factory=dict)
    feature_labels: Mapping[str, Any] = field(default_factory=dict)


def source(name: str, data: AnyArray) -> Any:
    """A NumPy or Dask array of real numbers."""
    values = numbers(name, data)
    require_not_empty(name, values.shape)
    return values
