"""Work whose results are arrays with a block for each tile, and so may be as large as its input.

A plan merges all its units into one small state. Here only the *pieces* of one tile merge.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from itertools import islice, product
from typing import Any

import numpy as np

from distscore.core.arrays import Array, Box, Source, is_lazy
from distscore.core.blocks import Grid
from distscore.core.threads import on_all_cores, one_blas_thread
from distscore.engine.eager import SECONDS_WORTH_THREADS
from distscore.engine.plan import Inputs, PartialResult, added


class Tiled(ABC):
    """It travels with every task, so it holds settings and shapes but no data."""

    grid: Grid
    pieces: int  # of each tile
    seconds: float  # projected processor time of all the tiles
    outputs: Mapping[str, tuple[int, ...]]  # each float64 result's axes before those of the grid

    @abstractmethod
    def reads(self, box: Box, piece: int) -> Iterable[tuple[str, Box]]: ...

    @abstractmethod
    def run(self, box: Box, piece: int, inputs: Inputs) -> PartialResult: ...

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return added(earlier, later)

    def finish(self, box: Box, merged: PartialResult) -> PartialResult:
        """The tile's block of each output."""
        return merged

    def values(self, inputs: Inputs, read_once: Collection[str] = ()) -> dict[str, Any]:
        """Dask arrays if any input is lazy, and otherwise NumPy arrays, computed now."""
        return _lazy(self, inputs, read_once) if any(map(is_lazy, inputs.values())) else _eager(self, inputs)


def _eager(work: Tiled, inputs: Inputs) -> dict[str, Array]:
    results = {name: np.empty((*leading, *work.grid.shape)) for name, leading in work.outputs.items()}
    boxes = list(work.grid)
    mapper = on_all_cores if len(boxes) * work.pieces > 1 and work.seconds > SECONDS_WORTH_THREADS else map

    def keep(box: Box, merged: PartialResult) -> None:
        for name, block in work.finish(box, merged).items():
            results[name][(slice(None),) * len(work.outputs[name]) + box] = block

    with one_blas_thread():
        if work.pieces == 1:
            list(mapper(lambda box: keep(box, work.run(box, 0, inputs)), boxes))
        else:
            states = mapper(lambda task: work.run(task[0], task[1], inputs), list(product(boxes, range(work.pieces))))
            for box in boxes:
                keep(box, reduce(work.merge, islice(states, work.pieces)))
    return results


def _lazy(work: Tiled, inputs: Inputs, read_once: Collection[str]) -> dict[str, Any]:
    from distscore.engine.lazy import Graph

    graph = Graph(inputs, read_once)
    settings, tiles = graph.data(work), []
    for number, box in enumerate(work.grid):
        regions = [[graph.region(*read) for read in work.reads(box, piece)] for piece in range(work.pieces)]
        if work.pieces == 1:
            tiles.append(graph.task("tile", _whole_tile, settings, number, *regions[0]))
        else:
            pieces = [graph.task("piece", _run, settings, number, piece, *own) for piece, own in enumerate(regions)]
            tiles.append(graph.task("tile", _finish, settings, number, graph.merged("merge", _merge, settings, pieces)))
    return {
        name: graph.array(name, tiles, [*([size] for size in leading), *work.grid.chunks], float)
        for name, leading in work.outputs.items()
    }


def _whole_tile(work: Tiled, number: int, *regions: tuple[str, Source]) -> PartialResult:
    return _finish(work, number, _run(work, number, 0, *regions))


def _run(work: Tiled, number: int, piece: int, *regions: tuple[str, Source]) -> PartialResult:
    from distscore.engine.lazy import joined

    with one_blas_thread():
        return work.run(work.grid.numbered(number), piece, joined(regions))


def _merge(work: Tiled, *states: PartialResult) -> PartialResult:
    return reduce(work.merge, states)


def _finish(work: Tiled, number: int, merged: PartialResult) -> PartialResult:
    return work.finish(work.grid.numbered(number), merged)
