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
from distscore.gram.devices import DEVICES, Device, DeviceName
from distscore.gram.groups import Grouping
from distscore.gram.linear.counting import CountingMethod
from distscore.gram.linear.fast_method import FastMethod, SumRequest
from distscore.gram.linear.sketching import SketchingMethod
from distscore.gram.linear.sorting import SortingMethod
from distscore.gram.long_runs import warn_if_long
from distscore.gram.median import MEDIAN_STAGE, median_stages
from distscore.gram.pairs import Between, Pairs
from distscore.gram.samples import Samples
from distscore.gram.survey import SampleSurvey
from distscore.gram.tables import assemble_table
from distscore.kernels.kernels import BandwidthKernel, Kernel, Polynomial, require_kernel
from distscore.kernels.pairwise import SMALLEST, Precision

Method: TypeAlias = Literal["auto", "direct"]

_FAST_METHODS: tuple[type[FastMethod], ...] = (CountingMethod, SortingMethod, SketchingMethod)  # tried in this order
_SECONDS_WORTH_A_FAST_METHOD = 7e-4


@dataclass(frozen=True)
class SumOptions:
    """How to sum a kernel."""

    kernel: Kernel
    method: Method = "auto"
    precision: Precision = "float64"
    seed: int = 0
    device_name: DeviceName = "cpu"

    def __post_init__(self) -> None:
        require_kernel(self.kernel)
        require_choice("method", self.method, ("auto", "direct"))
        require_choice("precision", self.precision, ("float64", "float32"))
        require_choice("device", self.device_name, DEVICES)
        object.__setattr__(self, "seed", seed_of(self.seed))

    @property
    def device(self) -> Device:
        return DEVICES[self.device_name](self.precision)

    @property
    def dims(self) -> tuple[str, ...]:
        """The dimensions that the kernel gives to a result."""
        return ("bandwidth",) if self.kernel.bandwidths else ()

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes that record these options in a result."""
        return {"kernel": repr(self.kernel), "precision": self.precision}


@dataclass(frozen=True)
class GramPlan:
    """The stages that compute a table, cross sums or both, and the way to get those from the stages' results.

    The *table* has the kernel's sum between every two groups of the `sources`. *Cross sums* are its sums between all
    the rows of one source and each set of the `targets`.
    """

    options: SumOptions
    sides: tuple[Samples, ...]  # these are surveyed, and decide a median bandwidth
    fewest_rows: int = 1
    sources: tuple[Grouping, ...] = ()
    table_stages: tuple[Pairs, ...] = ()  # by the direct method; none if no table is wanted
    targets: Samples | None = None
    extra_stages: tuple[Stage, ...] = ()  # run once the sides are surveyed and the bandwidth is known
    approximation: str | None = None  # recorded in place of the method

    @cached_property
    def surveys(self) -> tuple[SampleSurvey, ...]:
        return tuple(SampleSurvey(side, self.options.kernel, self.fewest_rows) for side in self.sides)

    def fast_method_used(self, known: StageResults) -> FastMethod | None:
        """The method that computed the sums, or None if it was the direct one."""
        method = self._fast_method
        if method is None:
            return None
        if method.choice_stage is not None and not known[method.choice_stage]:
            return None
        return method

    def table(self, known: StageResults) -> Array:
        """Sums over the ordered pairs of two different rows, as (bandwidth, group, group)."""
        method = self.fast_method_used(known)
        if method is None:
            return require_finite(assemble_table(self.sources, self.options.kernel, known))
        return require_finite(method.table(known))

    def cross_sums(self, source: int, known: StageResults) -> Array:
        """The cross sums of the source with this number, as (bandwidth, set of the targets)."""
        method = self.fast_method_used(known)
        stages = self._direct_cross_stages if method is None else method.cross_stages
        return require_finite(known[stages[source].name]["sums"])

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
        """The computation that runs the stages on the given sides, and then `finish`, which returns the `fields`.

        Fields may lie along `bandwidth`, the dimensions in `sizes`, and if `by_set` the first side's set dimensions.
        """
        kernel = self.options.kernel
        first = given[0]
        stages = self._list_stages()
        if self.sources:  # without any, nothing is summed exactly
            warn_if_long(sum(stage.seconds for stage in stages if not stage.is_fallback))
        inputs = {name: source for side in given for name, source in side.inputs.items()}
        cells = first.samples.sets + sum(source.expected_groups for source in self.sources) ** 2
        plan = Plan(inputs, stages, partial(self._finish, finish), result_memory=256 * cells * kernel.outputs)

        all_sizes = {"bandwidth": kernel.outputs, **first.set_sizes}
        all_sizes.update(sizes or {})
        all_coords = first.set_coords if by_set else {}
        all_coords.update(coords or {})
        all_fields = dict(fields)
        all_fields["method"] = Field((), {"long_name": "how the kernel was summed"}, "U16", is_detail=True)
        if kernel.needs_median:
            all_fields["bandwidth"] = Field((), {"long_name": "median distance"}, is_coordinate=True)
        elif isinstance(kernel, BandwidthKernel):
            all_coords["bandwidth"] = np.array(kernel.bandwidth)
        return Computation(plan, Layout(all_fields, all_sizes, all_coords))

    def _list_stages(self) -> list[Stage]:
        stages: list[Stage] = list(self.surveys)
        if self.options.kernel.needs_median:
            stages.extend(median_stages(self.surveys, self.options.seed))
        stages.extend(self.extra_stages)

        direct_stages = [*self.table_stages, *self._direct_cross_stages]
        method = self._fast_method
        if method is None:
            stages.extend(direct_stages)
            return stages
        stages.extend(method.preparation)
        if method.choice_stage is not None:  # the data may yet rule the method out
            stages.extend(replace(stage, unless=method.choice_stage) for stage in direct_stages)
        stages.extend(method.work)
        return stages

    @cached_property
    def _direct_cross_stages(self) -> tuple[Between, ...]:
        if self.targets is None:
            return ()
        options = self.options
        return tuple(
            Between(self.targets, source.samples.pooled, options.kernel, options.device) for source in self.sources
        )

    @cached_property
    def _fast_method(self) -> FastMethod | None:
        """The first fast method that promises to beat the direct one, if any does."""
        direct_seconds = self._estimate_direct_seconds()
        if self.options.method == "direct" or direct_seconds < _SECONDS_WORTH_A_FAST_METHOD:
            return None
        surveys = {survey.samples.name: survey for survey in self.surveys}
        request = SumRequest(
            kernel=self.options.kernel,
            sources=self.sources,
            surveys=tuple(surveys[source.samples.name] for source in self.sources),
            wants_table=bool(self.table_stages),
            targets=self.targets,
            direct_seconds=direct_seconds,
            seed=self.options.seed,
        )
        for method_class in _FAST_METHODS:
            method = method_class.for_request(request)
            if method is not None:
                return method
        return None

    def _estimate_direct_seconds(self) -> float:
        """The direct method's time for the table, or for the cross sums if no table is wanted."""
        seconds = sum(stage.seconds for stage in self.table_stages or self._direct_cross_stages)
        # `seconds_per_pair` overstates these two cases. They are corrected here so that the units stay the same.
        if self.options.precision == "float32":
            seconds *= 0.4
        if type(self.options.kernel) is Polynomial:
            seconds *= 0.5
        return seconds

    def _finish(self, finish: Callable[[StageResults], PartialResult], known: StageResults) -> PartialResult:
        largest = max(known[survey.name]["largest"] for survey in self.surveys)
        if 0 < largest < SMALLEST:
            raise InputError(f"Every value is smaller than {SMALLEST:g}, where squares vanish. Scale the data up.")
        values = {"method": np.array(self._name_method(known))}
        if MEDIAN_STAGE in known:
            values["bandwidth"] = known[MEDIAN_STAGE]["median"]
        with one_blas_thread():
            return values | finish(known)

    def _name_method(self, known: StageResults) -> str:
        if self.approximation is not None:
            return self.approximation
        method = self.fast_method_used(known)
        return "direct" if method is None else method.name


def require_finite(sums: Array) -> Array:
    """Return the sums, or raise if any has overflowed."""
    if not np.isfinite(sums).all():
        raise InputError("The kernel's sums overflow. Scale the data or the weights down, or lower the degree.")
    return sums
