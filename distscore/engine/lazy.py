"""Turns a plan into a Dask graph: a task for each unit, and the fixed tree of merges above them."""

import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from distscore.core.arrays import Array, Box, Source, is_lazy
from distscore.core.blocks import BlockIndex, ComputedBlocks, Direct, Grid, StoredBlocks, store_behind
from distscore.engine.fold import branches
from distscore.engine.plan import Inputs, PartialResult, Plan, Stage, StageResults
from distscore.engine.rounds import Unit
from distscore.engine.tiled import TiledStage

_BLOCK_BYTES_OF_NUMPY_INPUT = "16MiB"


def arrays(plan: Plan[PartialResult], templates: Mapping[str, tuple[tuple[int, ...], str]]) -> dict[str, Any]:
    """The plan's results as Dask arrays that share one graph. `templates` gives each one's shape and dtype."""
    graph = Graph(plan.inputs)
    result = _result(graph, plan)
    return {
        name: graph.array(name, [result], [(size,) for size in shape], dtype)
        for name, (shape, dtype) in templates.items()
    }


def delayed(plan: Plan[Any]) -> Delayed:
    """The plan's result, of whatever kind, for the caller to compute."""
    graph = Graph(plan.inputs)
    return graph.delayed(_result(graph, plan))


def tiled_arrays(stage: TiledStage, inputs: Inputs, read_once: Collection[str] = ()) -> dict[str, Any]:
    """The stage's outputs as Dask arrays, each block of which needs only the tasks of its own tile."""
    graph = Graph(inputs, read_once)
    settings, tiles = graph.data(stage), []
    for tile in range(len(stage.grid)):
        units = range(tile * stage.pieces, (tile + 1) * stage.pieces)
        regions = {unit: [graph.region(*read) for read in stage.reads(unit)] for unit in units}
        if stage.pieces == 1:
            tiles.append(graph.task(stage.name, _whole_tile, settings, tile, *regions[tile]))
        else:
            pieces = [graph.task(stage.name, _run, settings, unit, {}, *regions[unit]) for unit in units]
            tiles.append(graph.task("tile", _blocks, settings, tile, graph.merged("merge", _merge, settings, pieces)))
    return {
        name: graph.array(name, tiles, [*([size] for size in leading), *stage.grid.chunks], float)
        for name, leading in stage.outputs.items()
    }


