"""Random Fourier features (Rahimi and Recht, 2007): k(x, y) is the mean of cos ω·(x - y) over the kernel's spectrum."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distscore.core.arrays import Array, Box, length, slices_up_to
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, unit_seconds
from distscore.gram.median import median_needed_by, resolve_bandwidth
from distscore.gram.samples import Panels, Samples, nearest_power_of_two
from distscore.kernels.kernels import BandwidthKernel, Gaussian, InverseMultiquadric, Kernel, Laplace, Matern

_MOST_FREQUENCY_VALUES = 2**22
_CACHED_PHASES = 2**17
_FREQUENCIES_AT_ONCE = 256
_FEWEST_ROWS = 4096


def has_spectrum(kernel: Kernel) -> bool:
    """Whether random frequencies can be drawn for the kernel."""
    return type(kernel) in (Gaussian, Laplace, Matern, InverseMultiquadric)


@dataclass(frozen=True)
class RandomFeatureSums(Stage):
    """The result is `sums`, the weighted sum of exp(i ω·x) over the rows, as (bandwidth, frequency)."""

    samples: Samples
    kernel: Kernel
    frequencies: int
    seed: int

    @cached_property
    def _panels(self) -> Panels:
        rows = self.samples.size * unit_seconds(self.seconds) / self.seconds
        return self.samples.panels(min(self.samples.block_rows, nearest_power_of_two(max(rows, _FEWEST_ROWS))))

    @property
    def name(self) -> str:
        return f"features of {self.samples.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        return self.samples.needs + median_needed_by(self.kernel)

    @property
    def units(self) -> int:
        return len(self._panels)

    @property
    def seconds(self) -> float:
        return self.samples.size * self.frequencies * (3e-11 * self.samples.features + 3e-9 * self.kernel.outputs)

    @property
    def memory(self) -> int:
        return 3 * self.samples.block_rows * self.samples.row_bytes + 16 * _MOST_FREQUENCY_VALUES

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        return self.samples.reads(self._panels[unit])

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        kernel = resolve_bandwidth(self.kernel, known)
        assert isinstance(kernel, BandwidthKernel)
        bandwidths = np.array(kernel.bandwidth, ndmin=1)
        block = self.samples.block(inputs, self._panels[unit])
        points = block.points.astype(float, copy=False)
        sums = np.zeros((kernel.outputs, self.frequencies), complex)
        for columns, frequencies in self._draw_frequencies():
            for rows in slices_up_to(slice(0, len(points)), _CACHED_PHASES // length(columns)):
                products = points[rows] @ frequencies
                for number, bandwidth in enumerate(bandwidths):
                    turns = products * (0.5 / np.pi / bandwidth)
                    sums[number, columns] += _sum_waves(turns, block.weights[rows])
        return {"sums": sums}

    def _draw_frequencies(self) -> Iterator[tuple[slice, Array]]:
        """Batches of frequencies for a bandwidth of 1, as (feature, frequency). Every unit draws the same ones.

        Each of the kernels is a mixture of Gaussian ones, so its frequencies are normal with a random scale.
        """
        generator = np.random.default_rng([self.seed, self.frequencies])
        features = self.samples.features
        at_once = min(_FREQUENCIES_AT_ONCE, _MOST_FREQUENCY_VALUES // features)
        for columns in slices_up_to(slice(0, self.frequencies), at_once):
            frequencies = generator.standard_normal((features, length(columns)))
            if isinstance(self.kernel, Laplace | Matern):
                freedom = 2 * self.kernel.nu if isinstance(self.kernel, Matern) else 1
                frequencies *= np.sqrt(freedom / generator.chisquare(freedom, length(columns)))
            elif isinstance(self.kernel, InverseMultiquadric):
                frequencies *= generator.standard_normal(length(columns))
            yield columns, frequencies


def _sum_waves(turns: Array, weights: Array) -> Array:
    """The weighted sum of exp(2πi · turns) down each column. It overwrites `turns`."""
    # Once whole turns are gone, float32 errs by far less than the sampling does, and its sines are vectorised.
    turns -= np.rint(turns)
    angles = turns.astype(np.float32) * np.float32(2 * np.pi)
    return np.asarray(weights @ np.cos(angles) + 1j * (weights @ np.sin(angles)))
