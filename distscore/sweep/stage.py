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
        """How many units the cell's work makes. More replications must leave every block but the last as it is."""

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
    """Runs every block of every cell.

    Its state holds each cell's arrays apart, as "KEY/NAME" with the key from the grid, so their shapes may differ from
    cell to cell. It reads no input.
    """

    def __init__(self, grid: ParameterGrid, experiment: Experiment, name: str = "simulate") -> None:
        self.grid = grid
        self.experiment = experiment
        self._name = name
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

    def locate(self, unit: int) -> tuple[Cell, int]:
        """The unit's cell, and its block in that cell. Unlike its number, these do not change as the sweep grows."""
        number = int(np.searchsorted(self._first_units, unit, side="right")) - 1
        return self.grid[number], unit - int(self._first_units[number])

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        cell, block = self.locate(unit)
        return _with_cell_key(self.grid.key(cell), self.experiment.run(cell, block))

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        merged = earlier | later
        before, after = _split_by_cell(earlier), _split_by_cell(later)
        for key in before.keys() & after.keys():
            merged |= _with_cell_key(key, self.experiment.merge(before[key], after[key]))
        return merged

    def results(self, known: StageResults) -> Iterator[tuple[Cell, PartialResult]]:
        """Each cell, in the grid's order, with the merged state of its blocks."""
        states = _split_by_cell(known[self.name])
        return ((cell, states[self.grid.key(cell)]) for cell in self.grid)


def stack_cells(states: Iterable[PartialResult]) -> PartialResult:
    """Stack the cells' arrays along a new first axis, which a layout over the grid splits into its dimensions."""
    every = list(states)
    return {name: np.stack([state[name] for state in every]) for name in every[0]}


def _with_cell_key(key: str, state: PartialResult) -> PartialResult:
    return {f"{key}/{name}": values for name, values in state.items()}


def _split_by_cell(state: PartialResult) -> dict[str, PartialResult]:
    cells: dict[str, PartialResult] = {}
    for path, values in state.items():
        key, _, name = path.partition("/")
        cells.setdefault(key, {})[name] = values
    return cells
