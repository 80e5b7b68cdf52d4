"""Lays observations, weights and other forecasts on the axes of a forecast, by their labels."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import xarray as xr

from distscore.core.arrays import Array
from distscore.core.errors import InputError, listed
from distscore.labels import times
from distscore.labels.matching import positions
from distscore.labels.roles import ArrayRoles, times_along, units_of
from distscore.labels.views import Lookup, View

Part: TypeAlias = Literal["forecast", "observation", "weights"]

GRID_ROLES = ("latitude", "longitude")

_LEVELS = ("level", "lev", "plev", "pressure", "pressure_level", "isobaricInhPa", "depth")
_SAME_UNITS = {
    "K": ("kelvin", "degk", "degreesk", "degreek"),
    "degC": ("c", "°c", "celsius", "degreec", "degreesc", "degreecelsius", "degreescelsius", "degc"),
    "m": ("meter", "meters", "metre", "metres"),
    "%": ("percent",),
    "hPa": ("mb", "mbar", "millibar", "millibars"),
    "mmd-1": ("mmday-1",),
}


def space_of(forecast: ArrayRoles, besides: Collection[str] = ()) -> ArrayRoles:
    """The space of a forecast's cases: its labels, without its values, its members and the dimensions `besides`."""
    array = forecast.array
    dropped = {*forecast.members, *besides}
    sizes = {dim: size for dim, size in array.sizes.items() if dim not in dropped}
    # As `isel(drop=True)` would select them, without touching the values.
    coords = array.coords.to_dataset().isel(dict.fromkeys(dropped, 0), drop=True, missing_dims="ignore").coords
    hollow = _hollow_array(sizes, coords, array.attrs).rename(array.name)
    roles = {role: name for role, name in forecast.roles.items() if name in hollow.coords}
    return ArrayRoles(forecast.title, hollow, (), roles)


def _hollow_array(sizes: Mapping[Any, int], coords: Any, attrs: Mapping[Any, Any]) -> xr.DataArray:
    """An array that has labels and a shape, and whose values take no memory."""
    return xr.DataArray(np.broadcast_to(np.float32(0), tuple(sizes.values())), coords, list(sizes), attrs=attrs)


def widened(space: ArrayRoles, other: ArrayRoles) -> ArrayRoles:
    """The space with the other forecast's start times, leads and stations added. A grid is never widened."""
    array = space.array
    for dim in map(str, other.array.dims):
        own = _counterpart(space, other, dim)
        role = other.role_of(dim)
        if own not in array.indexes or dim not in other.array.indexes or role in GRID_ROLES:
            continue
        new = other.array[dim].values[_positions(other, dim, space, own) < 0]
        is_grid = new.dtype.kind == "f" and role is None
        if is_grid or not len(new):
            continue
        have_same_units = units_of(other.array[dim]) == units_of(array[own])
        if not have_same_units or _holds_times(new) != _holds_times(array[own].values):
            raise InputError(f"{space.title} and {other.title} store {own!r} in different ways. Use the same units.")
        labels = np.unique(np.concatenate([array[own].values, new]))
        coords = {name: one for name, one in array.coords.items() if own not in one.dims}
        coords[own] = xr.DataArray(labels, dims=own, attrs=array[own].attrs)
        array = _hollow_array({**array.sizes, own: len(labels)}, coords, array.attrs)
    return replace(space, array=array, roles={role: name for role, name in space.roles.items() if name in array.coords})


def _holds_times(labels: Array) -> bool:
    return labels.dtype.kind in "Mm"


def view_on(space: ArrayRoles, other: ArrayRoles, name: str, own: Mapping[str, Lookup] | None, part: Part) -> View:
    """How `other`, which is the plan's input `name`, lies on the space.

    `own` has the lookups of the dimensions that the space lacks, such as members.
    """
    if part == "forecast":
        _require_same_scalars(space, other, [name for role, name in other.roles.items() if role in ("init", "lead")])
    _require_same_scalars(space, other, _LEVELS)
    lookups = []
    for dim in map(str, other.array.dims):
        if own and dim in own:
            lookups.append(own[dim])
        elif _goes_by_valid_time(space, other, dim, part):
            lookups.append(_by_valid_time(space, other))
        else:
            lookups.append(_by_label(space, other, dim))
    return View(name, tuple(lookups), other.array.chunks)


