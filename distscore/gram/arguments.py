"""Turns the arrays that users pass into `Samples`. Axes and labels are resolved here, once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Literal, TypeAlias

import numpy as np

from distscore.core.arrays import Array, Source, as_list, is_labelled, is_pandas, one_array
from distscore.core.checks import numbers, require_not_empty
from distscore.core.dimensions import Dims, are_unnamed, find_axes, unnamed_dims
from distscore.core.errors import InputError, listed, require_choice
from distscore.core.types import AnyArray
from distscore.gram.samples import Samples
from distscore.labels.matching import reordered_like, reordering

NanPolicy: TypeAlias = Literal["raise", "omit"]

USUAL_SET_DIMS = ("forecaster", "model")
_USUAL_SAMPLE_DIMS = (("sample",), ("chain", "draw"), ("draw",), ("member",))
_USUAL_FEATURE_DIMS = ("feature", "variable")


@dataclass(frozen=True)
class Side:
    """One side of a comparison, such as x or y: its layout, its data and its labels."""

    samples: Samples
    inputs: Mapping[str, Source]
    dims: tuple[str, ...]
    array: Any = field(repr=False)  # a DataArray if the argument had labels, and otherwise None
    is_xarray: bool

    def __str__(self) -> str:
        """Such as "x: 1,000 rows (time) of 3 features (band)"."""
        samples = self.samples
        parts = []
        if samples.set_axes:
            parts.append(self._describe_axes("set", samples.set_axes))
        parts.append(self._describe_axes("row", samples.row_axes))
        parts.append(self._describe_axes("feature", samples.feature_axes))
        return f"{samples.name}: {' of '.join(parts)}"

    def labels(self, axis: int) -> Array | None:
        """The labels along an axis, if it has any."""
        dim = self.dims[axis]
        if self.array is None or dim not in self.array.indexes:
            return None
        labels: Array = self.array[dim].values
        return labels

    def dim_names(self, axes: tuple[int, ...]) -> tuple[str, ...]:
        """The names of some axes."""
        return tuple(self.dims[axis] for axis in axes)

    @property
    def set_sizes(self) -> dict[str, int]:
        """The size of each dimension that tells sets apart."""
        return {self.dims[axis]: self.samples.shape[axis] for axis in self.samples.set_axes}

    @property
    def set_coords(self) -> dict[str, Any]:
        """The coordinates that lie along those dimensions only."""
        if self.array is None:
            return {}
        set_dims = set(self.set_sizes)
        return {
            name: labels.variable
            for name, labels in self.array.coords.items()
            if labels.dims and set(labels.dims) <= set_dims
        }

    def _describe_axes(self, noun: str, axes: tuple[int, ...]) -> str:
        count = prod(self.samples.shape[axis] for axis in axes)
        text = f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
        dims = self.dim_names(axes)
        if are_unnamed(dims):
            return text
        return f"{text} ({listed(dims)})"


def make_side(
    name: str,
    data: AnyArray,
    *,
    weights: "AnyArray | None" = None,
    sample_dim: Dims = None,
    set_dim: Dims = None,
    set_argument: str = "forecaster_dim",
    nan_policy: NanPolicy = "raise",
) -> Side:
    """Decide which axes of an argument hold its sets, its rows and its features.

    `set_dim` tells sets apart, such as several forecasters' reports. If it is `USUAL_SET_DIMS`, all may be absent.
    Messages call it `set_argument`.
    """
    require_choice("nan_policy", nan_policy, ("raise", "omit"))
    array = _as_data_array(name, data)
    if array is not None:
        values = numbers(name, array.data)
        dims = tuple(map(str, array.dims))
    else:
        values = numbers(name, data)
        dims = unnamed_dims(values.ndim)

    if set_dim is USUAL_SET_DIMS:
        set_dim = [dim for dim in dims if dim in USUAL_SET_DIMS] or None
    set_axes = _find_present_axes(set_argument, set_dim, name, dims)
    other_axes = tuple(axis for axis in range(len(dims)) if axis not in set_axes)
    if sample_dim is None:
        row_axes = _find_usual_row_axes(dims, other_axes)
    else:
        row_axes = _find_present_axes("sample_dim", sample_dim, name, dims)
    shared = set(row_axes) & set(set_axes)
    if shared:
        raise InputError(f"The dimension {dims[shared.pop()]!r} of {name} cannot hold both samples and forecasters.")
    feature_axes = tuple(axis for axis in other_axes if axis not in row_axes)
    require_not_empty(name, values.shape)

    samples = Samples(name, values.shape, set_axes, row_axes, feature_axes, omit_nan=nan_policy == "omit")
    unweighted = Side(samples, {name: values}, dims, array, is_labelled(data))
    if weights is None:
        return unweighted
    return _add_weights(unweighted, weights)


def make_sides(sample_dim: Dims, nan_policy: NanPolicy, **weighted: tuple[AnyArray, "AnyArray | None"]) -> list[Side]:
    """A side for each pair of data and weights, under the name of its argument. One `sample_dim` serves all."""
    sides = [
        make_side(name, data, weights=weights, sample_dim=sample_dim, nan_policy=nan_policy)
        for name, (data, weights) in weighted.items()
    ]
    require_sample_dims(sample_dim, *sides)
    return sides


def require_sample_dims(sample_dim: Dims, *sides: Side) -> None:
    """Each name must be a dimension of some side. A misspelt one would otherwise turn rows into features."""
    dims = dict.fromkeys(dim for side in sides for dim in side.dims)
    for wanted in as_list(sample_dim):
        if isinstance(wanted, str):
            require_choice("dimension for sample_dim:", wanted, dims)


def align_features(first: Side, second: Side) -> Side:
    """The second side, with its features in the order of the first's."""
    first_axes = first.samples.feature_axes
    second_axes = _pair_feature_axes(first, second)
    orders = [
        _order_of_labels(first, first_axis, second, second_axis)
        for first_axis, second_axis in zip(first_axes, second_axes, strict=False)
    ]
    first_sizes = [first.samples.shape[axis] for axis in first_axes]
    second_sizes = [second.samples.shape[axis] for axis in second_axes]
    if [size for size in first_sizes if size > 1] != [size for size in second_sizes if size > 1]:
        raise InputError(f"The features do not match: {_describe_row(first)}, and {_describe_row(second)}.")
    samples = replace(second.samples, feature_axes=second_axes, feature_order=_flatten_orders(orders, second_sizes))
    return replace(second, samples=samples)


