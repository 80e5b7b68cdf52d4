"""Turns the arrays that users pass into `Samples`. Axes and labels are settled here, once."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Literal, TypeAlias

import numpy as np

from distscore.core.arrays import Array, Data, Source, as_list, is_labelled, is_pandas, one_array
from distscore.core.checks import numbers
from distscore.core.errors import InputError, listed, require_choice, unknown
from distscore.gram.samples import Samples
from distscore.labels.matching import reordering

Dims: TypeAlias = Hashable | Sequence[Hashable] | None  # names, or numbers of axes
NanPolicy: TypeAlias = Literal["raise", "omit"]

USUAL_SET_DIMS = ("forecaster", "model")
_USUAL_SAMPLE_DIMS = (("sample",), ("chain", "draw"), ("draw",), ("member",))
_USUAL_FEATURE_DIMS = ("feature", "variable")


@dataclass(frozen=True)
class Side:
    """One argument: its layout, its data and its labels."""

    samples: Samples
    inputs: Mapping[str, Source]
    dims: tuple[str, ...]
    array: Any = field(repr=False)  # the DataArray, where the argument was labelled
    is_xarray: bool

    def __str__(self) -> str:
        samples = self.samples
        counts = {"set": samples.set_axes, "row": samples.row_axes, "feature": samples.feature_axes}
        parts = []
        for noun, axes in counts.items():
            count, dims = prod(samples.shape[axis] for axis in axes), self.named(axes)
            if axes or noun != "set":
                parts.append(
                    f"{count:,} {noun}{'s' * (count != 1)}{'' if _are_unnamed(dims) else f' ({listed(dims)})'}"
                )
        return f"{samples.name}: {' of '.join(parts)}"

    def labels(self, axis: int) -> Array | None:
        has_labels = self.array is not None and self.dims[axis] in self.array.indexes
        return self.array[self.dims[axis]].values if has_labels else None

    def named(self, axes: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(self.dims[axis] for axis in axes)

    @property
    def set_sizes(self) -> dict[str, int]:
        return {self.dims[axis]: self.samples.shape[axis] for axis in self.samples.set_axes}

    @property
    def set_coords(self) -> dict[str, Any]:
        coords = {} if self.array is None else self.array.coords
        sets = set(self.set_sizes)
        return {name: labels.variable for name, labels in coords.items() if labels.dims and set(labels.dims) <= sets}


def side(
    name: str,
    data: Data,
    *,
    weights: Data = None,
    sample_dim: Dims = None,
    set_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
) -> Side:
    """`set_dim` tells sets apart, such as several forecasters' reports. `USUAL_SET_DIMS` may all be absent."""
    require_choice("nan_policy", nan_policy, ("raise", "omit"))
    array = _as_labelled(name, data)
    values = numbers(name, data if array is None else array.data)
    dims = tuple(f"dim_{axis}" for axis in range(values.ndim)) if array is None else tuple(map(str, array.dims))
    if set_dim is USUAL_SET_DIMS:
        set_dim = [dim for dim in dims if dim in USUAL_SET_DIMS] or None
    set_axes = () if set_dim is None else _axes(name, dims, set_dim, is_named=array is not None)
    others = tuple(axis for axis in range(len(dims)) if axis not in set_axes)
    row_axes = (
        _usual_row_axes(dims, others)
        if sample_dim is None
        else _axes(name, dims, sample_dim, is_named=array is not None)
    )
    if shared := set(row_axes) & set(set_axes):
        raise InputError(f"The dimension {dims[shared.pop()]!r} of {name} cannot hold both samples and forecasters.")
    feature_axes = tuple(axis for axis in others if axis not in row_axes)
    if 0 in values.shape:
        raise InputError(f"{name} is empty: its shape is {values.shape}.")
    samples = Samples(name, values.shape, set_axes, row_axes, feature_axes, omit_nan=nan_policy == "omit")
    result = Side(samples, {name: values}, dims, array, is_labelled(data))
    return result if weights is None else _weighted(result, weights)


def matched(first: Side, second: Side) -> Side:
    """The second side, with its features in the order of the first's."""
    axes = _paired_feature_axes(first, second)
    orders = [
        _feature_order(first, mine, second, theirs)
        for mine, theirs in zip(first.samples.feature_axes, axes, strict=False)
    ]
    sizes = [
        [one.samples.shape[axis] for axis in at] for one, at in ((first, first.samples.feature_axes), (second, axes))
    ]
    if [size for size in sizes[0] if size > 1] != [size for size in sizes[1] if size > 1]:
        raise InputError(f"The features do not match: {_features(first)}, and {_features(second)}.")
    order = None
    if any(one is not None for one in orders):
        order = np.arange(prod(sizes[1])).reshape(sizes[1])
        for axis, one in enumerate(orders):
            order = order if one is None else order.take(one, axis)
        order = order.reshape(-1)
    return replace(second, samples=replace(second.samples, feature_axes=axes, feature_order=order))


