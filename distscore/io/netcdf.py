"""NetCDF files, classic or HDF5."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, Box
from distscore.core.paths import file_system, is_remote
from distscore.io.files import Stamps
from distscore.io.stored import Store, StoredVariable, chunk_box, chunk_counts

ENGINES = {b"\x89HDF": "h5netcdf", b"CDF\x01": "scipy", b"CDF\x02": "scipy"}  # by a file's first bytes

# What the NetCDF library leaves where nothing was written. Narrower integers are spared: they reach it as data.
_DEFAULT_FILLS = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36, "i4": -2147483647}


@dataclass(frozen=True)
class _File:
    location: str
    engine: str
    group: str

    @contextmanager
    def opened(self) -> Iterator[xr.Dataset]:
        """Opened anew for each read, since a handle kept on a worker would lock the file against its owner."""
        with ExitStack() as stack:
            source: Any = self.location
            if is_remote(self.location):
                system, path = file_system(self.location)
                source = stack.enter_context(system.open(path))
            options: dict[str, Any] = {"group": self.group or None}
            if self.engine == "h5netcdf":
                options["phony_dims"] = "sort"
            yield stack.enter_context(
                xr.open_dataset(source, engine=self.engine, decode_cf=False, create_default_indexes=False, **options)
            )


@dataclass(frozen=True)
class _NetcdfValues:
    file: _File
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, box: Box) -> Array:
        with self.file.opened() as dataset:
            return np.array(dataset.variables[self.name][box].values)


class NetcdfStore(Store):
    def __init__(self, location: str, engine: str, group: str = "") -> None:
        self.location, self._file = location, _File(location, engine, group)
        with self._file.opened() as dataset:
            self.variables = {str(name): self._variable(str(name), raw) for name, raw in dataset.variables.items()}

    def _variable(self, name: str, raw: xr.Variable) -> StoredVariable:
        attrs = dict(raw.attrs)
        if (fill := _DEFAULT_FILLS.get(raw.dtype.str[1:])) and "missing_value" not in attrs and raw.dims != (name,):
            attrs.setdefault("_FillValue", raw.dtype.type(fill))
        # SciPy can map a local file into memory, but must read a remote one whole.
        is_read_whole = self._file.engine == "scipy" and is_remote(self.location)
        chunks = raw.shape if is_read_whole else raw.encoding.get("chunksizes")
        # Labels are always wanted, and opening the file again for them takes longer than reading them.
        values = (
            np.array(raw.values) if raw.dims in ((), (name,)) else _NetcdfValues(self._file, name, raw.shape, raw.dtype)
        )
        return StoredVariable(tuple(map(str, raw.dims)), attrs, values, chunks)

    def absent(self, name: str, stamps: Stamps) -> Iterator[Box]:
        shape, chunks = self.variables[name].values.shape, self.variables[name].chunks
        if self._file.engine != "h5netcdf" or 0 in shape:
            return
        import h5py

        system, path = file_system(self.location)
        with system.open(path) as file, h5py.File(file) as hdf:
            stored = hdf[f"{self._file.group}/{name}"].id
            written: set[tuple[int, ...]] = {(0,) * len(shape)} if not chunks and stored.get_storage_size() else set()
            if chunks:
                stored.chunk_iter(lambda chunk: written.add(chunk.chunk_offset))
        chunks = chunks or shape
        for index in np.ndindex(*chunk_counts(shape, chunks)):
            box = chunk_box(index, chunks, shape)
            if tuple(span.start for span in box) not in written:
                yield box
