"""Opens a place as a store of whichever format it has."""

import os

from distscore.core.errors import DistscoreError, InputError
from distscore.core.paths import file_system, is_remote
from distscore.io import netcdf, npy
from distscore.io.stored import Store
from distscore.io.zarr_store import ZarrStore, is_array_in_group

_MAGIC_BYTES = 4


def open_store(location: str, variable: str | None = None) -> tuple[Store, str | None]:
    """The store that holds a variable, and the variable's name in it. "group/name" reaches into a group."""
    group, _, name = (variable or "").strip("/").rpartition("/")
    try:
        return _open(location, group, name or None)
    except DistscoreError:
        raise
    except Exception as error:  # each format's library has its own errors for a broken file
        raise InputError(f"Cannot read {location}: {error or type(error).__name__}") from error


def is_zarr(location: str) -> bool:
    system, path = file_system(location)
    return any(system.isfile(f"{path}/{marker}") for marker in ("zarr.json", ".zgroup", ".zarray"))


def _open(location: str, group: str, name: str | None) -> tuple[Store, str | None]:
    if not is_remote(location) and os.path.isfile(location):  # the quick way, since there may be thousands of these
        with open(location, "rb") as file:
            return _open_file(location, file.read(_MAGIC_BYTES), group), name
    if is_zarr(location):
        if name is None and is_array_in_group(location):
            location, _, name = location.rpartition("/")
        return ZarrStore(f"{location}/{group}".rstrip("/")), name
    system, path = file_system(location)
    if not system.exists(path):
        raise InputError(f"{location} does not exist.")
    start = system.cat_file(path, start=0, end=_MAGIC_BYTES) if system.isfile(path) else b""
    return _open_file(location, start[:_MAGIC_BYTES], group), name  # a web server may send more than was asked for


def _open_file(location: str, magic: bytes, group: str) -> Store:
    if magic == npy.MAGIC:
        return npy.NpyStore(location)
    if magic in netcdf.ENGINES:
        return netcdf.NetcdfStore(location, netcdf.ENGINES[magic], group)
    raise InputError(f"{location} is not a Zarr store, a NetCDF file (classic or HDF5) or a .npy file.")
