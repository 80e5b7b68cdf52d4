"""Runs a plan at once, on all cores, without the cost of importing Dask or building a graph."""

from collections.abc import Sequence

from distscore.core.threads import on_all_cores, one_blas_thread
from distscore.engine.plan import Plan, Result
from distscore.engine.rounds import Accept, Unit, carry_out

SECONDS_WORTH_THREADS = 0.001


def compute(plan: Plan[Result]) -> Result:
    with one_blas_thread():
        return carry_out(plan, _run_units)


def _run_units(units: Sequence[Unit], accept: Accept) -> None:
    seconds = sum(unit.stage.seconds for unit in units if unit.number == 0)
    mapper = on_all_cores if len(units) > 1 and seconds > SECONDS_WORTH_THREADS else map
    for unit, state in zip(units, mapper(Unit.run, units), strict=True):
        accept(unit, state)
