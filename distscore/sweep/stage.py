"""The stage whose units are the blocks of every cell of a grid."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated, require_few_units
from distscore.sweep.grid import Cell, ParameterGrid


class Experiment(ABC):
    """What a sweep does in each cell. It travels with every task, so it holds settings and no data.

    All of it must follow from the one cell alone, so that other cells in the sweep change nothing.
    """

    @abstractmethod
    def blocks(self, cell: Cell) -> int:
        """How many units the cell's work makes."""

    @abstractmethod
    def seconds(self, cell: Cell) -> float:
        """Projected processor time of all the cell's blocks."""

    @abstractmethod
    def memory(self, cell: Cell) -> int:
        """Projected peak bytes of one block."""

    @abstractmethod
    def run(self, cell: Cell, block: int) -> PartialResult: ...

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        """Combine adjacent runs of one cell's blocks, changing neither. By default, join them along the first axis."""
        return concatenated(earlier, later)


class Sweep(Stage):
    """Its state holds each cell's arrays apart, as "CELL/NAME", so their shapes may differ from cell to cell."""

    def __init__(self, grid: ParameterGrid, experiment: Experiment, name: str = "simulate") -> None:
        self.grid, self.experiment, self._name = grid, experiment, name
        blocks = [experiment.blocks(cell) for cell in grid]
        require_few_units(sum(blocks))
        self._first_units = np.cumsum([0, *blocks], dtype=np.int32)
        self._seconds = sum(map(experiment.seconds, grid))
        self._memory = max(map(experiment.memory, grid))

    @property
    def name(self) -> str:
        return self._name

    @property
    def units(self) -> int:
        return int(self._first_units[-1])

    @property
    def seconds(self) -> float:
        return self._seconds

    @property
    def memory(self) -> int:
        return self._memory

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        number = int(np.searchsorted(self._first_units, unit, side="right")) - 1
        return _keyed(str(number), self.experiment.run(self.grid[number], unit - int(self._first_units[number])))

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        merged, (before, after) = earlier | later, map(_by_cell, (earlier, later))
        for number in before.keys() & after.keys():
            merged |= _keyed(number, self.experiment.merge(before[number], after[number]))
        return merged

    def results(self, known: StageResults) -> Iterator[tuple[Cell, PartialResult]]:
        """Each cell, in the grid's order, with the merged state of its blocks."""
        states = _by_cell(known[self.name])
        return ((cell, states[str(number)]) for number, cell in enumerate(self.grid))


def stack_cells(states: Iterable[PartialResult]) -> PartialResult:
    """The cells' arrays along a new first axis, which a layout over the grid then splits into its dimensions."""
    every = list(states)
    return {name: np.stack([state[name] for state in every]) for name in every[0]}


def _keyed(number: str, state: PartialResult) -> PartialResult:
    return {f"{number}/{name}": values for name, values in state.items()}


def _by_cell(state: PartialResult) -> dict[str, PartialResult]:
    cells: dict[str, PartialResult] = {}
    for key, values in state.items():
        number, _, name = key.partition("/")
        cells.setdefault(number, {})[name] = values
    return cells
