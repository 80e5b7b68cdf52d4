"""Finds the stored array behind a user's Dask array, so that units can read it for themselves."""

import sys
from typing import Any

from distscore._compat.dask import wrapped_array
from distscore._compat.xarray import unwrap_zarr_array
from distscore.core.arrays import StoredArray

_THREAD_SAFE_LIBRARIES = ("xarray", "zarr")


def stored_array_behind(lazy: Any) -> StoredArray | None:
    """The Dask array as a stored one, if it is an unchanged view of a store that any thread may read."""
    source: Any = wrapped_array(lazy)
    library = type(source).__module__.partition(".")[0]
    if library not in _THREAD_SAFE_LIBRARIES or (source.shape, source.dtype) != (lazy.shape, lazy.dtype):
        return None
    if "zarr" in sys.modules:  # or else this is no Zarr array, and the import would be wasted
        source = _fastest_if_zarr(source)
    return StoredArray(source, lazy.chunks)


def _fastest_if_zarr(source: Any) -> Any:
    import zarr

    from distscore.io.zarr_chunks import fastest_reader

    inner = unwrap_zarr_array(source)
    if type(inner) is zarr.Array and (inner.shape, inner.dtype) == (source.shape, source.dtype):
        return fastest_reader(inner)
    return source
