"""Puts two sides' rows in bins of equal size, which are exchangeable if the sides have one distribution.

Rows go to bins at random, since stores are often sorted. Each side's last group holds the rows that fill no bin. It
stays where it is when bins are permuted, which keeps the test exact for any two sizes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array, Box, parts_of
from distscore.core.errors import InputError
from distscore.engine.plan import Inputs, StageResults
from distscore.gram.groups import Grouping
from distscore.gram.samples import Block
from distscore.gram.survey import Survey
from distscore.kernels.compiler import compiled, inlined

ORDINARY_ROWS = 600  # up to this many in all, each row is a bin
USUAL_BINS, MOST_BINS = 32, 500  # of the smaller side
_BINS_IN_ALL = 256
_ROUNDS = 4  # each changes both halves


class Shares(NamedTuple):
    rows_per_bin: int
    bins: list[int]  # of each side


@dataclass(frozen=True)
class Binning:
    surveys: tuple[Survey, ...]
    seed: int
    bins: int | None = None
    block_length: int | None = None  # where given, a bin is a run of whole blocks of consecutive rows

    def __post_init__(self) -> None:
        self.shares_of([survey.samples.size for survey in self.surveys])

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return tuple(_Bins(survey.samples, self, side) for side, survey in enumerate(self.surveys))

    def shares(self, known: StageResults) -> Shares:
        return self.shares_of([int(known[survey.name]["count"][0]) for survey in self.surveys])

    def shares_of(self, counts: Sequence[int]) -> Shares:
        """Very unequal sides get bins of up to twice the size, so that more of the larger side can move."""
        fewest, wanted, block = min(counts), self.bins or USUAL_BINS, self.block_length or 1
        if fewest < 2 * block and block > 1:
            raise InputError(f"A side has {fewest:,} rows, fewer than two blocks of {block:,}. Lower block_length.")
        if self.bins is None and sum(counts) <= ORDINARY_ROWS:
            return Shares(block, [count // block for count in counts])
        in_all = max(_BINS_IN_ALL, 2 * wanted)
        size = max(parts_of(fewest, wanted), min(parts_of(sum(counts), in_all), 2 * fewest // wanted))
        size = block * min(parts_of(size, block), max(1, fewest // (2 * block)))
        return Shares(size, [min(count // size, in_all - fewest // size) for count in counts])


@dataclass(frozen=True)
class _Bins(Grouping):
    binning: Binning
    side: int

    @property
    def expected(self) -> int:
        return self.binning.shares_of([survey.samples.size for survey in self.binning.surveys]).bins[self.side] + 1

    def count(self, known: StageResults) -> int:
        return self.binning.shares(known).bins[self.side] + 1

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(survey.name for survey in self.binning.surveys)

    def reads(self, span: slice) -> Iterable[tuple[str, Box]]:
        may_skip_rows = self.samples.omit_nan or self.samples.weight_axes is not None
        return self.samples.reads(slice(self._survey.start_of_part(span.start), span.stop) if may_skip_rows else span)

    def groups_of(self, block: Block, inputs: Inputs, span: slice, known: StageResults) -> Array:
        size, bins = self.binning.shares(known)
        count = int(known[self._survey.name]["count"][0])
        ranks = np.arange(len(block.weights)) + self._counted_before(span.start, count, inputs, known)
        if self.binning.block_length is None and bins[self.side] < count:
            keys = np.random.default_rng([self.binning.seed, self.side]).integers(2**64, size=_ROUNDS, dtype=np.uint64)
            shuffle(ranks.view(np.uint64), np.uint64(count), np.uint64((count - 1).bit_length()), keys)
        return np.asarray(np.minimum(ranks // size, bins[self.side]))

    @property
    def _survey(self) -> Survey:
        return self.binning.surveys[self.side]

    def _counted_before(self, position: int, count: int, inputs: Inputs, known: StageResults) -> int:
        if count == self.samples.size:
            return position
        start = self._survey.start_of_part(position)
        since = len(self.samples.block(inputs, slice(start, position)).weights) if start < position else 0
        return self._survey.counted_before(start, known) + since


@compiled
def shuffle(ranks: Array, count: np.uint64, bits: np.uint64, keys: Array) -> None:
    """Replace each rank by its image under a random permutation of range(count) that needs no memory.

    A Feistel network permutes the numbers of so many bits, and is applied again to those that land out of range.
    """
    one = np.uint64(1)
    low_bits = bits >> one
    low_mask, high_mask = (one << low_bits) - one, (one << (bits - low_bits)) - one
    for at in range(len(ranks)):
        high, low = ranks[at] >> low_bits, ranks[at] & low_mask
        while True:
            for key in keys:
                high ^= _mixed(low + key) & high_mask
                low ^= _mixed(high - key) & low_mask
            ranks[at] = (high << low_bits) | low
            if ranks[at] < count:
                break


@inlined
def _mixed(value: np.uint64) -> np.uint64:
    value *= np.uint64(0xBF58476D1CE4E5B9)
    return ((value ^ (value >> np.uint64(32))) * np.uint64(0x94D049BB133111EB)) >> np.uint64(32)
