"""Finds the axes that users mean by arguments such as `sample_dim`, which take names or axis numbers."""

import re
from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np

from distscore.core.arrays import as_list
from distscore.core.errors import InputError, unknown

Dims: TypeAlias = Hashable | Sequence[Hashable] | None  # names, or numbers of axes


def find_axis(argument: str, wanted: object, owner: str, dims: Sequence[Hashable]) -> int:
    """The axis with the wanted name or number, counted from the front.

    Args:
        argument: What messages call `wanted`, such as "member_dim".
        wanted: A name, or an axis number, which may be negative.
        owner: What messages call the array, such as "the forecast".
        dims: The array's dimensions, or `unnamed_dims` if it has no labels.
    """
    if isinstance(wanted, int | np.integer):
        if not -len(dims) <= wanted < len(dims):
            raise InputError(f"{argument} is out of range: there is no axis {wanted} in {owner} ({len(dims)}-D).")
        return int(wanted) % len(dims)
    if isinstance(wanted, Hashable) and wanted in dims:
        return dims.index(wanted)
    if are_unnamed(dims):
        raise InputError(
            f"The dimensions of {owner} have no names, so {argument} must give an axis by its number, not {wanted!r}."
        )
    raise unknown(f"dimension of {owner} for {argument}:", wanted, dims)


def find_axes(argument: str, wanted: Dims, owner: str, dims: Sequence[Hashable]) -> tuple[int, ...]:
    """Like `find_axis`, for one dimension, several or None. The axes are in the order given, without repeats."""
    return tuple(dict.fromkeys(find_axis(argument, item, owner, dims) for item in as_list(wanted)))


def unnamed_dims(count: int) -> tuple[str, ...]:
    """The names that xarray gives to dimensions that have none."""
    return tuple(f"dim_{axis}" for axis in range(count))


def are_unnamed(dims: Sequence[Hashable]) -> bool:
    """Whether all the names are placeholders, as xarray and h5netcdf give them."""
    return all(re.fullmatch(r"(phony_)?dim_\d+", str(dim)) for dim in dims)


def broadcasts_to(shape: Sequence[int], target: Sequence[int]) -> bool:
    """Whether NumPy can broadcast an array of this shape, such as weights, to the target without enlarging that."""
    if shape == target:  # the usual case, answered at once for the sake of small calls
        return True
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)
