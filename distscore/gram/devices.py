"""The hardware on which pairs are summed directly: what it costs, how much it takes at once, and how to call it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from distscore.core.arrays import Array, slices_up_to
from distscore.core.errors import InputError, RunError
from distscore.gram.samples import BLOCK_BYTES
from distscore.kernels.formulas import Formula
from distscore.kernels.kernels import CompiledKernel, Kernel
from distscore.kernels.pairwise import Precision, Runs, Spans

DeviceName: TypeAlias = Literal["cpu", "gpu"]

FEWEST_TABLE_POINTS = 1024
_CACHED_SUMS = 2**16
_MOST_GPU_FEATURES = 2**18  # so that 32 bits can number the values of a block


@dataclass(frozen=True)
class Device(ABC):
    """Sums pairs on one kind of hardware. Sizes and costs are constants, since they decide a job's units."""

    precision: Precision = "float64"

    most_block_rows: ClassVar[int]  # that one call is given
    block_bytes: ClassVar[int]  # likewise
    fewest_panel_rows: ClassVar[int]  # below this, laying out the rows costs a noticeable share of the pairs' time
    block_copies: ClassVar[int]  # that a unit holds in main memory at its peak

    @abstractmethod
    def require_support(self, kernel: Kernel, features: int) -> None:
        """Raises if the device cannot sum this kernel."""

    @abstractmethod
    def seconds_per_pair(self, kernel: Kernel, features: int) -> float:
        """A rough cost, for sizing units."""

    @abstractmethod
    def sums_at(self, kernel: Kernel, points: Array, sources: Array, weights: Array, spans: Spans | None) -> Array:
        """The weighted sum over the sources at each point, as in `Kernel.sums_at`."""

    @abstractmethod
    def table(self, kernel: Kernel, x: Runs, y: Runs, spans: Spans | None) -> Array:
        """The weighted sums between each two runs, as (bandwidth, run of x, run of y).

        `spans`, if given, limit each row of x to a range of the rows of y.
        """


class Cpu(Device):
    """Calls the kernel's own loops."""

    most_block_rows = 2**16
    block_bytes = BLOCK_BYTES
    fewest_panel_rows = 1024
    block_copies = 6

    def require_support(self, kernel: Kernel, features: int) -> None:
        """It sums any."""

    def seconds_per_pair(self, kernel: Kernel, features: int) -> float:
        return kernel.seconds_per_pair(features)

    def sums_at(self, kernel: Kernel, points: Array, sources: Array, weights: Array, spans: Spans | None) -> Array:
        return kernel.sums_at(points, sources, weights, spans, self.precision)

    def table(self, kernel: Kernel, x: Runs, y: Runs, spans: Spans | None) -> Array:
        table = np.zeros((kernel.outputs, len(x.ends), len(y.ends)))
        points_at_once = max(FEWEST_TABLE_POINTS, _CACHED_SUMS // (kernel.outputs * len(y.ends)))
        for part in slices_up_to(slice(0, len(x.points)), points_at_once):
            own_spans = None if spans is None else Spans(spans.first[part], spans.last[part])
            sums = kernel.grouped_sums_at(x.points[part], y.points, y.weights, y.ends, own_spans, self.precision)
            if (x.weights[part] != 1).any():
                sums *= x.weights[part]
            first_run, last_run = x.ends.searchsorted([part.start, part.stop - 1], "right")
            starts = np.concatenate([[0], x.ends[first_run:last_run] - part.start])
            if len(starts) < sums.shape[2]:  # otherwise each run is one point
                sums = np.add.reduceat(sums, starts, axis=2)
            table[:, first_run : last_run + 1] += sums.swapaxes(1, 2)
        return table


class Gpu(Device):
    """Calls `kernels.gpu`, which compiles the same formulas for an NVIDIA GPU."""

    most_block_rows = 2**20
    block_bytes = 2**30
    fewest_panel_rows = 2**20
    block_copies = 3

    def require_support(self, kernel: Kernel, features: int) -> None:
        if not isinstance(kernel, CompiledKernel):
            raise InputError(f'{kernel} cannot run on a GPU. Leave out device = "gpu".')
        if features > _MOST_GPU_FEATURES:
            raise InputError(f"The rows have {features:,} features, and a GPU takes at most {_MOST_GPU_FEATURES:,}.")

    def seconds_per_pair(self, kernel: Kernel, features: int) -> float:
        speed_up = 1000 if self.precision == "float32" else 300  # over one core
        return kernel.seconds_per_pair(features) / speed_up

    def sums_at(self, kernel: Kernel, points: Array, sources: Array, weights: Array, spans: Spans | None) -> Array:
        sums: Array = _gpu_loops().sums_at(_formula(kernel, points), points, sources, weights, spans, self.precision)
        return sums

    def table(self, kernel: Kernel, x: Runs, y: Runs, spans: Spans | None) -> Array:
        table: Array = _gpu_loops().table(_formula(kernel, x.points), x, y, spans, self.precision)
        return table


DEVICES: dict[str, type[Device]] = {"cpu": Cpu, "gpu": Gpu}


def _formula(kernel: Kernel, points: Array) -> Formula:
    assert isinstance(kernel, CompiledKernel)
    return kernel.formula(points.shape[1])


def _gpu_loops() -> Any:
    """Imported where units run, so that a driver needs neither PyTorch nor a GPU."""
    try:
        from distscore.kernels.gpu import pairwise
    except ModuleNotFoundError as error:
        raise RunError(f'The GPU path needs {error.name}. In a clone, install it with pip install ".[gpu]".') from None
    return pairwise
