"""Finds the files of a table: one file, a pattern of them, or a folder."""

import glob
import logging
from collections.abc import Mapping
from pathlib import PurePosixPath
from urllib.parse import unquote

from distscore.core.errors import InputError, listed
from distscore.core.paths import file_system, is_remote
from distscore.io.formats import is_zarr
from distscore.io.tables import parquet, text, workbook
from distscore.io.tables.parts import TableFile

log = logging.getLogger(__name__)

SUFFIXES = text.SUFFIXES + workbook.SUFFIXES + parquet.SUFFIXES

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_table(location: str) -> bool:
    """Whether a place is a table's file, a pattern of such files, or a folder of them."""
    if has_table_suffix(location):
        return True
    system, path = file_system(location)
    if system.isdir(path):
        return not is_zarr(location) and not system.glob(f"{glob.escape(path)}/*.nc*")
    return glob.has_magic(path) and not system.exists(path) and any(map(has_table_suffix, system.glob(path)))


def has_table_suffix(location: str) -> bool:
    return location.lower().endswith(SUFFIXES)


def table_files(location: str) -> list[TableFile]:
    system, path = file_system(location)
    if system.isdir(path):
        return _files_in_folder(location)
    if system.exists(path):
        return [table_file(location, system.size(path))]
    if not glob.has_magic(path):
        raise InputError(f"{location} does not exist.")
    if not (found := system.glob(path, detail=True)):
        raise InputError(f"No file matches {location}.")
    files = []
    for name, about in sorted(found.items()):
        place = system.unstrip_protocol(name) if is_remote(location) else name
        files += _files_in_folder(place) if about["type"] == "directory" else [table_file(place, about["size"])]
    return files


def table_file(location: str, size: int, constants: Mapping[str, str | None] | None = None) -> TableFile:
    kind: type[TableFile] = text.TextFile
    if _is_parquet(location):
        kind = parquet.ParquetFile
    elif location.lower().endswith(workbook.SUFFIXES):
        kind = workbook.Workbook
    return kind(location, size, constants or {})


def _files_in_folder(location: str) -> list[TableFile]:
    """Writers keep what is not data under names that start with a dot or an underscore."""
    system, path = file_system(location)
    sizes = {name[len(path) + 1 :]: about["size"] for name, about in sorted(system.find(path, detail=True).items())}
    visible = [name for name in sizes if not any(part.startswith((".", "_")) for part in name.split("/"))]
    tables = [name for name in visible if has_table_suffix(name)]
    if any(name.lower().endswith(parquet.SUFFIXES) for name in tables) or not tables:
        chosen = [name for name in visible if _is_parquet(name)]
    else:
        chosen = [name for name in tables if not name.lower().endswith(".txt")] or tables
    if not chosen:
        raise InputError(f"{location} is a folder with no Zarr store, NetCDF file or table in it.")
    if left_out := sorted(set(tables) - set(chosen)):
        log.warning("Left out of %s, for being of another format than the rest: %s.", location, listed(left_out, 5))
    return [table_file(f"{location}/{name}", sizes[name], _partition_columns(name)) for name in chosen]


def _is_parquet(name: str) -> bool:
    """Hive gives its files no suffix."""
    return name.lower().endswith(parquet.SUFFIXES) or not PurePosixPath(name).suffix


def _partition_columns(name: str) -> dict[str, str | None]:
    """From the folders named like model=a that lie within the table's own."""
    pairs = (folder.partition("=") for folder in name.split("/")[:-1])
    return {unquote(key): None if value == _NO_PARTITION else unquote(value) for key, equals, value in pairs if equals}
