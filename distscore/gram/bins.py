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
from distscore.gram.samples import RowBlock
from distscore.gram.survey import SampleSurvey
from distscore.kernels.compiler import compiled, inlined

ORDINARY_ROWS = 600  # up to this many in all, each row is a bin
USUAL_BINS = 32  # of the smaller side
MOST_BINS = 500
_BINS_IN_ALL = 256
_FEISTEL_ROUNDS = 4  # each changes both halves


class BinLayout(NamedTuple):
    rows_per_bin: int
    bins: list[int]  # the number of full bins on each side


@dataclass(frozen=True)
class Binning:
    """How the rows of the surveyed sides are put in bins."""

    surveys: tuple[SampleSurvey, ...]
    seed: int
    bins: int | None = None
    block_length: int | None = None  # where given, a bin is a run of whole blocks of consecutive rows

    def __post_init__(self) -> None:
        self.expected_layout()  # refuses blocks that are too long, before any data are read

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return tuple(_GroupByBin(survey.samples, self, side) for side, survey in enumerate(self.surveys))

    def layout(self, known: StageResults) -> BinLayout:
        """The bins for the rows that count."""
        return self._choose_layout([int(known[survey.name]["count"][0]) for survey in self.surveys])

    def expected_layout(self) -> BinLayout:
        """The bins if every row counts."""
        return self._choose_layout([survey.samples.size for survey in self.surveys])

    def _choose_layout(self, counts: Sequence[int]) -> BinLayout:
        fewest = min(counts)
        block = self.block_length or 1
        if block > 1 and fewest < 2 * block:
            raise InputError(f"A side has {fewest:,} rows, fewer than two blocks of {block:,}. Lower block_length.")
        if self.bins is None and sum(counts) <= ORDINARY_ROWS:
            return BinLayout(block, [count // block for count in counts])

        wanted_bins = self.bins or USUAL_BINS
        bins_in_all = max(_BINS_IN_ALL, 2 * wanted_bins)
        # Very unequal sides get bins of up to twice the size, so that more of the larger side can move.
        enlarged = min(parts_of(sum(counts), bins_in_all), 2 * fewest // wanted_bins)
        wanted_rows = max(parts_of(fewest, wanted_bins), enlarged)
        # Whole blocks, but few enough that the smaller side fills two bins.
        blocks_per_bin = min(parts_of(wanted_rows, block), max(1, fewest // (2 * block)))
        rows_per_bin = block * blocks_per_bin
        most_bins = bins_in_all - fewest // rows_per_bin
        return BinLayout(rows_per_bin, [min(count // rows_per_bin, most_bins) for count in counts])


@dataclass(frozen=True)
class _GroupByBin(Grouping):
    """One side's bins, and a last group for the rows that are left over."""

    binning: Binning
    side: int

    @property
    def expected_groups(self) -> int:
        return self.binning.expected_layout().bins[self.side] + 1

    def count_groups(self, known: StageResults) -> int:
        return self.binning.layout(known).bins[self.side] + 1

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(survey.name for survey in self.binning.surveys)

    def reads(self, span: slice) -> Iterable[tuple[str, Box]]:
        if self.samples.may_skip_rows:  # `_rank_at` then counts some earlier rows
            span = slice(self._survey.start_of_part(span.start), span.stop)
        return self.samples.reads(span)

    def assign_groups(self, block: RowBlock, inputs: Inputs, span: slice, known: StageResults) -> Array:
        layout = self.binning.layout(known)
        bins = layout.bins[self.side]
        count = int(known[self._survey.name]["count"][0])
        ranks = np.arange(len(block.weights)) + self._rank_at(span.start, count, inputs, known)
        if self.binning.block_length is None and bins < count:
            generator = np.random.default_rng([self.binning.seed, self.side])
            keys = generator.integers(2**64, size=_FEISTEL_ROUNDS, dtype=np.uint64)
            shuffle_ranks(ranks.view(np.uint64), np.uint64(count), np.uint64((count - 1).bit_length()), keys)
        return np.asarray(np.minimum(ranks // layout.rows_per_bin, bins))

    @property
    def _survey(self) -> SampleSurvey:
        return self.binning.surveys[self.side]

    def _rank_at(self, position: int, count: int, inputs: Inputs, known: StageResults) -> int:
        """How many rows count before this position, of the `count` that do in all."""
        if count == self.samples.size:
            return position
        start = self._survey.start_of_part(position)
        rank = self._survey.counted_before(start, known)
        if start < position:
            rank += len(self.samples.block(inputs, slice(start, position)).weights)
        return rank


@compiled
def shuffle_ranks(ranks: Array, count: np.uint64, bits: np.uint64, keys: Array) -> None:
    """Replace each rank by its image under a random permutation of range(count) that needs no memory.

    A Feistel network permutes the numbers of so many bits, and is applied again to those that land out of range.
    """
    one = np.uint64(1)
    low_bits = bits >> one
    low_mask = (one << low_bits) - one
    high_mask = (one << (bits - low_bits)) - one
    for at in range(len(ranks)):
        high = ranks[at] >> low_bits
        low = ranks[at] & low_mask
        while True:
            for key in keys:
                high ^= _mix_bits(low + key) & high_mask
                low ^= _mix_bits(high - key) & low_mask
            ranks[at] = (high << low_bits) | low
            if ranks[at] < count:
                break


@inlined
def _mix_bits(value: np.uint64) -> np.uint64:
    """A 32-bit hash, with the multipliers of SplitMix64."""
    value *= np.uint64(0xBF58476D1CE4E5B9)
    return ((value ^ (value >> np.uint64(32))) * np.uint64(0x94D049BB133111EB)) >> np.uint64(32)
