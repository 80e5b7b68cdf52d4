"""Names for the kinds of array that public functions take. They import nothing at run time."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import dask.array
    import xarray as xr
    from numpy.typing import ArrayLike

InMemory: TypeAlias = "ArrayLike"
Lazy: TypeAlias = "dask.array.Array"
Labelled: TypeAlias = "xr.DataArray | xr.Dataset"
AnyArray: TypeAlias = "InMemory | Lazy | Labelled"
