"""Turns a plan into a Dask graph: a task for each unit, and the fixed tree of merges above them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from distscore.core.arrays import Array, Box, Source, StoredArray, is_lazy
from distscore.core.blocks import BlockCache, BlockIndex, CachedBlocks, ComputedBlocks, Grid
from distscore.engine.fold import branches
from distscore.engine.plan import Inputs, PartialResult, Plan, Stage, StageResults
from distscore.engine.rounds import Unit
from distscore.engine.tiled import TiledStage
from distscore.engine.tokens import token_of
from distscore.io.dask_arrays import stored_array_behind

_BLOCK_BYTES_OF_NUMPY_INPUT = "16MiB"


def arrays(plan: Plan[PartialResult], templates: Mapping[str, tuple[tuple[int, ...], str]]) -> dict[str, Any]:
    """The plan's results as Dask arrays that share one graph. `templates` gives each one's shape and dtype."""
    graph = Graph(plan.inputs, settings=(plan.stages, plan.finish, templates))
    result = _add_plan(graph, plan)
    return {
        name: graph.array(name, [result], [(size,) for size in shape], dtype)
        for name, (shape, dtype) in templates.items()
    }


def delayed(plan: Plan[Any]) -> Delayed:
    """The plan's result, of whatever kind, for the caller to compute."""
    graph = Graph(plan.inputs, settings=(plan.stages, plan.finish))
    return graph.delayed(_add_plan(graph, plan))


def tiled_arrays(stage: TiledStage, inputs: Inputs, read_once: Collection[str] = ()) -> dict[str, Any]:
    """The stage's outputs as Dask arrays, each block of which needs only the tasks of its own tile."""
    graph = Graph(inputs, settings=stage, read_once=read_once)
    stage_node = graph.data(stage)
    tiles = []
    for tile in range(len(stage.grid)):
        units = range(tile * stage.pieces, (tile + 1) * stage.pieces)
        regions = {unit: [graph.region(*read) for read in stage.reads(unit)] for unit in units}
        if stage.pieces == 1:
            tiles.append(graph.task(stage.name, _run_tile, stage_node, tile, *regions[tile]))
        else:
            pieces = [graph.task(stage.name, _run_unit, stage_node, unit, {}, *regions[unit]) for unit in units]
            tiles.append(graph.task("tile", _blocks_of_tile, stage_node, tile, graph.merge(stage_node, pieces)))
    return {
        name: graph.array(name, tiles, [*([size] for size in leading), *stage.grid.chunks], float)
        for name, leading in stage.outputs.items()
    }


class _Region(NamedTuple):
    """What a unit is handed for one of its reads."""

    name: str
    source: Source