def align_with_rows(
    owner: Side, name: str, data: AnyArray, to_array: Callable[[str, Any], Any]
) -> tuple[Any, tuple[int, ...]]:
    """Line up data that has a value for each row, such as weights, with the rows of a side.

    Returns the array that `to_array(name, values)` makes, and for each of its axes the side's axis that it follows.
    """
    samples = owner.samples
    leading_axes = tuple(sorted(samples.set_axes + samples.row_axes))
    array = _as_data_array(name, data)
    if array is not None and not are_unnamed(owner.dims) and not are_unnamed(array.dims):
        if is_pandas(data) and len(samples.row_axes) == array.ndim == 1:
            array = array.rename(sample=owner.dims[samples.row_axes[0]])
        row_dims = owner.dim_names(leading_axes)
        other_dims = [repr(dim) for dim in array.dims if dim not in row_dims]
        if other_dims:
            raise InputError(f"The {name} lie along {listed(other_dims)}, but the rows lie along {listed(row_dims)}.")
        axes = tuple(owner.dims.index(dim) for dim in array.dims)
        coords = {dim: owner.array[dim] for dim in array.dims if dim in owner.array.indexes}
        values = to_array(name, reordered_like(array, coords, (name, samples.name)).data)
    else:
        values = to_array(name, data if array is None else array.data)
        axes = leading_axes if values.ndim == len(leading_axes) else samples.row_axes
    expected = tuple(samples.shape[axis] for axis in axes)
    if values.shape != expected:
        raise InputError(f"The {name} have shape {values.shape}, but there must be one for each row: {expected}.")
    return values, axes


