"""Takes a plan through its stages, given a way to run units."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from distscore.core.threads import one_blas_thread
from distscore.engine.fold import Fold
from distscore.engine.plan import Inputs, PartialResult, Plan, Result, Stage, StageResults, needed_results


class Unit(NamedTuple):
    """All that a worker needs to run one unit."""

    stage: Stage
    number: int
    inputs: Inputs
    known: StageResults

    def run(self) -> PartialResult:
        with one_blas_thread():
            return self.stage.run(self.number, self.inputs, self.known)


Accept: TypeAlias = Callable[[Unit, PartialResult], None]
RunUnits: TypeAlias = Callable[[Sequence[Unit], Accept], None]


def run_plan(plan: Plan[Result], run_units: RunUnits) -> Result:
    """The plan's result. `run_units` must hand every unit's state to its second argument once, in any order."""
    known: dict[str, PartialResult] = {}
    for stages in plan.rounds():
        wanted = [stage for stage in stages if stage.wanted(needed_results(stage, known))]
        results = _run_round(wanted, plan.inputs, known, run_units)
        for stage in stages:
            known[stage.name] = results.get(stage.name, {})
    return plan.finish(known)


def _run_round(
    stages: Sequence[Stage], inputs: Inputs, known: StageResults, run_units: RunUnits
) -> dict[str, PartialResult]:
    folds = {stage.name: Fold(stage) for stage in stages}
    given = {stage.name: needed_results(stage, known) for stage in stages}
    units = [Unit(stage, number, inputs, given[stage.name]) for stage in stages for number in range(stage.units)]
    run_units(units, lambda unit, state: folds[unit.stage.name].add(unit.number, state))
    return {stage.name: stage.conclude(folds[stage.name].merged, given[stage.name]) for stage in stages}
