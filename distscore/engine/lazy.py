"""Turns a plan into a Dask graph: a task for each unit, and the fixed tree of merges above them."""

import uuid
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from distscore.arrays import Array, Box, Source, is_lazy
from distscore.blocks import BlockIndex, ComputedBlocks, Grid, StoredBlocks, store_behind
from distscore.engine.fold import branches
from distscore.engine.plan import Known, Plan, Stage, State
from distscore.engine.rounds import Unit

_BLOCK_BYTES_OF_NUMPY_INPUT = "16MiB"


def arrays(plan: Plan[State], templates: Mapping[str, tuple[tuple[int, ...], str]]) -> dict[str, Any]:
    """The plan's results as Dask arrays that share one graph. `templates` gives each one's shape and dtype."""
    graph = _Graph(plan)
    results = {}
    for name, (shape, dtype) in templates.items():
        label = f"{name}-{graph.token}"
        key = (label, *(0 for _ in shape))
        layer: dict[Any, Task] = {key: Task(key, _pick, graph.result, name)}
        whole = HighLevelGraph({**graph.layers, label: layer}, {**graph.dependencies, label: {graph.label}})
        results[name] = da.Array(whole, label, [(size,) for size in shape], meta=np.empty((0,) * len(shape), dtype))
    return results


class _Graph:
    def __init__(self, plan: Plan[State]) -> None:
        self.token = uuid.uuid4().hex
        self.label = f"plan-{self.token}"
        self._tasks: dict[Any, Any] = {}
        self._inputs = {name: _as_lazy(source) for name, source in plan.inputs.items()}
        self._grids = {name: Grid(lazy.chunks) for name, lazy in self._inputs.items()}
        self._regions: dict[Any, TaskRef] = {}
        self._results: dict[str, TaskRef] = {}
        for stage in plan.stages:
            self._results[stage.name] = self._stage(stage)
        self.result = self._task("finish", _finish, self._data(plan.finish), self._known(tuple(self._results)))
        whole = HighLevelGraph.from_collections(self.label, self._tasks, list(self._inputs.values()))
        self.layers, self.dependencies = whole.layers, whole.dependencies

    def _task(self, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (f"{name}-{self.token}", len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def _data(self, value: Any) -> TaskRef:
        key = (f"settings-{self.token}", len(self._tasks))
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def _known(self, names: tuple[str, ...]) -> TaskRef:
        return self._task("known", _zipped, self._data(names), *(self._results[name] for name in names))

    def _stage(self, stage: Stage) -> TaskRef:
        settings, known = self._data(stage), self._known(stage.needs)
        nodes = [
            self._task(stage.name, _run, settings, unit, known, *(self._region(*read) for read in stage.reads(unit)))
            for unit in range(stage.units)
        ]
        while len(nodes) > 1:
            nodes = [self._task("merge", _merge, settings, *nodes[at.start : at.stop]) for at in branches(len(nodes))]
        return self._task("conclude", _conclude, settings, nodes[0], known)

    def _region(self, name: str, box: Box) -> TaskRef:
        """A task that gives a unit access to a box. Units share these, which keeps the edges of the graph few."""
        lazy, grid = self._inputs[name], self._grids[name]
        is_stored = store_behind(lazy) is not None
        region = (name, None if is_stored else tuple((span.start, span.stop) for span in box))
        if region not in self._regions:
            if name not in self._regions:
                self._regions[name] = self._data((name, grid, lazy.dtype))
            about = self._regions[name]
            if is_stored:  # units read for themselves, so no block waits in memory for a later stage
                self._regions[region] = self._task("open", _stored, about, TaskRef(f"original-{lazy.name}"))
            else:
                touched = tuple(grid.touched_by(box))
                blocks = (TaskRef((lazy.name, *index)) for index in touched)
                self._regions[region] = self._task("gather", _gathered, about, self._data(touched), *blocks)
        return self._regions[region]


def _as_lazy(source: Source) -> Any:
    return source if is_lazy(source) else da.from_array(source, _BLOCK_BYTES_OF_NUMPY_INPUT, name=False)


def _stored(about: tuple[str, Grid, Any], store: Source) -> tuple[str, Source]:
    return about[0], StoredBlocks(about[1], store)


def _gathered(about: tuple[str, Grid, Any], touched: tuple[BlockIndex, ...], *blocks: Array) -> tuple[str, Source]:
    return about[0], ComputedBlocks(about[1], about[2], dict(zip(touched, blocks, strict=True)))


def _run(stage: Stage, unit: int, known: Known, *regions: tuple[str, Source]) -> State:
    if not stage.wanted(known):
        return {}
    inputs: dict[str, Source] = {}
    for name, source in regions:
        earlier = inputs.get(name)
        inputs[name] = earlier | source if isinstance(earlier, ComputedBlocks) else source
    return Unit(stage, unit, inputs, known).run()


def _merge(stage: Stage, *states: State) -> State:
    return reduce(stage.merge, states) if any(states) else {}


def _conclude(stage: Stage, merged: State, known: Known) -> State:
    return stage.conclude(merged, known) if stage.wanted(known) else {}


def _zipped(names: tuple[str, ...], *states: State) -> Known:
    return dict(zip(names, states, strict=True))


def _finish(finish: Callable[[Known], State], known: Known) -> State:
    return finish(known)


def _pick(result: State, name: str) -> Array:
    return result[name]
