"""Runs several plans as one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from distscore.core.arrays import Box
from distscore.engine.plan import Inputs, PartialResult, Plan, Stage, StageResults


def combine_plans(plans: Mapping[str, Plan[PartialResult]]) -> Plan[list[PartialResult]]:
    """One plan whose result lists the results of these, in order.

    Each key is put before the names of its plan's stages. Inputs of the same name must be the same.
    """
    inputs = {name: source for plan in plans.values() for name, source in plan.inputs.items()}
    stages = [_Prefixed(stage, f"{name}: ") for name, plan in plans.items() for stage in plan.stages]
    finish = partial(_finish, {f"{name}: ": plan.finish for name, plan in plans.items()})
    return Plan(inputs, stages, finish, sum(plan.result_memory for plan in plans.values()))


@dataclass(frozen=True)
class _Prefixed(Stage):
    """A stage under a longer name, which still sees earlier results under their own names."""

    stage: Stage
    prefix: str

    @property
    def name(self) -> str:
        return self.prefix + self.stage.name

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(self.prefix + name for name in self.stage.needs)

    @property
    def units(self) -> int:
        return self.stage.units

    @property
    def seconds(self) -> float:
        return self.stage.seconds

    @property
    def memory(self) -> int:
        return self.stage.memory

    @property
    def is_fallback(self) -> bool:
        return self.stage.is_fallback

    @property
    def advice(self) -> str:
        return self.stage.advice

    def wanted(self, known: StageResults) -> bool:
        return self.stage.wanted(_own(self.prefix, known))

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.stage.reads(unit)

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        return self.stage.run(unit, inputs, _own(self.prefix, known))

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return self.stage.merge(earlier, later)

    def conclude(self, merged: PartialResult, known: StageResults) -> PartialResult:
        return self.stage.conclude(merged, _own(self.prefix, known))


def _own(prefix: str, known: StageResults) -> StageResults:
    """The results of one of the plans, under the names that it gave them."""
    return {name.removeprefix(prefix): state for name, state in known.items() if name.startswith(prefix)}


def _finish(
    finishes: Mapping[str, Callable[[StageResults], PartialResult]], known: StageResults
) -> list[PartialResult]:
    return [finish(_own(prefix, known)) for prefix, finish in finishes.items()]