def require_covered(space: ArrayRoles, other: ArrayRoles, view: View, *, partly: bool) -> None:
    """Raise unless `other` has every point of the space's grid, and at least some of its valid times.

    Along any other dimension it must have all the space's labels or, if `partly`, at least one.
    """
    for dim, lookup in zip(map(str, other.array.dims), view.lookups, strict=True):
        dims = [str(space.array.dims[axis]) for axis in lookup.axes if axis < space.array.ndim]
        if lookup.positions is None or (lookup.positions >= 0).all():
            continue
        is_time = dim in (other.valid_dims or ())
        if is_time and (lookup.positions < 0).all():
            raise InputError(
                f"There is no overlap in time: {space.title} is valid from {space.valid}, and {other.title} covers "
                f"{other.valid}. If the times were mistaken, name them with --init, --lead and --time."
            )
        is_grid = other.role_of(dim) in GRID_ROLES or (other.array[dim].dtype.kind == "f" and not is_time)
        is_derived = is_time and space.role_of(dims[0] if dims else "") != "time"
        if is_grid or (lookup.positions < 0).all() or not (partly or is_derived):
            lacked = space.array[dims[0] if dims else dim].values[lookup.positions < 0]
            remedy = (
                "Regrid one of them, or select the part that they share." if is_grid else "Select those they share."
            )
            raise InputError(
                f"The labels of {dim!r} differ: {other.title} lacks {listed(lacked, 5)} of {space.title}'s, and has "
                f"{listed(other.array[dim].values, 5)}. {remedy}"
            )


def require_same_units(first: ArrayRoles, second: ArrayRoles) -> None:
    units = [units_of(one.array) for one in (first, second)]
    if all(units) and _plain_units(units[0]) != _plain_units(units[1]):
        raise InputError(
            f"The units differ: {first.title} is in {units[0]!r}, and {second.title} in {units[1]!r}. Convert one. "
            "If they are the same, give both one `units` attribute, or the key `units` in a job."
        )


def _plain_units(units: str) -> str:
    """One spelling of the units, so that m/s, m s-1 and m s**-1 are the same."""
    plain = re.sub(r"[*^]", "", units)
    plain = re.sub(r"/\s*([A-Za-z]+)(\d?)", lambda divisor: f"{divisor[1]}-{divisor[2] or 1}", plain)
    plain = re.sub(r"[\s_.]", "", plain)
    for usual, spellings in _SAME_UNITS.items():
        if plain.lower() in spellings:
            return usual
    return plain


def _counterpart(space: ArrayRoles, other: ArrayRoles, dim: str) -> str:
    """The space's name for a dimension of `other`: the same name, or else the one with the same role."""
    role = other.role_of(dim)
    if role is None or dim in space.array.dims:
        return dim
    return space.roles.get(role, dim)


def _goes_by_valid_time(space: ArrayRoles, other: ArrayRoles, dim: str, part: Part) -> bool:
    """Whether a dimension of `other` is matched with the space's valid times, and not label by label.

    That holds for observations, and for a forecast without leads, such as a free run. It does not hold for weights
    that lie along the start times.
    """
    if space.valid_dims is None or not other.is_by_valid_time or other.valid_dims != (dim,):
        return False
    has_lead = "lead" in space.roles or "lead" in other.roles
    if dim in space.array.indexes and (part == "weights" or not (has_lead or space.role_of(dim) == "init")):
        return False
    return part == "observation" or "lead" not in other.roles


def _by_valid_time(space: ArrayRoles, other: ArrayRoles) -> Lookup:
    found, _ = times.matched(space.valid, other.valid, other.title)
    return Lookup(_axes(space, space.valid_dims or ()), found.astype(np.int32))


