"""Output of units that is too large to merge: rows on their way to a later stage, or a result's blocks.

A unit hands its bytes to `spill`, and returns the handle under a name that starts with "spill". In a job the bytes go
to a file in the work folder, which is named after its content, so that a unit that runs twice or late does no harm.
Without a job they stay in memory, and are their own handle.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from distscore.core.arrays import Array
from distscore.core.errors import RunError
from distscore.engine.plan import Inputs, PartialResult
from distscore.engine.store.folder import folder_at

SPILLS = "spills"  # the name of the SpillFolder among the inputs of a job's units


@dataclass(frozen=True)
class SpillFolder:
    """Where a job's units spill. A handle is the place of a file."""

    location: str

    def holds_all_of(self, partial_result: PartialResult) -> bool:
        """Whether every file that a restored unit names is here and undamaged."""
        for name, handles in partial_result.items():
            if name.startswith("spill") and not all(map(self._holds, handles.ravel().tolist())):
                return False
        return True

    def keep(self, content: Any) -> Array:
        """Write some bytes, and return their handle."""
        name = xxhash.xxh3_128_hexdigest(content)
        folder_at(self.location).write(name, content)
        return np.array(f"{self.location}/{name}")

    def _holds(self, handle: str) -> bool:
        location, _, name = handle.rpartition("/")
        if location != self.location:  # the work folder has been moved
            return False
        content = folder_at(location).read(name)
        return content is not None and xxhash.xxh3_128_hexdigest(content) == name


def spill(inputs: Inputs, content: Any) -> Array:
    """Keep some bytes for a later stage or for the result, and return their handle. `inputs` are the unit's own."""
    folder: Any = inputs.get(SPILLS)
    if folder is None:
        return np.frombuffer(content, np.uint8)
    return np.asarray(folder.keep(content))


def read_spill(handle: Array, start: int, stop: int) -> Any:
    """Some of the bytes behind a handle."""
    if handle.dtype == np.uint8:
        return handle[start:stop].data
    if start == stop:  # an object store answers a request for no bytes with an error, or with all of them
        return b""
    location, _, name = str(handle).rpartition("/")
    content = folder_at(location).read(name, slice(int(start), int(stop)))
    if content is None or len(content) != stop - start:
        raise RunError(f"{handle} was removed or cut short while the job was running. Run the job again to resume.")
    return content
