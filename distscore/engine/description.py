"""Describes a plan's units, work and memory, without running it."""

from typing import Any

from dask.utils import format_bytes, format_time

from distscore.engine.executors.local import ExecutionOptions
from distscore.engine.memory import MemoryProjection
from distscore.engine.plan import Plan, Stage
from distscore.engine.rounds import Unit


def describe_plan(plan: Plan[Any], execution: ExecutionOptions) -> str:
    """The text that `distscore plan` prints. Raises if the plan cannot fit, or if a sample of the input is bad."""
    projection = MemoryProjection.of(plan)
    workers = execution.local_workers(projection) if execution.is_local else None
    for stage in plan.stages:
        if not stage.needs and list(stage.reads(0)):  # its first unit is that sample
            Unit(stage, 0, plan.inputs, {}).run()
    fallback = [stage for stage in plan.stages if stage.is_fallback]
    usual = [stage for stage in plan.stages if not stage.is_fallback]
    width = max(len(stage.name) for stage in plan.stages)
    lines = [f"{'stage':{width}}  {'units':>9}  {'core time':>12}  {'unit memory':>12}"]
    lines += [_line(stage, width) for stage in usual]
    lines += ["", f"Work: {_work(usual)}."]
    if fallback:
        lines.append(f"If the first passes show that the data do not suit this method: {_work(fallback)}.")
        lines += dict.fromkeys(stage.advice for stage in fallback if stage.advice)
    if workers is None:
        lines.append(f"Memory: up to {format_bytes(projection.worker(1))} on a worker of one thread.")
    else:
        peak = projection.peak(workers, processes=execution.uses_processes)
        noun = "worker" if workers == 1 else "workers"
        lines.append(f"Memory: up to {format_bytes(peak)} with {workers} {noun}.")
    return "\n".join(lines)


def _work(stages: list[Stage]) -> str:
    units = sum(stage.units for stage in stages)
    seconds = sum(stage.seconds for stage in stages)
    return f"{units:,} units, roughly {format_time(seconds)} of one core's time"


def _line(stage: Stage, width: int) -> str:
    return f"{stage.name:{width}}  {stage.units:9,}  {format_time(stage.seconds):>12}  {format_bytes(stage.memory):>12}"