class Graph:
    """Tasks that read boxes of some inputs. Those inputs that are `read_once` pass by the cache of blocks."""

    def __init__(self, inputs: Inputs, read_once: Collection[str] = ()) -> None:
        self.token = uuid.uuid4().hex
        self.label = f"plan-{self.token}"
        self._tasks: dict[Any, Any] = {}
        self._inputs = {name: _as_lazy(source) for name, source in inputs.items()}
        self._grids = {name: Grid(lazy.chunks) for name, lazy in self._inputs.items()}
        self._read_once = read_once
        self._regions: dict[Any, TaskRef] = {}

    def task(self, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (f"{name}-{self.token}", len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def data(self, value: Any) -> TaskRef:
        key = (f"settings-{self.token}", len(self._tasks))
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def merged(self, name: str, merge: Callable[..., Any], settings: TaskRef, nodes: Sequence[TaskRef]) -> TaskRef:
        """The root of the fixed tree of merges above some tasks."""
        while len(nodes) > 1:
            nodes = [self.task(name, merge, settings, *nodes[at.start : at.stop]) for at in branches(len(nodes))]
        return nodes[0]

    def region(self, name: str, box: Box) -> TaskRef:
        """A task that gives a unit access to a box. Units share these, which keeps the edges of the graph few."""
        lazy, grid = self._inputs[name], self._grids[name]
        is_stored = store_behind(lazy) is not None
        region = (name, None if is_stored else tuple((span.start, span.stop) for span in box))
        if region not in self._regions:
            if name not in self._regions:
                self._regions[name] = self.data((name, grid, lazy.dtype))
            about = self._regions[name]
            if is_stored:  # units read for themselves, so no block waits in memory for a later stage
                opening = _direct if name in self._read_once else _stored
                self._regions[region] = self.task("open", opening, about, TaskRef(f"original-{lazy.name}"))
            else:
                touched = tuple(grid.touched_by(box))
                blocks = (TaskRef((lazy.name, *index)) for index in touched)
                self._regions[region] = self.task("gather", _gathered, about, self.data(touched), *blocks)
        return self._regions[region]

    def array(self, name: str, states: Sequence[TaskRef], chunks: Sequence[Sequence[int]], dtype: Any) -> Any:
        """The Dask array whose blocks, in C order, are the value `name` of each state. Add all tasks first."""
        label = f"{name}-{self.token}"
        keys = ((label, *index) for index in np.ndindex(*map(len, chunks)))
        layer: dict[Any, Task] = {key: Task(key, _pick, state, name) for key, state in zip(keys, states, strict=True)}
        shared = self._shared
        whole = HighLevelGraph({**shared.layers, label: layer}, {**shared.dependencies, label: {self.label}})
        return da.Array(whole, label, tuple(map(tuple, chunks)), meta=np.empty((0,) * len(chunks), dtype))

    def delayed(self, task: TaskRef) -> Delayed:
        """Add all tasks first."""
        return Delayed(task.key, self._shared, layer=self.label)

    @cached_property
    def _shared(self) -> HighLevelGraph:
        return HighLevelGraph.from_collections(self.label, self._tasks, list(self._inputs.values()))


def _inputs_from(regions: Sequence[tuple[str, Source]]) -> Inputs:
    """The inputs of a task, from what its `Graph.region`s gave."""
    inputs: dict[str, Source] = {}
    for name, source in regions:
        earlier = inputs.get(name)
        inputs[name] = earlier | source if isinstance(earlier, ComputedBlocks) else source
    return inputs


def _result(graph: Graph, plan: Plan[Any]) -> TaskRef:
    results: dict[str, TaskRef] = {}
    for stage in plan.stages:
        results[stage.name] = _stage(graph, stage, _known(graph, results, stage.needs))
    return graph.task("finish", _finish, graph.data(plan.finish), _known(graph, results, tuple(results)))


def _known(graph: Graph, results: Mapping[str, TaskRef], names: tuple[str, ...]) -> TaskRef:
    return graph.task("known", _zipped, graph.data(names), *(results[name] for name in names))


def _stage(graph: Graph, stage: Stage, known: TaskRef) -> TaskRef:
    settings = graph.data(stage)
    nodes = [
        graph.task(stage.name, _run, settings, unit, known, *(graph.region(*read) for read in stage.reads(unit)))
        for unit in range(stage.units)
    ]
    return graph.task("conclude", _conclude, settings, graph.merged("merge", _merge, settings, nodes), known)


def _as_lazy(source: Source) -> Any:
    return source if is_lazy(source) else da.from_array(source, _BLOCK_BYTES_OF_NUMPY_INPUT, name=False)


def _stored(about: tuple[str, Grid, Any], store: Source) -> tuple[str, Source]:
    return about[0], StoredBlocks(about[1], store)


def _direct(about: tuple[str, Grid, Any], store: Source) -> tuple[str, Source]:
    return about[0], Direct(store)


def _gathered(about: tuple[str, Grid, Any], touched: tuple[BlockIndex, ...], *blocks: Array) -> tuple[str, Source]:
    return about[0], ComputedBlocks(about[1], about[2], dict(zip(touched, blocks, strict=True)))


def _run(stage: Stage, unit: int, known: StageResults, *regions: tuple[str, Source]) -> PartialResult:
    return Unit(stage, unit, _inputs_from(regions), known).run() if stage.wanted(known) else {}


def _whole_tile(stage: TiledStage, tile: int, *regions: tuple[str, Source]) -> PartialResult:
    return _blocks(stage, tile, _run(stage, tile, {}, *regions))


def _blocks(stage: TiledStage, tile: int, merged: PartialResult) -> PartialResult:
    return stage.blocks(stage.grid.numbered(tile), merged)


def _merge(stage: Stage, *states: PartialResult) -> PartialResult:
    return reduce(stage.merge, states) if any(states) else {}


def _conclude(stage: Stage, merged: PartialResult, known: StageResults) -> PartialResult:
    return stage.conclude(merged, known) if stage.wanted(known) else {}


def _zipped(names: tuple[str, ...], *states: PartialResult) -> StageResults:
    return dict(zip(names, states, strict=True))


def _finish(finish: Callable[[StageResults], PartialResult], known: StageResults) -> PartialResult:
    return finish(known)


def _pick(result: PartialResult, name: str) -> Array:
    return result[name]
