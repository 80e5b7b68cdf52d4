"""The plan for the Gram sums of two sides, on which MMD and the sample score are arithmetic."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from distscore.arrays import Array
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import Known, Plan, Stage, State
from distscore.errors import InputError, require_choice
from distscore.gram.arguments import Side, matched
from distscore.gram.median import MEDIAN, median_stages
from distscore.gram.pairs import Between, Within
from distscore.gram.survey import Survey
from distscore.kernels.kernels import BandwidthKernel, Kernel, require_kernel
from distscore.kernels.pairwise import SMALLEST, Precision

Method: TypeAlias = Literal["auto", "direct"]


class SideSums(NamedTuple):
    """One side's totals, for each of its sets. `off_diagonal` is (bandwidth, set), and counts both triangles."""

    count: Array  # type: ignore[assignment]
    omitted: Array
    weight: Array
    pair_weight: Array
    diagonal: Array
    off_diagonal: Array

    @property
    def whole(self) -> Array:
        return np.asarray(self.off_diagonal + self.diagonal)

    def mean(self, *, unbiased: bool) -> Array:
        """The mean kernel value between two rows of a set; if unbiased, between two different rows."""
        if not unbiased:
            return np.asarray(self.whole / self.weight**2)
        return self.off_diagonal / np.where(self.count > 1, self.pair_weight, np.nan)


class Sums(NamedTuple):
    x: SideSums
    y: SideSums
    between: Array  # (bandwidth, set of x)

    @property
    def mean_between(self) -> Array:
        return np.asarray(self.between / (self.x.weight * self.y.weight))


@dataclass(frozen=True)
class Summing:
    """How to sum a kernel."""

    kernel: Kernel
    method: Method = "auto"
    precision: Precision = "float64"
    seed: int = 0

    def __post_init__(self) -> None:
        require_kernel(self.kernel)
        require_choice("method", self.method, ("auto", "direct"))
        require_choice("precision", self.precision, ("float64", "float32"))
        if not isinstance(self.seed, int | np.integer) or self.seed < 0:
            raise InputError(f"The seed must be a whole number, zero or above, not {self.seed!r}.")

    @property
    def dims(self) -> tuple[str, ...]:
        return ("bandwidth",) if self.kernel.bandwidths else ()

    @property
    def attrs(self) -> dict[str, Any]:
        return {"kernel": repr(self.kernel), "precision": self.precision}


def from_sums(
    x: Side,
    y: Side,
    summing: Summing,
    fields: Mapping[str, Field],
    estimate: Callable[[Sums], State],
    *,
    within_y: bool = True,
    fewest_rows: int = 1,
) -> Computation:
    """The computation whose `fields` the function `estimate` makes from the Gram sums. x may hold many sets."""
    y, kernel = matched(x, y), summing.kernel
    surveys = [Survey(one.samples, kernel, fewest_rows) for one in (x, y)]
    between = Between(x.samples, y.samples, kernel, summing.precision)
    within = [Within(one.samples, one.samples, kernel, summing.precision) for one in ((x, y) if within_y else (x,))]
    stages: list[Stage] = [
        *surveys,
        *(median_stages(surveys, summing.seed) if kernel.needs_median else ()),
        between,
        *within,
    ]
    finish = partial(
        _finish, estimate, [stage.name for stage in surveys], between.name, [stage.name for stage in within]
    )
    plan = Plan({**x.inputs, **y.inputs}, stages, finish, result_memory=256 * x.samples.sets * kernel.outputs)

    sizes, coords = {"bandwidth": kernel.outputs, **x.set_sizes}, x.set_coords
    if kernel.needs_median:
        fields = {**fields, "bandwidth": Field((), {"long_name": "median distance"}, is_coordinate=True)}
    elif isinstance(kernel, BandwidthKernel):
        coords["bandwidth"] = np.array(kernel.bandwidth)
    return Computation(plan, Layout(fields, sizes, coords))


def _finish(
    estimate: Callable[[Sums], State], surveys: list[str], between: str, within: list[str], known: Known
) -> State:
    if 0 < max(known[name]["largest"] for name in surveys) < SMALLEST:
        raise InputError(f"Every value is smaller than {SMALLEST:g}, where squares vanish. Scale the data up.")
    triangles = [known[name]["sums"] for name in within]
    if not all(np.isfinite(sums).all() for sums in (known[between]["sums"], *triangles, known[surveys[0]]["diagonal"])):
        raise InputError("The kernel's sums overflow. Scale the data or the weights down, or lower the degree.")
    x, y = (
        SideSums(*(known[name][total] for total in SideSums._fields[:-1]), off_diagonal=2 * triangle)  # type: ignore[misc]
        for name, triangle in zip(surveys, [*triangles, np.array(np.nan)], strict=False)
    )
    median = {"bandwidth": known[MEDIAN]["distance"]} if MEDIAN in known else {}
    return estimate(Sums(x, y, known[between]["sums"])) | median
