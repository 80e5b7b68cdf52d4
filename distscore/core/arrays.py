"""Names and small helpers for arrays that every layer uses."""

import sys
from collections.abc import Sequence
from math import prod
from typing import Any, Protocol, TypeAlias

import numpy as np

from distscore.core.errors import InputError, listed

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Box: TypeAlias = tuple[slice, ...]  # a start and a stop for every axis


class Source(Protocol):
    """An array that may be elsewhere, and is read a box at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, box: Box, /) -> Any: ...


class StoredArray:
    """A source, and the blocks in which to read it. A DataArray can hold one, and so give it labels.

    This is what a job's input is. It has `chunks` as a Dask array has, but it does no arithmetic: read a box by
    indexing it with slices, or all of it with `np.asarray`.
    """

    __array_ufunc__ = None  # xarray holds an object without converting it if it has this and `__array_function__`

    def __init__(self, source: Source, chunks: Sequence[Sequence[int]]) -> None:
        self.source = source
        self.chunks = tuple(map(tuple, chunks))
        self.shape = tuple(source.shape)
        self.dtype = source.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def chunksize(self) -> tuple[int, ...]:
        """The shape of the largest block."""
        return tuple(map(max, self.chunks))

    def __getitem__(self, box: Box) -> Array:
        is_box = isinstance(box, tuple) and len(box) == self.ndim
        if not (is_box and all(isinstance(span, slice) and span.step in (None, 1) for span in box)):
            raise TypeError(f"A stored array is read with one plain slice for each axis, not with {box!r}.")
        return unmasked(self.source[explicit_box(box, self.shape)])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[whole_box(self.shape)], dtype)

    def __array_function__(self, *_: Any) -> Any:
        return NotImplemented

    def __repr__(self) -> str:
        return f"StoredArray(shape={self.shape}, dtype={self.dtype}, chunksize={self.chunksize})"


def is_lazy(data: object) -> bool:
    """Whether this is a Dask array or a `StoredArray`: one that has `chunks`, and whose values are not in memory."""
    return isinstance(data, StoredArray) or is_dask(data)


def is_dask(data: object) -> bool:
    return _is_instance(data, "dask.array", "Array")


def is_labelled(data: object) -> bool:
    return _is_instance(data, "xarray", "DataArray") or _is_instance(data, "xarray", "Dataset")


def is_pandas(data: object) -> bool:
    return _is_instance(data, "pandas", "DataFrame") or _is_instance(data, "pandas", "Series")


def is_masked(data: object) -> bool:
    return _is_instance(data, "numpy.ma", "MaskedArray")


def _is_instance(data: object, module: str, name: str) -> bool:
    """Like `isinstance`, without importing a library that the caller has not."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def unmasked(data: Any) -> Array:
    """A plain NumPy array, in which masked values are NaN. `np.asarray` would expose what lies under the mask."""
    if is_masked(data):
        return np.where(data.mask, np.nan, data.data)
    return np.asarray(data)


def one_array(name: str, labelled: Any) -> Any:
    """A DataArray or Dataset as one DataArray. A Dataset's variables are stacked along the dimension "variable"."""
    if not _is_instance(labelled, "xarray", "Dataset"):
        return labelled
    variables = list(labelled.data_vars.values())
    if len({frozenset(variable.dims) for variable in variables}) != 1:
        raise InputError(f"The variables of {name} ({listed(labelled.data_vars)}) differ in dimensions. Pick one.")
    return labelled.to_dataarray("variable") if len(variables) > 1 else variables[0]


def as_text(values: Array) -> Array:
    """Fixed-width text. NumPy will not convert its own variable-width text, as Zarr returns it, directly."""
    return (values.astype(object) if values.dtype.kind == "T" else values).astype(str)


def as_list(given: Any) -> list[Any]:
    """An argument that may be one item, several or None, as a list."""
    if given is None:
        return []
    if isinstance(given, list | tuple):
        return list(given)
    return [given]


def rounded_up(count: int, step: int) -> int:
    """The least multiple of `step` that is at least `count`."""
    return count + -count % step


def whole_box(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def explicit_box(box: Box, shape: Sequence[int]) -> Box:
    """The same box, with each start and stop a number within the shape."""
    return tuple(slice(*span.indices(size)[:2]) for span, size in zip(box, shape, strict=True))


def length(span: slice) -> int:
    return int(span.stop - span.start)


def parts_of(total: int, longest: float) -> int:
    """How many parts of at most `longest` it takes to cover `total`."""
    return max(1, -(-total // max(1, int(longest))))


def even_slice(total: int, parts: int, part: int) -> slice:
    """One of `parts` consecutive slices of nearly equal length that cover `range(total)`."""
    return slice(total * part // parts, total * (part + 1) // parts)


def slices_up_to(span: slice, longest: float) -> list[slice]:
    """The fewest nearly equal slices, none longer than `longest`, that cover `span`."""
    parts = parts_of(length(span), longest)
    edges = [span.start + length(span) * part // parts for part in range(parts + 1)]
    return [slice(edges[part], edges[part + 1]) for part in range(parts)]


def anchored_slices(total: int, step: int) -> list[slice]:
    """Slices of one length from zero on, the last of which may be shorter. A larger total changes only the last."""
    return [slice(start, min(start + step, total)) for start in range(0, max(total, 1), step)]


def power_of_two_below(value: float) -> int:
    """The greatest power of two up to `value`, and at least 1. A size rounded so seldom changes as the input grows."""
    return 1 << max(0, int(value).bit_length() - 1)


def narrowest_integers(values: Array) -> Array:
    """In the smallest signed type that holds them."""
    return values.astype(
        np.min_scalar_type(min(int(values.min(initial=0)), -1 - int(values.max(initial=0)))), copy=False
    )
