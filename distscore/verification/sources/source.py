"""What a source of cases provides. Grouping, climatology, totals and comparison need nothing else of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.core.blocks import Grid
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults
from distscore.labels.cases import CaseLabels, LabelSchema
from distscore.labels.selection import Filter
from distscore.verification.climate_means import ClimateLookup
from distscore.verification.grouping import Axis, CaseGrouping
from distscore.verification.scorer import CaseScores, Scorer

if TYPE_CHECKING:
    import xarray as xr


class CaseBlock(NamedTuple):
    """Some cases, scored for every model. The arrays broadcast to the labels' `case_shape`."""

    labels: CaseLabels
    scores: CaseScores
    is_selected: Array = np.array(True)
    weights: Array | None = None  # those that the job names
    findings: Mapping[str, Array] = MappingProxyType({})  # the source gets the largest of each back, in `conclude`


@dataclass(frozen=True)
class SourceExtent:
    """All that a source holds."""

    models: Sequence[str]  # a lone model may have no name
    axes: Mapping[str, Axis]  # for each of the grouping's names
    times: Array  # the keys of the grouping's series, ascending
    ensemble_sizes: Sequence[int] = ()  # each model's largest; needed for a rank histogram
    features: Sequence[str] = ()
    weights: str | None = None  # the name of the blocks' weights
    units: str = ""
    places: int = 1  # how many cases share one time, if that is known


@dataclass(frozen=True)
class CaseAxes:
    """How the blocks lie in an array of every case's score, where that is known before they are read."""

    dims: Sequence[str]
    grid: Grid
    coords: "Mapping[str, xr.Variable]" = field(default_factory=dict)


class CaseRequest(NamedTuple):
    """Which cases are wanted, and how they are to be scored."""

    title: str  # from which the source names its stages and inputs
    scorer: Scorer
    filters: Sequence[Filter]
    climate: ClimateLookup | None = None
    is_baseline: bool = False  # whose cases are neither grouped nor weighted


class CaseSource(ABC):
    """Scored cases in independent units. It travels with every task, so it holds no data."""

    scorer: Scorer
    grouping: CaseGrouping

    @property
    @abstractmethod
    def needs(self) -> tuple[str, ...]:
        """The stages whose results the methods here are given."""

    @property
    @abstractmethod
    def units(self) -> int: ...

    @property
    @abstractmethod
    def seconds(self) -> float: ...

    @property
    @abstractmethod
    def memory(self) -> int: ...

    @abstractmethod
    def reads(self, unit: int) -> Iterable[tuple[str, Box]]: ...

    @abstractmethod
    def blocks(self, unit: int, inputs: Inputs, known: StageResults) -> Iterator[CaseBlock]:
        """Over all the units, each case is in one block."""

    @abstractmethod
    def extent(self, known: StageResults) -> SourceExtent: ...

    @property
    def planned_extent(self) -> SourceExtent | None:
        """The extent, if it is known before anything is read."""
        return None

    def conclude(self, findings: PartialResult, known: StageResults) -> list[str]:
        """Once every block is read: notes for the result, or an error."""
        return []


class PlannedCases(NamedTuple):
    source: CaseSource
    inputs: Mapping[str, Any]
    stages: Sequence[Stage] = ()  # that must run first; sources may share those that have the same name
    case_axes: CaseAxes | None = None  # without them, the cases lie along one dimension, in the order of the blocks


class Forecasts(ABC):
    """One variable's forecasts and observations, opened and checked against each other."""

    name: str  # of the variable, if it has one
    schema: LabelSchema
    filters: Sequence[Filter]  # those that select cases

    def selects_times(self, one: Filter) -> bool:
        return self.schema.selects_times(one)

    @abstractmethod
    def cases(self, request: CaseRequest) -> PlannedCases: ...
