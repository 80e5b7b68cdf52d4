"""Checks of the numbers and kernels that make up a contest's rules."""

from collections.abc import Callable

import numpy as np

from distscore.core.arrays import Array, Data
from distscore.core.checks import reals, seed_of
from distscore.core.errors import InputError
from distscore.kernels.custom import CustomKernel
from distscore.kernels.kernels import Kernel, require_fixed_kernel


def checked(name: str, given: Data, is_valid: Callable[[Array], Array], expected: str) -> Array:
    """Finite float64 numbers that all pass the test."""
    values = reals(name, given)
    if not (valid := np.isfinite(values) & is_valid(values)).all():
        raise InputError(f"{name} must be {expected}, not {values[~valid].flat[0]:g}.")
    return values


def finite(name: str, given: Data) -> Array:
    return checked(name, given, np.isfinite, "finite")


def positive(name: str, given: Data) -> Array:
    return checked(name, given, lambda values: values > 0, "above zero")


def not_negative(name: str, given: Data) -> Array:
    return checked(name, given, lambda values: values >= 0, "zero or a positive number")


def whole(name: str, given: Data, most: int = 2**53, least: int = 1) -> Array:
    def is_valid(values: Array) -> Array:
        return np.asarray((least <= values) & (values <= most) & (values == values.round()))

    return checked(name, given, is_valid, f"a whole number from {least} to {most:,}").astype(np.int64)


def single(name: str, values: Array) -> Data:
    if values.ndim:
        raise InputError(f"{name} must be a single number, not an array of shape {values.shape}.")
    return values.item()


def fee(given: Data) -> float:
    return float(single("The fee", not_negative("The fee", given)))


def liquidity(given: Data) -> float:
    return float(single("The liquidity", positive("The liquidity", given)))


def generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(seed_of(seed))


def require_one_rule(kernel: Kernel) -> None:
    require_fixed_kernel(kernel)
    if kernel.bandwidths:
        raise InputError(f"This needs one bandwidth, not the list in {kernel}.")


def bounds_of(kernel: Kernel) -> tuple[float, float] | None:
    """The least and the greatest value of the kernel, if it has them."""
    return kernel.bounds if isinstance(kernel, CustomKernel) else (0.0, 1.0) if kernel.bounded else None


def required_bounds(kernel: Kernel, purpose: str) -> tuple[float, float]:
    require_one_rule(kernel)
    if (bounds := bounds_of(kernel)) is None:
        raise InputError(
            f"{purpose} needs a bounded kernel, and {kernel} is not. Use one such as ds.Gaussian(1.0), or give a "
            "ds.CustomKernel its bounds."
        )
    return bounds
