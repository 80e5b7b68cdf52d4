"""NumPy's .npy files, read by byte ranges so that they may be remote and larger than memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from distscore.core.arrays import Array, Box, length
from distscore.core.dimensions import unnamed_dims
from distscore.core.errors import InputError
from distscore.core.paths import file_system, is_remote
from distscore.io.files import Stamps
from distscore.io.stored import Store, StoredVariable

MAGIC = b"\x93NUM"


@dataclass(frozen=True)
class _NpyValues:
    location: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_fortran: bool

    def __getitem__(self, box: Box) -> Array:
        if self.is_fortran:
            return self._read(box[::-1], self.shape[::-1]).T
        return self._read(box, self.shape)

    def _read(self, box: Box, shape: tuple[int, ...]) -> Array:
        """One read for each run of the box that is contiguous in the file."""
        sizes = [length(span) for span in box]
        # The last axis that the box does not span. Each index along the axes before it starts another run.
        split = max((axis for axis, size in enumerate(sizes) if size < shape[axis]), default=0)
        values = np.empty(sizes, self.dtype)
        system, path = file_system(self.location)
        options = {"cache_type": "none"} if is_remote(self.location) else {}
        with system.open(path, **options) as file:
            for index in np.ndindex(*sizes[:split]):
                corner = [span.start for span in box]
                for axis, step in enumerate(index):
                    corner[axis] += step
                file.seek(self.offset + int(np.ravel_multi_index(corner, shape)) * self.dtype.itemsize)
                run = values[(*index, ...)].reshape(-1).view(np.uint8)
                if file.readinto(run) != len(run):
                    raise OSError("the file ends early")
        return values


class NpyStore(Store):
    def __init__(self, location: str) -> None:
        self.location = location
        system, path = file_system(location)
        with system.open(path) as file:
            is_first_version = npy_format.read_magic(file) == (1, 0)
            read_header = npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
            shape, is_fortran, dtype = read_header(file)
            values = _NpyValues(location, file.tell(), shape or (1,), dtype, is_fortran)
        if dtype.kind not in "biuf":
            raise InputError(f"{location} holds values of type {dtype}, and real numbers are needed.")
        missing = values.offset + prod(shape) * dtype.itemsize - system.size(path)
        if missing > 0:
            raise InputError(f"{location} is cut short by {missing:,} bytes. Was it still being written?")
        self.variables = {"": StoredVariable(unnamed_dims(len(values.shape)), {}, values)}

    def absent(self, name: str, stamps: Stamps) -> Iterator[Box]:
        return iter(())
