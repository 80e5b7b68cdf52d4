"""What is asked of a method, and what one that is faster than the direct one offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from distscore.core.arrays import Array
from distscore.engine.plan import Stage, StageResults
from distscore.gram.groups import Grouping
from distscore.gram.samples import Samples
from distscore.gram.survey import Survey
from distscore.kernels.kernels import Kernel

# Costs are rough, so a shortcut must promise to take no more than this share of the direct method's time.
MARGIN = 0.6


@dataclass(frozen=True)
class SumRequest:
    """The sums wanted: a table over the groups of all sources, each source's sum at each set of targets, or both."""

    kernel: Kernel
    sources: tuple[Grouping, ...]
    surveys: tuple[Survey, ...]  # of the sources
    wants_table: bool
    targets: Samples | None
    direct_seconds: float  # of the table if one is wanted, so that its method and its bits do not depend on the targets
    seed: int

    @property
    def features(self) -> int:
        return self.sources[0].samples.features

    @property
    def rows(self) -> int:
        return sum(source.samples.size for source in self.sources)

    @property
    def expected_groups(self) -> int:
        return sum(source.expected for source in self.sources)

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for source in self.sources for name in source.needs))

    def first_groups(self, known: StageResults) -> list[int]:
        """Where each source's groups start in the table, and then how many there are in all."""
        counts = [source.count(known) for source in self.sources]
        return [sum(counts[:number]) for number in range(len(counts) + 1)]


class FastMethod(ABC):
    method: str
    choice: str | None = None  # the stage that looks at the data, and has an empty result if the shortcut does not suit
    preparation: tuple[Stage, ...] = ()
    work: tuple[Stage, ...]
    crossings: tuple[str, ...]  # for each source, the stage whose `sums` are those at the targets

    @abstractmethod
    def table(self, known: StageResults) -> Array:
        """Sums over the ordered pairs of two different rows, as (bandwidth, group, group)."""
