"""Types for the signatures of the public functions. Import this module only under `TYPE_CHECKING`."""

from typing import Any, Protocol, TypeAlias, TypeVar

import xarray as xr

from distscore.core.types import InMemory, Lazy

# Where it stands for both an argument and the result, they are the same kind of array.
LazyOrLabelled = TypeVar("LazyOrLabelled", xr.DataArray, xr.Dataset, Lazy)


class SciPyDistribution(Protocol):
    """Either a frozen distribution, such as `stats.gamma(2)`, or one like `stats.Uniform(a=1, b=3)`."""

    def support(self) -> Any: ...


# Also a number, measured values, or text as in a job file.
DistributionLike: TypeAlias = SciPyDistribution | InMemory | str
