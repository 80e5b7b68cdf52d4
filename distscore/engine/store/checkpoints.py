"""Finished units in the store. Nothing here is ever unpickled.

A file holds some units of one stage, and is named FINGERPRINT/STAGE.FIRST_UNIT.CHECKSUM. Its first line is JSON,
[[unit, [array name, ...]], ...], and those arrays follow in NumPy's .npy format.
"""

import io
import json
import logging
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote

import numpy as np
import xxhash
from numpy.lib.format import read_array, write_array

from distscore.engine.plan import PartialResult
from distscore.engine.store.folder import Folder

log = logging.getLogger(__name__)

_NAME = re.compile(r"(?P<prefix>.*)\.(?P<first>\d+)\.[0-9a-f]{32}")


class Checkpoints:
    """A cache of the units of one job. The fingerprint covers the job, its input and the code, so no other reads it."""

    def __init__(self, work: Folder, fingerprint: str) -> None:
        self._work = work
        self._fingerprint = fingerprint
        matches = [_NAME.fullmatch(name) for name in work.files(fingerprint)]
        self._present = sorted((match for match in matches if match), key=lambda match: int(match["first"]))

    def load(self, stage: str) -> Iterator[tuple[int, PartialResult]]:
        """The units that were saved and are undamaged, roughly in order. One that ran twice may come twice."""
        names = [match.string for match in self._present if match["prefix"] == self._prefix(stage)]
        for name, content in zip(names, self._work.each(self._work.read, names), strict=True):
            states = _decode(name, content or b"")
            if states is None:
                log.warning("A checkpoint of %r is damaged, so its units will run again.", stage)
                self._work.remove(name)
            else:
                yield from states.items()

    def save(self, stage: str, states: Mapping[int, PartialResult]) -> None:
        packed = io.BytesIO()
        packed.write(json.dumps([[unit, list(state)] for unit, state in states.items()]).encode() + b"\n")
        for state in states.values():
            for values in state.values():
                write_array(packed, np.asanyarray(values), allow_pickle=False)
        content = packed.getvalue()
        self._work.write(_checksummed(f"{self._prefix(stage)}.{min(states)}", content), content)

    def _prefix(self, stage: str) -> str:
        return f"{self._fingerprint}/{quote(stage, safe='')}"


def _checksummed(stem: str, content: bytes) -> str:
    """The checksum covers the name too, so that a checkpoint moved from elsewhere counts as damaged."""
    checksum = xxhash.xxh3_128(stem.encode())
    checksum.update(content)
    return f"{stem}.{checksum.hexdigest()}"


def _decode(name: str, content: bytes) -> dict[int, PartialResult] | None:
    """The states in a file, by unit. None if it is damaged."""
    if name != _checksummed(name.rpartition(".")[0], content):
        return None
    packed = io.BytesIO(content)
    try:
        index = json.loads(packed.readline())
        return {unit: {key: read_array(packed, allow_pickle=False) for key in keys} for unit, keys in index}
    except (ValueError, TypeError):
        return None
