"""Assembles the stages that sum a kernel, by the method that suits the input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import numpy as np

from distscore.core.arrays import Array
from distscore.core.checks import seed_of
from distscore.core.errors import InputError, require_choice
from distscore.core.threads import one_blas_thread
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import PartialResult, Plan, Stage, StageResults
from distscore.gram.arguments import Side
from distscore.gram.devices import Cpu, Device
from distscore.gram.groups import Grouping
from distscore.gram.linear.counting import Counting
from distscore.gram.linear.fast_method import FastMethod, SumRequest
from distscore.gram.linear.sketching import Sketching
from distscore.gram.linear.sorting import Sorting
from distscore.gram.long_runs import warn_if_long
from distscore.gram.median import MEDIAN, median_stages
from distscore.gram.pairs import Between, Pairs
from distscore.gram.samples import Samples
from distscore.gram.survey import Survey
from distscore.gram.tables import assembled
from distscore.kernels.kernels import BandwidthKernel, Kernel, Polynomial, require_kernel
from distscore.kernels.pairwise import SMALLEST, Precision

Method: TypeAlias = Literal["auto", "direct"]

_SECONDS_WORTH_A_SHORTCUT = 7e-4


@dataclass(frozen=True)
class SumOptions:
    """How to sum a kernel."""

    kernel: Kernel
    method: Method = "auto"
    precision: Precision = "float64"
    seed: int = 0

    def __post_init__(self) -> None:
        require_kernel(self.kernel)
        require_choice("method", self.method, ("auto", "direct"))
        require_choice("precision", self.precision, ("float64", "float32"))
        object.__setattr__(self, "seed", seed_of(self.seed))

    @property
    def device(self) -> Device:
        return Cpu(self.precision)

    @property
    def dims(self) -> tuple[str, ...]:
        return ("bandwidth",) if self.kernel.bandwidths else ()

    @property
    def attrs(self) -> dict[str, Any]:
        return {"kernel": repr(self.kernel), "precision": self.precision}


@dataclass(frozen=True)
class GramPlan:
    """A table of sums over the groups of the `sources`, each source's sum at each set of the `targets`, or both."""

    summing: SumOptions
    sides: tuple[Samples, ...]  # all that are checked
    fewest_rows: int = 1
    sources: tuple[Grouping, ...] = ()
    tabulating: tuple[Pairs, ...] = ()  # the direct method's stages for the table; none if no table is wanted
    targets: Samples | None = None
    others: tuple[Stage, ...] = ()  # run once the sides are checked and the bandwidth is settled
    approximation: str | None = None  # recorded in place of the method

    @cached_property
    def surveys(self) -> tuple[Survey, ...]:
        return tuple(Survey(side, self.summing.kernel, self.fewest_rows) for side in self.sides)

    def is_direct(self, known: StageResults) -> bool:
        return self._shortcut is None or (self._shortcut.choice is not None and not known[self._shortcut.choice])

    def table(self, known: StageResults) -> Array:
        """Sums over the ordered pairs of two different rows, as (bandwidth, group, group)."""
        if self._shortcut is None or self.is_direct(known):
            return finite(assembled(self.sources, known))
        return finite(self._shortcut.table(known))

    def crossed(self, source: int, known: StageResults) -> Array:
        """As (bandwidth, set of the targets)."""
        if self._shortcut is None or self.is_direct(known):
            return finite(known[self._crossings[source].name]["sums"])
        return finite(known[self._shortcut.crossings[source]]["sums"])

    def computation(
        self,
        given: Sequence[Side],
        fields: Mapping[str, Field],
        finish: Callable[[StageResults], PartialResult],
        sizes: Mapping[str, int] | None = None,
        coords: Mapping[str, Any] | None = None,
        *,
        by_set: bool = True,
    ) -> Computation:
        """Results may lie along `bandwidth`, the `sizes`, and if `by_set` the first side's sets."""
        kernel, stages = self.summing.kernel, self._stages()
        if self.sources:  # without any, nothing is summed exactly
            warn_if_long(sum(stage.seconds for stage in stages if not stage.is_fallback))
        inputs = {name: source for one in given for name, source in one.inputs.items()}
        cells = given[0].samples.sets + sum(source.expected for source in self.sources) ** 2
        plan = Plan(inputs, stages, partial(self._finish, finish), result_memory=256 * cells * kernel.outputs)

        sizes = {"bandwidth": kernel.outputs, **given[0].set_sizes, **(sizes or {})}
        coords = {**(given[0].set_coords if by_set else {}), **(coords or {})}
        fields = {**fields, "method": Field((), {"long_name": "how the kernel was summed"}, "U16", is_detail=True)}
        if kernel.needs_median:
            fields["bandwidth"] = Field((), {"long_name": "median distance"}, is_coordinate=True)
        elif isinstance(kernel, BandwidthKernel):
            coords["bandwidth"] = np.array(kernel.bandwidth)
        return Computation(plan, Layout(fields, sizes, coords))

    def _stages(self) -> list[Stage]:
        median = median_stages(self.surveys, self.summing.seed) if self.summing.kernel.needs_median else []
        direct, shortcut = [*self.tabulating, *self._crossings], self._shortcut
        if shortcut is None:
            return [*self.surveys, *median, *self.others, *direct]
        fallback = [replace(stage, unless=shortcut.choice) for stage in direct if shortcut.choice]
        return [*self.surveys, *median, *self.others, *shortcut.preparation, *fallback, *shortcut.work]

    @cached_property
    def _crossings(self) -> list[Between]:
        targets, kernel, device = self.targets, self.summing.kernel, self.summing.device
        return [Between(targets, one.samples.pooled, kernel, device) for one in self.sources] if targets else []

    @cached_property
    def _shortcut(self) -> FastMethod | None:
        summing = self.summing
        seconds = sum(stage.seconds for stage in self.tabulating or self._crossings)
        # `seconds_per_pair` overstates these two, and must stay as it is since it numbers the units.
        seconds *= (0.4 if summing.precision == "float32" else 1) * (0.5 if type(summing.kernel) is Polynomial else 1)
        if summing.method == "direct" or seconds < _SECONDS_WORTH_A_SHORTCUT:
            return None
        by_name = {survey.samples.name: survey for survey in self.surveys}
        surveys = tuple(by_name[source.samples.name] for source in self.sources)
        question = SumRequest(
            summing.kernel, self.sources, surveys, bool(self.tabulating), self.targets, seconds, summing.seed
        )
        return Counting.offer(question) or Sorting.offer(question) or Sketching.offer(question)

    def _finish(self, finish: Callable[[StageResults], PartialResult], known: StageResults) -> PartialResult:
        if 0 < max(known[survey.name]["largest"] for survey in self.surveys) < SMALLEST:
            raise InputError(f"Every value is smaller than {SMALLEST:g}, where squares vanish. Scale the data up.")
        method = "direct" if self._shortcut is None or self.is_direct(known) else self._shortcut.method
        median = {"bandwidth": known[MEDIAN]["median"]} if MEDIAN in known else {}
        with one_blas_thread():
            return {"method": np.array(self.approximation or method), **median, **finish(known)}


def finite(sums: Array) -> Array:
    if not np.isfinite(sums).all():
        raise InputError("The kernel's sums overflow. Scale the data or the weights down, or lower the degree.")
    return sums
