"""What is asked of a method that is faster than the direct one, and what it must provide."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from distscore.core.arrays import Array
from distscore.engine.plan import Stage, StageResults
from distscore.gram.groups import Grouping
from distscore.gram.samples import Samples
from distscore.gram.survey import SampleSurvey
from distscore.kernels.kernels import Kernel

# Costs are rough, so a fast method must promise to take no more than this share of the direct method's time.
MARGIN = 0.6


@dataclass(frozen=True)
class SumRequest:
    """The sums wanted: a table over the groups of all sources, each source's sum at each set of targets, or both."""

    kernel: Kernel
    sources: tuple[Grouping, ...]
    surveys: tuple[SampleSurvey, ...]  # one for each source
    wants_table: bool
    targets: Samples | None
    direct_seconds: float  # for the table alone if one is wanted, so that targets change neither its method nor bits
    seed: int

    @property
    def features(self) -> int:
        return self.sources[0].samples.features

    @property
    def rows(self) -> int:
        """The number of rows in all the sources."""
        return sum(source.samples.size for source in self.sources)

    @property
    def expected_groups(self) -> int:
        return sum(source.expected_groups for source in self.sources)

    @property
    def needs(self) -> tuple[str, ...]:
        """The stages that must be over before the sources are read."""
        return tuple(dict.fromkeys(name for source in self.sources for name in source.needs))


class FastMethod(ABC):
    """The stages by which one method meets a `SumRequest`."""

    name: str  # as results record it
    choice_stage: str | None = None  # a stage whose result is empty if the data rule the method out
    preparation: tuple[Stage, ...] = ()  # the stages up to and including that choice
    work: tuple[Stage, ...]  # the other stages
    cross_stages: tuple[Stage, ...]  # of those, the one for each source whose `sums` are at the targets

    @classmethod
    @abstractmethod
    def for_request(cls, request: SumRequest) -> Self | None:
        """The method, or None if it does not apply or would not be clearly faster than the direct one."""

    @abstractmethod
    def table(self, known: StageResults) -> Array:
        """Sums over the ordered pairs of two different rows, as (bandwidth, group, group)."""
