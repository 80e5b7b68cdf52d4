"""Arrays in a spill, in groups that can each be read alone."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from distscore.core.arrays import Array, rounded_up
from distscore.engine.plan import Inputs, PartialResult
from distscore.engine.store.spills import read_spill, spill

_ALIGNMENT = 8


def pack(arrays: Sequence[Array]) -> bytes:
    """Arrays of plain types as bytes. NumPy's own format takes ten times as long to read."""
    header = json.dumps([[array.dtype.str, array.shape] for array in arrays]).encode()
    pieces: list[Any] = [len(header).to_bytes(_ALIGNMENT, "little"), header, bytes(-len(header) % _ALIGNMENT)]
    for array in arrays:
        pieces += [np.ascontiguousarray(array).reshape(-1).view(np.uint8), bytes(-array.nbytes % _ALIGNMENT)]
    return b"".join(pieces)


def unpack(content: Any) -> list[Array]:
    size = int.from_bytes(content[:_ALIGNMENT], "little")
    arrays, offset = [], _ALIGNMENT + rounded_up(size, _ALIGNMENT)
    for dtype, shape in json.loads(bytes(content[_ALIGNMENT : _ALIGNMENT + size])):
        arrays.append(np.frombuffer(content, dtype, prod(shape), offset).reshape(shape))
        offset += rounded_up(arrays[-1].nbytes, _ALIGNMENT)
    return arrays


@dataclass(frozen=True)
class SpilledArrays:
    handle: Array
    groups: Sequence[str]
    offsets: Array

    @staticmethod
    def keep(inputs: Inputs, name: str, groups: Mapping[str, Sequence[Array]]) -> PartialResult:
        """What a unit returns in their place. `name` must be its own."""
        packed = [pack(arrays) for arrays in groups.values()]
        return {
            f"spill {name}": spill(inputs, b"".join(packed)),
            f"names in {name}": np.array(list(groups), str),
            f"offsets in {name}": np.cumsum([0, *map(len, packed)]),
        }

    @classmethod
    def of(cls, result: PartialResult, name: str) -> Self:
        return cls(result[f"spill {name}"], result[f"names in {name}"].tolist(), result[f"offsets in {name}"])

    def read(self, group: str) -> list[Array]:
        at = self.groups.index(group)
        return unpack(read_spill(self.handle, self.offsets[at], self.offsets[at + 1]))
