"""Fees that keep reports small: the paper's bounds, and tighter figures from a pilot sample.

The *gap* of a report is the expected score that it loses against the belief that it was drawn from, which is half
their squared MMD. No report can gain more than the gap, so a fee above it makes one more sample a loss.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from distscore.core.arrays import Array, slices_up_to
from distscore.core.checks import whole_number
from distscore.core.dimensions import Dims
from distscore.core.errors import InputError
from distscore.elicitation import checks
from distscore.elicitation.entries import ReportReader
from distscore.elicitation.forms import load_rows
from distscore.kernels.kernels import Kernel

if TYPE_CHECKING:
    import xarray as xr

    from distscore.core.types import InMemory
    from distscore.elicitation.types import Floats, Integers, Report


PILOT_ROWS = 2000
_MOST_REPLICATIONS = 10**6
_LARGEST_SIZE = 2**53


def gap_probability(size: InMemory, gap: InMemory, *, kernel: Kernel) -> Floats:
    """A bound, 2 exp(-m ε / 2κ), on the chance that m independent samples lose more than ε, whatever the belief.

    This is Theorem 1 with the factor 2 that it lacks, and so also Corollary 1: the bound on the chance that the best
    report of the same size gains more than ε. κ is the range of the kernel, which is 1 for those built in.
    """
    exponent = (
        checks.check_whole("The size", size) * checks.check_non_negative("The gap", gap) / (2 * _kernel_range(kernel))
    )
    probability: Floats = np.minimum(1, 2 * np.exp(-exponent))
    return probability


def gap_bound(size: InMemory, *, kernel: Kernel, failure: InMemory = 0.05) -> Floats:
    """The gap, (2κ / m) log(2 / δ), that m samples exceed with a probability of at most `failure`."""
    return _size_times_gap(kernel, failure) / checks.check_whole("The size", size)


def size_for_gap(gap: InMemory, *, kernel: Kernel, failure: InMemory = 0.05) -> Integers:
    """The fewest samples for which `gap_bound` is within the gap."""
    return _smallest_size("The gap", gap, _size_times_gap(kernel, failure))


def fee_for_size(size: InMemory, *, kernel: Kernel, failure: InMemory = 0.05) -> Floats:
    """Theorem 2: the fee per sample at which, but for a chance of `failure`, no report above this size pays."""
    return gap_bound(size, kernel=kernel, failure=failure)


def size_for_fee(fee: InMemory, *, kernel: Kernel, failure: InMemory = 0.05) -> Integers:
    """Theorem 2: the size above which, but for a chance of `failure`, no report pays at this fee."""
    return _smallest_size("The fee", fee, _size_times_gap(kernel, failure))


def calibrate_fee(
    pilot: Report,
    size: InMemory,
    *,
    kernel: Kernel,
    failure: float = 0.05,
    replications: int = 1000,
    sample_dim: Dims = None,
    seed: int = 0,
) -> xr.Dataset:
    """Fees for each report size, from the gaps of reports that are drawn from a pilot sample. Any kernel will do.

    `deterring_fee` is the gap that only the share `failure` of reports exceed: the measured `fee_for_size`.
    `optimal_fee` is far lower: at it, this size has the best expected score, since the `expected_gap` falls as 1 / m.

    Args:
        pilot: Samples like those that forecasters will report, or any form that `draw` takes.
    """
    import xarray as xr

    sizes = checks.check_whole("The size", size)
    if sizes.ndim > 1:
        raise InputError(f"The size must be a number or a list, not an array of shape {sizes.shape}.")
    gaps = _ResampledGaps(pilot, kernel, failure, replications, sample_dim, seed)
    fees = {
        "deterring_fee": np.reshape([gaps.quantile(one) for one in sizes.flat], sizes.shape),
        "optimal_fee": gaps.of_one_sample / sizes / sizes,
        "expected_gap": gaps.of_one_sample / sizes,
    }
    dims = ("size",) if sizes.ndim else ()
    return xr.Dataset({name: (dims, values) for name, values in fees.items()}, {"size": sizes})


def calibrate_size(
    pilot: Report,
    fee: float,
    *,
    kernel: Kernel,
    failure: float = 0.05,
    replications: int = 1000,
    sample_dim: Dims = None,
    seed: int = 0,
) -> xr.Dataset:
    """The reverse of `calibrate_fee`: the `deterred_size` and the `optimal_size` at a fee."""
    import xarray as xr

    gaps = _ResampledGaps(pilot, kernel, failure, replications, sample_dim, seed)
    typical = int(_smallest_size("The fee", checks.check_fee(fee), gaps.of_one_sample))
    size = typical
    for _ in range(2):  # size times gap hardly depends on the size
        size = int(_smallest_size("The fee", fee, size * gaps.quantile(size)))
    optimal = np.ceil((typical + 0.25) ** 0.5 - 0.5)  # the least m whose next sample gains no more than the fee
    return xr.Dataset({"deterred_size": size, "optimal_size": optimal.astype(np.int64)}, {"fee": fee})


class _ResampledGaps:
    """The gaps of reports that resample a pilot, scaled up for the pilot's own sampling error."""

    def __init__(
        self, pilot: Report, kernel: Kernel, failure: float, replications: int, sample_dim: Dims, seed: int
    ) -> None:
        checks.require_one_bandwidth(kernel)
        self._level = 1 - checks.check_scalar("failure", _check_failure(failure))
        self._seed = seed
        self._replications = whole_number("The number of replications", replications, 1, _MOST_REPLICATIONS)
        rows = load_rows(ReportReader(kernel, sample_dim, "raise", PILOT_ROWS, seed).read_report("pilot", pilot))
        if len(rows) < 2:
            raise InputError("The pilot has only one sample. It needs at least two, and better some hundreds.")
        rows = rows[checks.seeded_generator(seed).choice(len(rows), min(len(rows), PILOT_ROWS), replace=False)]
        self._gram = kernel(rows, rows) * (len(rows) / (len(rows) - 1) / 2)
        self.of_one_sample = float(self._gram.diagonal().mean() - self._gram.mean())

    def quantile(self, size: int) -> float:
        """The gap that only the share `failure` of reports of this size exceed."""
        rng = checks.seeded_generator(self._seed)
        rows = len(self._gram)
        gaps = []
        for batch in slices_up_to(slice(0, self._replications), 500):
            errors = rng.multinomial(size, np.full(rows, 1 / rows), batch.stop - batch.start) / size - 1 / rows
            gaps.append(np.vecdot(errors @ self._gram, errors))
        return float(np.quantile(np.concatenate(gaps), self._level))


def _kernel_range(kernel: Kernel) -> float:
    """The κ of the bounds. They hold for kernels without negative values, and a constant added changes no gap."""
    low, high = checks.require_bounds(kernel, "This bound")
    return high - min(low, 0)


def _check_failure(failure: InMemory) -> Array:
    return checks.check_values("failure", failure, lambda p: (p > 0) & (p < 1), "a probability above 0 and below 1")


def _size_times_gap(kernel: Kernel, failure: InMemory) -> Floats:
    return 2 * _kernel_range(kernel) * np.log(2 / _check_failure(failure))


def _smallest_size(name: str, gap: InMemory, size_times_gap: float | Floats) -> Integers:
    gaps = checks.check_positive(name, gap)
    if np.any(size_times_gap > gaps * _LARGEST_SIZE):
        raise InputError(f"{name} is so small that it bounds no report below {_LARGEST_SIZE:,} samples.")
    # The factor keeps rounding from adding a sample.
    return np.maximum(1, np.ceil(size_times_gap / gaps * (1 - 1e-15))).astype(np.int64)
