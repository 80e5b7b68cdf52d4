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

SPILLS = "spills"  # the folder within a job's work, and its name among the inputs of the job's units


@dataclass(frozen=True)
class SpillFolder:
    location: str

    def holds_all_of(self, partial_result: PartialResult) -> bool:
        """Whether every file that a restored unit names is here and undamaged."""
        handles = (str(handle) for name, handle in partial_result.items() if name.startswith("spill"))
        return all(handle == self._handle(self._content(handle)) for handle in handles)

    def keep(self, content: Any) -> Array:
        handle = self._handle(content)
        folder_at(self.location).write(handle.rpartition("/")[2], content)
        return np.array(handle)

    def _handle(self, content: Any) -> str:
        return f"{self.location}/{xxhash.xxh3_128_hexdigest(content)}"

    def _content(self, handle: str) -> bytes:
        return folder_at(self.location).read(handle.rpartition("/")[2]) or b""


def spill(inputs: Inputs, content: Any) -> Array:
    """The handle of some bytes."""
    folder: Any = inputs.get(SPILLS)
    return np.frombuffer(content, np.uint8) if folder is None else np.asarray(folder.keep(content))


def read_spill(handle: Array, start: int, stop: int) -> Any:
    """Some of the bytes behind a handle."""
    if handle.dtype == np.uint8:
        return handle[start:stop].data
    location, _, name = str(handle).rpartition("/")
    content = folder_at(location).read(name, slice(int(start), int(stop)))
    if content is None or len(content) != stop - start:
        raise RunError(f"{handle} was removed or cut short while the job was running. Run the job again to resume.")
    return content
