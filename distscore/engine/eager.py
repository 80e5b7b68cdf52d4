"""Runs a plan at once, on all cores, without the cost of importing Dask or building a graph."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from distscore.core.arrays import Array, Box
from distscore.core.threads import on_all_cores, one_blas_thread
from distscore.engine.fold import Fold
from distscore.engine.plan import Inputs, PartialResult, Plan, Result
from distscore.engine.rounds import Accept, Unit, run_plan
from distscore.engine.tiled import TiledStage

_SECONDS_WORTH_THREADS = 0.001


def compute(plan: Plan[Result]) -> Result:
    with one_blas_thread():
        return run_plan(plan, _run_units)


def compute_tiles(stage: TiledStage, inputs: Inputs) -> dict[str, Array]:
    """Each output of the stage, as one array."""
    arrays: dict[str, Any] = {name: np.empty((*leading, *stage.grid.shape)) for name, leading in stage.outputs.items()}

    def keep(tile: Box, merged: PartialResult) -> None:
        for name, block in stage.blocks(tile, merged).items():
            arrays[name][..., *tile] = block

    def run(unit: int) -> PartialResult:
        return stage.run(unit, inputs, {})

    def run_and_keep(unit: int) -> None:
        keep(stage.grid.numbered(unit), run(unit))

    mapper = _mapper(stage.units, stage.seconds)
    with one_blas_thread():
        if stage.pieces == 1:  # the threads then share the copying too
            for _ in mapper(run_and_keep, range(stage.units)):
                pass
            return arrays
        pieces = mapper(run, range(stage.units))
        for tile in stage.grid:
            fold = Fold(stage, stage.pieces)
            for piece in range(stage.pieces):
                fold.add(piece, next(pieces))
            keep(tile, fold.merged)
    return arrays


def _run_units(units: Sequence[Unit], accept: Accept) -> None:
    stages = [unit.stage for unit in units if unit.number == 0]
    mapper = _mapper(len(units), sum(stage.seconds for stage in stages))
    for unit, state in zip(units, mapper(Unit.run, units), strict=True):
        accept(unit, state)


def _mapper(units: int, seconds: float) -> Callable[..., Iterator[Any]]:
    return on_all_cores if units > 1 and seconds > _SECONDS_WORTH_THREADS else map
