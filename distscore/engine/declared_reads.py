"""Holds a job's units to the reads that they declare, by which a later run may judge that a unit is still current."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from distscore.core.arrays import Box, Source
from distscore.engine.plan import Inputs


def restricted_to(inputs: Inputs, reads: Iterable[tuple[str, Box]]) -> dict[str, Source]:
    """The inputs, each of which refuses a box that lies in none of the declared ones."""
    boxes = defaultdict(list)
    for name, box in reads:
        boxes[name].append(box)
    return {name: _RestrictedSource(name, source, boxes[name]) for name, source in inputs.items()}


class _RestrictedSource:
    def __init__(self, name: str, source: Source, boxes: Iterable[Box]) -> None:
        self._name = name
        self._source = source
        self._declared = {self._ends(box) for box in boxes}

    @property
    def shape(self) -> tuple[int, ...]:
        return self._source.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._source.dtype

    def __getitem__(self, box: Box) -> Any:
        ends = self._ends(box)
        is_declared = ends in self._declared or any(_is_within(ends, declared) for declared in self._declared)
        if not is_declared or any(span.step not in (None, 1) for span in box):
            raise AssertionError(f"A unit read {ends} of {self._name!r}, which it had not declared.")
        return self._source[box]

    def _ends(self, box: Box) -> tuple[tuple[int, int], ...]:
        return tuple(span.indices(size)[:2] for span, size in zip(box, self.shape, strict=True))


def _is_within(inner: Iterable[tuple[int, int]], outer: Iterable[tuple[int, int]]) -> bool:
    return all(low <= start and stop <= high for (start, stop), (low, high) in zip(inner, outer, strict=True))
