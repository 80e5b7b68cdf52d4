"""Types for the signatures of the public functions. Import this module only under `TYPE_CHECKING`."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from distscore.core.types import AnyArray


class HasSample(Protocol):
    """A `Histogram`, `Quantiles`, one of SciPy's newer distributions, or a user's own."""

    def sample(self, size: int, /, *, rng: np.random.Generator) -> Any: ...


class HasRvs(Protocol):
    """A frozen SciPy distribution."""

    def rvs(self, *, size: int, random_state: np.random.Generator) -> Any: ...


class HasResample(Protocol):
    """A SciPy density estimate."""

    def resample(self, size: int, /, *, seed: np.random.Generator) -> Any: ...


Report: TypeAlias = AnyArray | HasSample | HasRvs | HasResample
NamedReports: TypeAlias = Mapping[Any, object]  # each is a `Report`, but a dict that mixes forms is inferred as this
Reports: TypeAlias = Report | Sequence[Report] | NamedReports

Floats: TypeAlias = np.float64 | NDArray[np.float64]
Integers: TypeAlias = np.int64 | NDArray[np.int64]
