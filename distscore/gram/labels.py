"""Splits a side into named groups: along a dimension, or by a label on each row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distscore.core.arrays import Array, Data, is_lazy, is_pandas
from distscore.core.errors import InputError
from distscore.gram.arguments import Side, along_rows
from distscore.gram.groups import MOST_GROUPS, Grouping, Labels, Sets


@dataclass(frozen=True)
class Split:
    side: Side
    grouping: Grouping
    names: Array


def by_dimension(one: Side) -> Split:
    """Of a side with one set dimension."""
    labels = one.labels(one.samples.set_axes[0])
    return Split(one, Sets(one.samples), _few(np.arange(one.samples.sets) if labels is None else labels))


def by_labels(one: Side, labels: Data, names: Array | None = None) -> Split:
    """Where `names` are given, the labels are positions among them."""
    name = f"{one.samples.name} labels"
    if is_pandas(labels) and labels.ndim == 1:  # as a Series, it would be refused for holding text
        import xarray as xr

        rows = one.named(one.samples.row_axes)[:1] if one.array is not None else ("sample",)
        labels = xr.DataArray(labels.to_numpy(), [labels.index.to_flat_index().to_numpy()], rows)
    values, axes = along_rows(one, name, labels, lambda _, data: data if is_lazy(data) else np.asarray(data))
    if names is not None:
        distinct = np.arange(len(_few(names)))
    elif is_lazy(values):
        by_block = [_few(_distinct(name, np.asarray(block))) for block in values.blocks.ravel()]
        names = distinct = _few(_distinct(name, np.concatenate(by_block)))
    else:
        names = _few(_distinct(name, values))
        values, distinct = names.searchsorted(values), np.arange(len(names))
    return Split(replace(one, inputs={**one.inputs, name: values}), Labels(one.samples, axes, distinct), names)


def _distinct(name: str, values: Array) -> Array:
    try:
        distinct: Any = np.unique(values)
    except TypeError:
        distinct = None
    if distinct is None or (distinct != distinct).any():
        raise InputError(f"Some of the {name} are missing, or they mix text and numbers. Give every row a label.")
    return np.asarray(distinct)


def _few(names: Array) -> Array:
    if len(names) > MOST_GROUPS:
        raise InputError(f"There are at least {len(names):,} groups, and the limit is {MOST_GROUPS:,}. Join some.")
    return np.array(names.tolist()) if names.dtype.kind == "T" else names
