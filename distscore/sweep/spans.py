"""Divides a cell's batches of replications into units that stay the same when replications are added."""

from collections.abc import Iterator
from dataclasses import dataclass

from distscore.core.arrays import power_of_two_below
from distscore.engine.plan import unit_seconds

_FEWEST_SECONDS = 0.01
_USUAL_SECONDS = 2.0
_SPANS_PER_DOUBLING = 8


@dataclass(frozen=True)
class AnchoredSpans:
    """Consecutive ranges that cover `range(batches)`. More batches extend the last range and add others.

    A span's length depends on where it starts, and never on the total. The first are short, so that brief work still
    spreads over the cores. Later ones are longer, so that long work does not make too many units.
    """

    batches: int
    batch_seconds: float

    def __len__(self) -> int:
        return sum(map(len, self._starts()))

    def __getitem__(self, number: int) -> range:
        for starts in self._starts():
            if 0 <= number < len(starts):
                return range(starts[number], min(starts[number] + starts.step, self.batches))
            number -= len(starts)
        raise IndexError("There is no such span.")

    @property
    def longest(self) -> int:
        """A bound on the number of batches in a span."""
        return max(starts.step for starts in self._starts())

    def _starts(self) -> Iterator[range]:
        """The spans' first batches, in stretches that each double the batches covered and have one length of span."""
        step = power_of_two_below(2 * _FEWEST_SECONDS / self.batch_seconds)
        start = 0
        stop = 2 * _SPANS_PER_DOUBLING * step
        while start < self.batches:
            yield range(start, min(stop, self.batches), step)
            start, stop = stop, 2 * stop
            most_seconds = max(_USUAL_SECONDS, unit_seconds(stop * self.batch_seconds))
            step = power_of_two_below(min(start / _SPANS_PER_DOUBLING, most_seconds / self.batch_seconds))
