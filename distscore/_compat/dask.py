"""Internals of Dask's graphs and local schedulers."""

from collections.abc import Callable
from typing import Any


def wrapped_array(lazy: Any) -> Any | None:
    """The array that was given to `da.from_array`, if the Dask array's blocks are plain slices of it.

    None for any other Dask array: one that was computed on or persisted, or that has a `getitem` or a lock of its own.
    """
    from dask.array.core import getter, getter_inline, getter_nofancy

    key = f"original-{lazy.name}"
    layers = lazy.dask.layers
    if key not in layers:
        return None
    task = getattr(layers.get(lazy.name), "task", None)
    if task is None or task.func not in (getter, getter_inline, getter_nofancy) or task.kwargs.get("lock"):
        return None
    return layers[key].get(key)


def posttask_callbacks(function: Callable[[Any, Any], None]) -> list[tuple[Any, ...]]:
    """The `callbacks` argument that makes a local scheduler call `function(key, result)` in the caller's thread.

    The public `Callback` registers itself for the whole process, and so would also see the tasks of other threads.
    """

    def posttask(key: Any, result: Any, *_: Any) -> None:
        function(key, result)

    return [(None, None, None, posttask, None)]


def ordered_key(prefix: str, position: int) -> str:
    """A key that makes independent tasks start in order of position. Dask starts the greatest key first."""
    return f"{prefix}-{10**9 - position:010}"
