"""Chunks that were never written."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.core.errors import InputError
from distscore.io.labelled import format_box
from distscore.io.stored import chunk_box, chunk_counts, chunks_touched


def missing_chunk_error(title: str, box: Box) -> InputError:
    return InputError(
        f"{title} lacks the chunk at {format_box(box)}. Either the store is half-written, or its "
        "writer left out chunks that hold only the fill value. If it is the second, accept them with "
        '--missing-chunks fill, or missing_chunks = "fill" beside the path in a job file.'
    )


@dataclass(frozen=True, eq=False)
class Gaps:
    """A source of the same shape as a stored array, which tells where its chunks are absent.

    A value is 0 where the chunk exists, and otherwise the chunk's number, counted from 1 in C order.
    """

    title: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    is_absent: Array  # for each chunk
    dtype: ClassVar[np.dtype[Any]] = np.dtype("int32")

    @classmethod
    def of(cls, title: str, shape: tuple[int, ...], chunks: tuple[int, ...], absent: Sequence[Box]) -> Self:
        is_absent = np.zeros(chunk_counts(shape, chunks), bool)
        for box in absent:
            is_absent[np.ix_(*chunks_touched(box, chunks))] = True
        return cls(title, shape, chunks, is_absent)

    def __getitem__(self, box: Box) -> Array:
        indices = [np.arange(span.start, span.stop) // chunk for span, chunk in zip(box, self.chunks, strict=True)]
        touched = np.ix_(*(np.arange(index[0], index[-1] + 1) for index in indices))
        counted_from_one = np.ravel_multi_index(touched, self.is_absent.shape) + 1
        numbers = np.where(self.is_absent[touched], counted_from_one, 0).astype(self.dtype)
        if not numbers.any():
            return np.broadcast_to(self.dtype.type(0), [len(index) for index in indices])
        return np.asarray(numbers[np.ix_(*(index - index[0] for index in indices))])

    def error(self, number: int) -> InputError:
        """The error that names the absent chunk with this number."""
        index = tuple(map(int, np.unravel_index(number - 1, self.is_absent.shape)))
        return missing_chunk_error(self.title, chunk_box(index, self.chunks, self.shape))