def _as_labelled(name: str, data: Data) -> Any:
    if not is_pandas(data):
        return one_array(name, data) if is_labelled(data) else None
    import xarray as xr

    types = data.dtypes.items() if data.ndim == 2 else [(data.name, data.dtype)]
    if text := [repr(column) for column, dtype in types if dtype.kind not in "biuf"]:
        raise InputError(f"{name} has columns that do not hold numbers: {listed(text)}.")
    labels = [axis.to_flat_index().to_numpy() for axis in data.axes]
    return xr.DataArray(data.to_numpy(float, na_value=np.nan), labels, ("sample", "feature")[: data.ndim])


def _axes(name: str, dims: tuple[str, ...], wanted: Dims, *, is_named: bool) -> tuple[int, ...]:
    """Of several names, each side takes those that it has."""
    items = as_list(wanted)
    if all(isinstance(item, int | np.integer) for item in items):
        if not all(-len(dims) <= item < len(dims) for item in items):
            raise InputError(f"{name} has {len(dims)} dimensions, so it has no axis {listed(items)}.")
        return tuple(sorted({int(item) % len(dims) for item in items}))
    if axes := tuple(axis for axis, dim in enumerate(dims) if dim in items):
        return axes
    if not is_named or _are_unnamed(dims):
        raise InputError(f"The dimensions of {name} have no names, so give an axis number in place of {wanted!r}.")
    raise unknown(f"dimension of {name}:", items[0], dims)


def _usual_row_axes(dims: tuple[str, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    for usual in _USUAL_SAMPLE_DIMS:
        if len(found := tuple(axis for axis in axes if dims[axis] in usual)) == len(usual):
            return found
    return tuple(axis for axis in axes if dims[axis] not in _USUAL_FEATURE_DIMS)[:1]


def _are_unnamed(dims: tuple[str, ...]) -> bool:
    return all(re.fullmatch(r"(phony_)?dim_\d+", dim) for dim in dims)


def _paired_feature_axes(first: Side, second: Side) -> tuple[int, ...]:
    mine, theirs = first.named(first.samples.feature_axes), second.named(second.samples.feature_axes)
    if _are_unnamed(mine) or _are_unnamed(theirs):
        return second.samples.feature_axes
    if set(mine) == set(theirs):
        return tuple(second.dims.index(dim) for dim in mine)
    if len(mine) == len(theirs) == 1 and mine[0] not in second.dims and theirs[0] not in first.dims:
        return second.samples.feature_axes
    raise InputError(
        f"The features do not match: {_features(first)}, and {_features(second)}. If the samples or the forecasters "
        "lie along other dimensions than these, name them with sample_dim or forecaster_dim."
    )


def _feature_order(first: Side, mine: int, second: Side, theirs: int) -> Array | None:
    like, labels = first.labels(mine), second.labels(theirs)
    if like is None or labels is None:
        return None
    return reordering(labels, like, first.dims[mine], (second.samples.name, first.samples.name))


def _features(one: Side) -> str:
    samples, is_unnamed = one.samples, _are_unnamed(one.dims)
    sizes = [f"{'' if is_unnamed else f'{one.dims[axis]}: '}{samples.shape[axis]}" for axis in samples.feature_axes]
    return f"a row of {samples.name} has {f'shape ({listed(sizes)})' if sizes else 'one value'}"


def _weighted(one: Side, weights: Data) -> Side:
    name = one.samples.weights_name
    values, axes = along_rows(one, name, weights, numbers)
    return replace(one, samples=replace(one.samples, weight_axes=axes), inputs={**one.inputs, name: values})


def along_rows(one: Side, name: str, data: Data, read: Callable[[str, Data], Any]) -> tuple[Any, tuple[int, ...]]:
    """A value for each row, as the array that `read` makes, and the side's axes that its axes follow."""
    samples = one.samples
    leading = tuple(sorted(samples.set_axes + samples.row_axes))
    array = _as_labelled(name, data)
    if array is not None and not _are_unnamed(one.dims) and not _are_unnamed(array.dims):
        if is_pandas(data) and len(samples.row_axes) == array.ndim == 1:
            array = array.rename(sample=one.dims[samples.row_axes[0]])
        if stray := [repr(dim) for dim in array.dims if dim not in one.named(leading)]:
            raise InputError(
                f"The {name} lie along {listed(stray)}, but the rows lie along {listed(one.named(leading))}."
            )
        axes = tuple(one.dims.index(dim) for dim in array.dims)
        for dim, axis in zip(array.dims, axes, strict=True):
            if (like := one.labels(axis)) is not None and dim in array.indexes:
                order = reordering(array[dim].values, like, dim, (name, samples.name))
                array = array if order is None else array.isel({dim: order})
        values = read(name, array.data)
    else:
        values = read(name, data if array is None else array.data)
        axes = leading if values.ndim == len(leading) else samples.row_axes
    if values.shape != (expected := tuple(samples.shape[axis] for axis in axes)):
        raise InputError(f"The {name} have shape {values.shape}, but there must be one for each row: {expected}.")
    return values, axes