def _by_label(space: ArrayRoles, other: ArrayRoles, dim: str) -> Lookup:
    own = _counterpart(space, other, dim)
    size = other.array.sizes[dim]
    has_labels = dim in other.array.indexes and own in space.array.coords and space.array[own].dims in ((), (own,))
    if has_labels:
        if own in space.array.indexes and _are_equal(space.array[own], other.array[dim]):
            return Lookup(_axes(space, [own]))
        found = _positions(space, own, other, dim)
        if other.role_of(dim) in GRID_ROLES and found.size > 2 and (found >= 0).all() and abs(np.diff(found)).min() > 1:
            raise InputError(
                f"The grids differ: {other.title} has a finer {dim!r} than {space.title}. Regrid it, or select the "
                "forecast's points."
            )
        return Lookup(_axes(space, space.array[own].dims), found)
    if own in space.array.dims:
        if space.array.sizes[own] != size:
            raise InputError(
                f"{dim!r} has length {space.array.sizes[own]} in {space.title} and {size} in {other.title}."
            )
        return Lookup(_axes(space, [own]))
    if size == 1:
        return Lookup((), np.array(0))
    raise InputError(
        f"{other.title} has the dimension {dim!r}, which {space.title} lacks: it has "
        f"{listed(map(repr, space.array.dims)) or 'none'}. Rename it, or select one of its labels."
    )


def _are_equal(first: xr.DataArray, second: xr.DataArray) -> bool:
    return bool(first.to_index().equals(second.to_index())) and units_of(first) == units_of(second)


def _axes(space: ArrayRoles, dims: Sequence[Any]) -> tuple[int, ...]:
    return tuple(space.array.dims.index(dim) for dim in dims)


def _positions(seeker: ArrayRoles, own: str, other: ArrayRoles, dim: str) -> Array:
    """Where each of the seeker's labels is among the other's, or -1."""
    wanted = seeker.array[own].variable
    among = other.array[dim].variable
    role = other.role_of(dim)
    if role in ("init", "time"):
        found, _ = times.matched(_times_of(wanted), _times_of(among), other.title)
        return found
    sought = np.atleast_1d(wanted.values)
    labels = np.atleast_1d(among.values)
    if role == "lead":
        sought = times.durations(sought, units_of(wanted))
        labels = times.durations(labels, units_of(among))
    distinct, first = np.unique(_wrapped(labels) if role == "longitude" else labels, return_index=True)
    if len(set(labels.tolist())) < len(labels):
        repeated = listed(np.unique(np.delete(labels, first)), 5)
        raise InputError(f"{other.title} repeats labels of {dim!r} ({repeated}), so they cannot be matched.")
    found = positions(_wrapped(sought) if role == "longitude" else sought, distinct)
    return np.where(found < 0, -1, first[found]).reshape(wanted.shape)


def _times_of(labels: xr.Variable) -> times.Times:
    return times_along(labels, [str(dim) for dim in labels.dims])


def _wrapped(longitudes: Array) -> Array:
    """Longitudes from 0 to 360, where a rounding error below zero stays near zero."""
    return np.asarray((longitudes.astype(float) + 1e-3) % 360 - 1e-3)


def _require_same_scalars(space: ArrayRoles, other: ArrayRoles, names: Sequence[str]) -> None:
    """Raise if `other` has one of these coordinates as a scalar, and the space has another label for it."""
    for name in names:
        own = _counterpart(space, other, name)
        if name in other.array.coords and own in space.array.coords and not other.array[name].ndim:
            label = _hollow_array({}, {name: other.array[name].variable}, {})
            expanded = replace(other, array=label.expand_dims(name))
            if (_positions(space, own, expanded, name) < 0).any():
                raise InputError(
                    f"{other.title} is for {name} = {other.array[name].values}, and {space.title} for "
                    f"{listed(np.atleast_1d(space.array[own].values), 5)}."
                )