class Graph:
    """The tasks of one lazy call. Their keys follow from the inputs and from `settings`, which must decide the rest.

    Units read a stored input for themselves, so that no block waits in memory for a later stage. They do so through
    a cache, unless the input is `read_once`. Of any other input, Dask hands them the blocks that they need.
    """

    def __init__(self, inputs: Inputs, settings: Any, read_once: Collection[str] = ()) -> None:
        self._stored: dict[str, StoredArray] = {}
        self._computed: dict[str, Any] = {}
        identities: dict[str, Any] = {}
        for name, source in inputs.items():
            array = source if is_lazy(source) else _from_numpy(source)
            identities[name] = array
            stored = array if isinstance(array, StoredArray) else stored_array_behind(array)
            if stored is None:
                self._computed[name] = array
            else:
                self._stored[name] = stored
        self._token = token_of(identities, settings, sorted(read_once))
        self._layer = f"plan-{self._token}"
        self._read_once = read_once
        self._grids = {name: Grid(lazy.chunks) for name, lazy in self._computed.items()}
        self._tasks: dict[Any, Any] = {}
        self._regions: dict[Any, TaskRef] = {}

    def task(self, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = self._next_key(name)
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def data(self, value: Any) -> TaskRef:
        key = self._next_key("settings")
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def merge(self, stage_node: TaskRef, nodes: Sequence[TaskRef]) -> TaskRef:
        """The root of the fixed tree of merges above some tasks."""
        while len(nodes) > 1:
            nodes = [self.task("merge", _merge, stage_node, *nodes[at.start : at.stop]) for at in branches(len(nodes))]
        return nodes[0]

    def region(self, name: str, box: Box) -> TaskRef:
        """A task that gives a unit access to a box. Units share these, which keeps the edges of the graph few."""
        if name in self._stored:
            if name not in self._regions:
                self._regions[name] = self._open(name)
            return self._regions[name]
        region = (name, *((span.start, span.stop) for span in box))
        if region not in self._regions:
            self._regions[region] = self._gather(name, box)
        return self._regions[region]

    def array(self, name: str, states: Sequence[TaskRef], chunks: Sequence[Sequence[int]], dtype: Any) -> Any:
        """The Dask array whose blocks, in C order, are the value `name` of each state. Add all tasks first."""
        label = f"{name}-{token_of(self._token, name)}"  # a token of its own, since a stage may have the same name
        keys = ((label, *index) for index in np.ndindex(*map(len, chunks)))
        layer: dict[Any, Task] = {key: Task(key, _pick, state, name) for key, state in zip(keys, states, strict=True)}
        shared = self._shared
        whole = HighLevelGraph({**shared.layers, label: layer}, {**shared.dependencies, label: {self._layer}})
        return da.Array(whole, label, tuple(map(tuple, chunks)), meta=np.empty((0,) * len(chunks), dtype))

    def delayed(self, task: TaskRef) -> Delayed:
        """Add all tasks first."""
        return Delayed(task.key, self._shared, layer=self._layer)

    def _next_key(self, name: str) -> tuple[str, int]:
        return f"{name}-{self._token}", len(self._tasks)

    def _open(self, name: str) -> TaskRef:
        if name in self._read_once:
            return self.data(_Region(name, self._stored[name]))
        return self.task("open", _open_cached, self.data(_Region(name, self._stored[name])), self._cache)

    def _gather(self, name: str, box: Box) -> TaskRef:
        lazy = self._computed[name]
        touched = tuple(self._grids[name].touched_by(box))
        blocks = [TaskRef((lazy.name, *index)) for index in touched]
        return self.task("gather", _gather_blocks, self._layouts[name], self.data(touched), *blocks)

    @cached_property
    def _cache(self) -> TaskRef:
        """Being a task's result, the cache is new at each `compute`, and Dask drops it after the last unit."""
        return self.task("cache", BlockCache)

    @cached_property
    def _layouts(self) -> dict[str, TaskRef]:
        return {name: self.data((name, self._grids[name], lazy.dtype)) for name, lazy in self._computed.items()}

    @cached_property
    def _shared(self) -> HighLevelGraph:
        return HighLevelGraph.from_collections(self._layer, self._tasks, list(self._computed.values()))


def _from_numpy(values: Source) -> Any:
    """Dask copies the values, so the token stays true if the caller changes them."""
    return da.from_array(values, _BLOCK_BYTES_OF_NUMPY_INPUT, name=f"array-{token_of(values)}")


def _add_plan(graph: Graph, plan: Plan[Any]) -> TaskRef:
    results: dict[str, TaskRef] = {}
    for stage in plan.stages:
        results[stage.name] = _add_stage(graph, stage, _add_known(graph, results, stage.needs))
    return graph.task("finish", _finish, graph.data(plan.finish), _add_known(graph, results, tuple(results)))


def _add_known(graph: Graph, results: Mapping[str, TaskRef], names: tuple[str, ...]) -> TaskRef:
    """A task that gives the results of some stages, by name."""
    return graph.task("known", _by_name, graph.data(names), *(results[name] for name in names))


def _add_stage(graph: Graph, stage: Stage, known: TaskRef) -> TaskRef:
    stage_node = graph.data(stage)
    units = []
    for unit in range(stage.units):
        regions = [graph.region(*read) for read in stage.reads(unit)]
        units.append(graph.task(stage.name, _run_unit, stage_node, unit, known, *regions))
    return graph.task("conclude", _conclude, stage_node, graph.merge(stage_node, units), known)


# The functions below are the tasks.


def _open_cached(region: tuple[str, StoredArray], cache: BlockCache) -> _Region:
    name, array = region
    return _Region(name, CachedBlocks(name, array, cache))


def _gather_blocks(layout: tuple[str, Grid, Any], touched: tuple[BlockIndex, ...], *blocks: Array) -> _Region:
    name, grid, dtype = layout
    return _Region(name, ComputedBlocks(grid, dtype, dict(zip(touched, blocks, strict=True))))


def _run_unit(stage: Stage, unit: int, known: StageResults, *regions: _Region) -> PartialResult:
    if not stage.wanted(known):
        return {}
    inputs: dict[str, Source] = {}
    for name, source in regions:
        earlier = inputs.get(name)
        inputs[name] = earlier | source if isinstance(earlier, ComputedBlocks) else source
    return Unit(stage, unit, inputs, known).run()


def _run_tile(stage: TiledStage, tile: int, *regions: _Region) -> PartialResult:
    return _blocks_of_tile(stage, tile, _run_unit(stage, tile, {}, *regions))


def _blocks_of_tile(stage: TiledStage, tile: int, merged: PartialResult) -> PartialResult:
    return stage.blocks(stage.grid.numbered(tile), merged)


def _merge(stage: Stage, *states: PartialResult) -> PartialResult:
    return reduce(stage.merge, states) if any(states) else {}


def _conclude(stage: Stage, merged: PartialResult, known: StageResults) -> PartialResult:
    return stage.conclude(merged, known) if stage.wanted(known) else {}


def _by_name(names: tuple[str, ...], *states: PartialResult) -> StageResults:
    return dict(zip(names, states, strict=True))


def _finish(finish: Callable[[StageResults], PartialResult], known: StageResults) -> PartialResult:
    return finish(known)


def _pick(result: PartialResult, name: str) -> Array:
    return result[name]
