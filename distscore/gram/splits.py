"""Splits a side into named groups: along a dimension, or by a label on each row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distscore.core.arrays import Array, is_lazy, is_pandas
from distscore.core.blocks import Grid
from distscore.core.errors import InputError
from distscore.core.types import AnyArray
from distscore.gram.arguments import Side, align_with_rows
from distscore.gram.groups import MOST_GROUPS, GroupByLabel, GroupBySet, Grouping


@dataclass(frozen=True)
class Split:
    """A side, the rule that groups its rows, and the name of each group."""

    side: Side
    grouping: Grouping
    names: Array


def split_by_dimension(side: Side) -> Split:
    """Make a group of each set. The side must have one set dimension."""
    names = side.labels(side.samples.set_axes[0])
    if names is None:
        names = np.arange(side.samples.sets)
    _require_few_groups(names)
    return Split(side, GroupBySet(side.samples), _fix_text_width(names))


def split_by_labels(side: Side, labels: AnyArray, names: Array | None = None) -> Split:
    """Make a group of the rows with each label. Where `names` are given, the labels are positions among them."""
    input_name = f"{side.samples.name} labels"
    values, axes = align_with_rows(side, input_name, _series_as_data_array(side, labels), _as_array)
    if names is not None:
        _require_few_groups(names)
        distinct = np.arange(len(names))
    elif is_lazy(values):
        by_block = [_find_distinct(input_name, np.asarray(values[box])) for box in Grid(values.chunks)]
        names = _find_distinct(input_name, np.concatenate(by_block))
        distinct = names
    else:
        names = _find_distinct(input_name, values)
        values = names.searchsorted(values)
        distinct = np.arange(len(names))
    with_labels = replace(side, inputs={**side.inputs, input_name: values})
    return Split(with_labels, GroupByLabel(side.samples, input_name, axes, distinct), names)


def _series_as_data_array(side: Side, labels: Any) -> Any:
    """Convert a pandas Series, which would otherwise be refused for holding text. Anything else is unchanged."""
    if not (is_pandas(labels) and labels.ndim == 1):
        return labels
    import xarray as xr

    dims = ("sample",) if side.array is None else side.dim_names(side.samples.row_axes)[:1]
    return xr.DataArray(labels.to_numpy(), [labels.index.to_flat_index().to_numpy()], dims)


def _as_array(name: str, labels: Any) -> Any:
    return labels if is_lazy(labels) else np.asarray(labels)


def _find_distinct(name: str, labels: Array) -> Array:
    """The labels that occur, in order."""
    problem = f"Some of the {name} are missing, or they mix text and numbers. Give every row a label."
    try:
        distinct: Array = np.unique(labels)
    except TypeError:
        raise InputError(problem) from None
    if (distinct != distinct).any():  # NaN or NaT
        raise InputError(problem)
    _require_few_groups(distinct)
    return _fix_text_width(distinct)


def _require_few_groups(names: Array) -> None:
    if len(names) > MOST_GROUPS:
        raise InputError(f"There are at least {len(names):,} groups, and the limit is {MOST_GROUPS:,}. Join some.")


def _fix_text_width(names: Array) -> Array:
    """Variable-width text, as Zarr returns it, becomes fixed-width. Anything else is unchanged."""
    return np.array(names.tolist()) if names.dtype.kind == "T" else names
