"""Opens a place as a store of whichever format it has."""

from distscore.core.errors import DistscoreError, InputError
from distscore.core.paths import file_system
from distscore.io import netcdf, npy
from distscore.io.stored import Store
from distscore.io.zarr_store import ZarrStore, is_array_in_group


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
    system, path = file_system(location)
    if is_zarr(location):
        if name is None and is_array_in_group(location):
            location, _, name = location.rpartition("/")
        return ZarrStore(f"{location}/{group}".rstrip("/")), name
    if not system.exists(path):
        raise InputError(f"{location} does not exist.")
    with_magic = system.cat_file(path, start=0, end=4)[:4] if system.isfile(path) else None
    if with_magic == npy.MAGIC:
        return npy.NpyStore(location), name
    if with_magic in netcdf.ENGINES:
        return netcdf.NetcdfStore(location, netcdf.ENGINES[with_magic], group), name
    raise InputError(f"{location} is not a Zarr store, a NetCDF file (classic or HDF5) or a .npy file.")
