"""The wrappers that xarray puts around an array that it has opened lazily."""

from typing import Any

# These change no value, unless they have a `key` that selects. Any other wrapper decodes.
_TRANSPARENT_WRAPPERS = (
    "ImplicitToExplicitIndexingAdapter",
    "CopyOnWriteArray",
    "MemoryCachedArray",
    "LazilyIndexedArray",
)


def unwrap_zarr_array(wrapper: Any) -> Any:
    """The Zarr array inside xarray's wrappers, if they neither select nor decode. Otherwise the argument itself."""
    inner = wrapper
    while type(inner).__name__ in _TRANSPARENT_WRAPPERS and _selects_all(inner):
        inner = inner.array
    if type(inner).__name__ == "ZarrArrayWrapper":
        return inner.get_array()
    return wrapper


def _selects_all(wrapper: Any) -> bool:
    if not hasattr(wrapper, "key"):
        return True
    return all(isinstance(span, slice) and span == slice(None) for span in wrapper.key.tuple)
