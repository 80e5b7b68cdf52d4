"""Matches one coordinate's labels with another's."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError, listed

if TYPE_CHECKING:
    import xarray as xr

_ROUNDING = 4 * float(np.finfo(np.float32).eps)
_SHARE_OF_SPACING = 0.25
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def positions(wanted: Array, among: Array) -> Array:
    """Where each wanted label is among distinct others, or -1. Real numbers match within float32 rounding."""
    import pandas as pd

    kinds = {wanted.dtype.kind, among.dtype.kind}
    are_reals = "f" in kinds and kinds <= set("iuf")
    if not are_reals or not len(among):
        return np.asarray(pd.Index(among).get_indexer(pd.Index(wanted)))
    order = np.argsort(among)
    ascending = among[order].astype(float)
    spacing = np.diff(ascending).min(initial=np.inf)
    tolerance = min(_ROUNDING * np.abs(ascending).max(), _SHARE_OF_SPACING * spacing)
    found = pd.Index(ascending).get_indexer(pd.Index(wanted.astype(float)), method="nearest", tolerance=tolerance)
    return np.where(found < 0, -1, order[found])


def plain(labels: Array) -> Array:
    """Whole numbers as integers, whether they were read as reals or as text. Text such as 01 or 1.10 stays text."""
    if labels.dtype.kind == "f":
        are_whole = (np.abs(labels) < 2**53).all() and not (labels % 1).any()
    else:
        are_whole = labels.dtype.kind in "OU" and all(WHOLE_NUMBER.fullmatch(str(label)) for label in labels)
    return labels.astype(np.int64) if are_whole else labels


def reordering(labels: Array, like: Array, dim: str, names: tuple[str, str]) -> Array | None:
    """The order that makes `labels` equal to `like`, or None if they are equal. Messages call the two `names`."""
    import pandas as pd

    if pd.Index(labels).equals(pd.Index(like)):
        return None
    for name, index in zip(names, map(pd.Index, (labels, like)), strict=True):
        if index.has_duplicates:
            repeated = listed(index[index.duplicated()], 5)
            raise InputError(f"{name} repeats labels of {dim!r} ({repeated}), so they cannot be matched.")
    order = positions(like, labels)
    lacks = {names[0]: like[order < 0], names[1]: labels[positions(labels, like) < 0]}
    problems = [f"{name} lacks {listed(lacked, 5)}" for name, lacked in lacks.items() if len(lacked)]
    if problems:
        raise InputError(f"The labels of {dim!r} differ: {', and '.join(problems)}.")
    return None if np.array_equal(order, np.arange(len(order))) else order


def reordered_like(array: "xr.DataArray", coords: Mapping[Any, Any], names: tuple[str, str]) -> "xr.DataArray":
    """The array, with its labels in the order of `coords` along each dimension that both label."""
    for dim in array.dims:
        if dim in array.indexes and dim in coords:
            order = reordering(array[dim].values, coords[dim].values, str(dim), names)
            if order is not None:
                array = array.isel({dim: order})
    return array
