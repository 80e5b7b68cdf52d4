"""Finished units on disk: a file each, written atomically, with a checksum. Nothing here is ever unpickled."""

import io
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np
import xxhash

from distscore.engine.plan import State
from distscore.engine.rounds import Unit

log = logging.getLogger(__name__)

_CHECKSUM_BYTES = 16


class Checkpoints:
    """The units of one job on one input. The folder is named after both, so no other job can reuse them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._present = {path.name for path in folder.iterdir()}

    def load(self, units: Sequence[Unit]) -> Iterator[tuple[Unit, State]]:
        """Those of the units that were saved and are undamaged."""
        for unit in units if self._present else ():
            if (name := _file_name(unit)) not in self._present:
                continue
            content = (self.folder / name).read_bytes()
            checksum, packed = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == self._checksum(name, packed):
                yield unit, dict(np.load(io.BytesIO(packed), allow_pickle=False))
            else:
                log.warning("The checkpoint of %s is damaged, so that unit will run again.", unit)

    def save(self, finished: Sequence[tuple[Unit, State]]) -> None:
        for unit, state in finished:
            name, packed = _file_name(unit), io.BytesIO()
            np.savez(packed, allow_pickle=False, **state)
            # No fsync: a file that a power cut tears fails its checksum, and costs one unit.
            draft = self.folder / "draft"
            draft.write_bytes(self._checksum(name, packed.getvalue()) + packed.getvalue())
            draft.replace(self.folder / name)

    def _checksum(self, name: str, packed: bytes) -> bytes:
        """Covers the file's place too, so that a checkpoint copied from elsewhere counts as damaged."""
        return xxhash.xxh3_128_digest(f"{self.folder.name}/{name}".encode() + packed)


def _file_name(unit: Unit) -> str:
    return f"{quote(unit.stage.name, safe='')}.{unit.number}"
