"""The types of the arrays that users pass to public functions.

Each alias is a string, so that importing it loads neither Dask nor xarray. To use one in a union, quote the annotation
or import `annotations` from `__future__`.

Dask arrays and DataArrays also satisfy `InMemory`, so overloads must list `Labelled` first, then `Lazy`, then
`InMemory`.
"""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import dask.array as da
    import numpy.typing as npt
    import xarray as xr

InMemory: TypeAlias = "npt.ArrayLike"  # NumPy arrays, pandas objects, nested lists and numbers
Lazy: TypeAlias = "da.Array"
Labelled: TypeAlias = "xr.DataArray | xr.Dataset"
AnyArray: TypeAlias = "InMemory | Lazy | Labelled"
