"""What a computation must say about itself for the engine to run it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from distscore.core.arrays import Array, Box, Source
from distscore.core.errors import InputError

PartialResult: TypeAlias = dict[str, Array]  # no object arrays: states are stored without pickle
StageResults: TypeAlias = Mapping[str, PartialResult]  # the results of earlier stages, by name
Inputs: TypeAlias = Mapping[str, Source]
Result = TypeVar("Result")
Other = TypeVar("Other")

MOST_UNITS = 10**6


class Stage(ABC):
    """Independent units of work. A stage travels with every task, so it holds settings and shapes but no data.

    Its units follow from the job and the shape of the input, never from the machine. A unit may run twice.
    """

    @property
    @abstractmethod
    def name(self) -> str:
        """Unique in the plan, and shown to users."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The earlier stages whose results this one is given. Neighbours that do not need each other run together."""
        return ()

    @property
    @abstractmethod
    def units(self) -> int:
        """At least one. Put the longest first."""

    @property
    @abstractmethod
    def seconds(self) -> float:
        """Projected processor time of all the units."""

    @property
    @abstractmethod
    def memory(self) -> int:
        """Projected peak bytes of one unit."""

    @property
    def is_fallback(self) -> bool:
        """Whether it runs only if the data rule out a faster stage, so that projections list it apart."""
        return False

    @property
    def advice(self) -> str:
        """What to tell users who may have to wait for this fallback."""
        return ""

    def wanted(self, known: StageResults) -> bool:
        """A stage that earlier results make needless runs nothing, and its result is empty."""
        return True

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        """The boxes of the inputs within which the unit reads."""
        return ()

    @abstractmethod
    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult: ...

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        """Combine the states of two adjacent runs of units, changing neither."""
        return added(earlier, later)

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        """Turn the state of all the units into the stage's result, or raise if it shows the input to be bad."""
        return merged


def require_few_units(units: int) -> None:
    if units > MOST_UNITS:
        raise InputError(f"This job has {units:,} units of work, and the limit is {MOST_UNITS:,}. Split it.")


def added(earlier: PartialResult, later: PartialResult) -> PartialResult:
    return {name: earlier[name] + later[name] for name in earlier}


def concatenated(earlier: PartialResult, later: PartialResult) -> PartialResult:
    return {name: np.concatenate([earlier[name], later[name]]) for name in earlier}


@dataclass(frozen=True)
class Plan(Generic[Result]):
    """Stages in the order that they run, the inputs that they read, and the function that ends in a result."""

    inputs: Inputs
    stages: Sequence[Stage]
    finish: Callable[[StageResults], Result]
    result_memory: int = 0  # projected bytes of the merged states and the result

    def then(self, step: Callable[[Result], Other]) -> "Plan[Other]":
        """The same plan, with one more step applied to its result."""
        return Plan(self.inputs, self.stages, _Chained(self.finish, step), self.result_memory)

    def rounds(self) -> Iterator[list[Stage]]:
        """Runs of consecutive stages that can share the workers."""
        together: list[Stage] = []
        for stage in self.stages:
            if any(other.name in stage.needs for other in together):
                yield together
                together = []
            together.append(stage)
        yield together


@dataclass(frozen=True)
class _Chained(Generic[Result, Other]):
    first: Callable[[StageResults], Result]
    second: Callable[[Result], Other]

    def __call__(self, known: StageResults) -> Other:
        return self.second(self.first(known))


def needed_results(stage: Stage, known: StageResults) -> StageResults:
    return {name: known[name] for name in stage.needs}


def unit_seconds(total_seconds: float) -> float:
    """How long each unit of some work should take.

    Brief work gets a few units, to keep the cores level, and work of some seconds about a hundred, so that little is
    lost in a crash. Units then grow to two seconds, to a minute once there are thousands of them, and further only to
    keep the graph small.
    """
    # For each range: the number of units to aim for, and the longest that they may be.
    steps = [(8, 0.04), (96, 2), (4096, 60), (32_768, inf)]
    return max(0.003, *(min(total_seconds / units, longest) for units, longest in steps))