def _as_data_array(name: str, data: Any) -> Any:
    """xarray or pandas input as a DataArray, and None for any other."""
    if is_labelled(data):
        return one_array(name, data)
    if not is_pandas(data):
        return None
    import xarray as xr

    dtypes = data.dtypes.items() if data.ndim == 2 else [(data.name, data.dtype)]
    not_numbers = [repr(column) for column, dtype in dtypes if dtype.kind not in "biuf"]
    if not_numbers:
        raise InputError(f"{name} has columns that do not hold numbers: {listed(not_numbers)}.")
    labels = [axis.to_flat_index().to_numpy() for axis in data.axes]
    dims = ("sample", "feature") if data.ndim == 2 else ("sample",)
    return xr.DataArray(data.to_numpy(float, na_value=np.nan), labels, dims)


def _find_present_axes(argument: str, wanted: Dims, name: str, dims: tuple[str, ...]) -> tuple[int, ...]:
    """The wanted axes, in the array's order. One list of names serves all sides, so some may be absent."""
    items = as_list(wanted)
    present = [item for item in items if not isinstance(item, str) or item in dims]
    return tuple(sorted(find_axes(argument, present or items, name, dims)))


def _find_usual_row_axes(dims: tuple[str, ...], candidates: tuple[int, ...]) -> tuple[int, ...]:
    """The axes with a usual name for samples, or else the first that has no usual name for features."""
    for usual in _USUAL_SAMPLE_DIMS:
        found = tuple(axis for axis in candidates if dims[axis] in usual)
        if len(found) == len(usual):
            return found
    for axis in candidates:
        if dims[axis] not in _USUAL_FEATURE_DIMS:
            return (axis,)
    return ()


def _pair_feature_axes(first: Side, second: Side) -> tuple[int, ...]:
    """The second side's feature axes in the order of the first's: by name where both have names."""
    first_dims = first.dim_names(first.samples.feature_axes)
    second_dims = second.dim_names(second.samples.feature_axes)
    if are_unnamed(first_dims) or are_unnamed(second_dims):
        return second.samples.feature_axes
    if set(first_dims) == set(second_dims):
        return tuple(second.dims.index(dim) for dim in first_dims)
    has_one_each = len(first_dims) == len(second_dims) == 1
    if has_one_each and first_dims[0] not in second.dims and second_dims[0] not in first.dims:
        return second.samples.feature_axes
    raise InputError(
        f"The features do not match: {_describe_row(first)}, and {_describe_row(second)}. If the samples or the "
        "forecasters lie along other dimensions than these, name them with sample_dim or forecaster_dim."
    )


def _order_of_labels(first: Side, first_axis: int, second: Side, second_axis: int) -> Array | None:
    """The index that puts an axis of the second side in the order of the first's, or None if none is needed."""
    like = first.labels(first_axis)
    labels = second.labels(second_axis)
    if like is None or labels is None:
        return None
    return reordering(labels, like, first.dims[first_axis], (second.samples.name, first.samples.name))


def _flatten_orders(orders: Sequence[Array | None], sizes: Sequence[int]) -> Array | None:
    """One index into the flattened features, from an index or None for each feature axis."""
    if all(order is None for order in orders):
        return None
    positions: Array = np.arange(prod(sizes)).reshape(sizes)
    for axis, order in enumerate(orders):
        if order is not None:
            positions = positions.take(order, axis)
    return positions.reshape(-1)


def _describe_row(owner: Side) -> str:
    samples = owner.samples
    if not samples.feature_axes:
        return f"a row of {samples.name} has one value"
    if are_unnamed(owner.dims):
        sizes = [str(samples.shape[axis]) for axis in samples.feature_axes]
    else:
        sizes = [f"{owner.dims[axis]}: {samples.shape[axis]}" for axis in samples.feature_axes]
    return f"a row of {samples.name} has shape ({listed(sizes)})"


def _add_weights(unweighted: Side, weights: AnyArray) -> Side:
    name = unweighted.samples.weights_name
    values, axes = align_with_rows(unweighted, name, weights, numbers)
    samples = replace(unweighted.samples, weight_axes=axes)
    return replace(unweighted, samples=samples, inputs={**unweighted.inputs, name: values})
