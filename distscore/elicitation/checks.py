"""Checks of the numbers and kernels that make up a contest's rules."""

from collections.abc import Callable

import numpy as np

from distscore.core.arrays import Array
from distscore.core.checks import reals, seed_of
from distscore.core.errors import InputError
from distscore.kernels.custom import CustomKernel
from distscore.kernels.kernels import Kernel, require_fixed_kernel


def check_values(name: str, given: object, is_valid: Callable[[Array], Array], expected: str) -> Array:
    """Convert to float64. Raise unless every value is finite and passes the test."""
    values = reals(name, given)
    valid = np.isfinite(values) & is_valid(values)
    if not valid.all():
        raise InputError(f"{name} must be {expected}, not {values[~valid].flat[0]:g}.")
    return values


def check_finite(name: str, given: object) -> Array:
    return check_values(name, given, np.isfinite, "finite")


def check_positive(name: str, given: object) -> Array:
    return check_values(name, given, lambda values: values > 0, "above zero")


def check_non_negative(name: str, given: object) -> Array:
    return check_values(name, given, lambda values: values >= 0, "zero or a positive number")


def check_whole(name: str, given: object, most: int = 2**53, least: int = 1) -> Array:
    def is_valid(values: Array) -> Array:
        return np.asarray((least <= values) & (values <= most) & (values == values.round()))

    return check_values(name, given, is_valid, f"a whole number from {least} to {most:,}").astype(np.int64)


def check_scalar(name: str, values: Array) -> float:
    if values.ndim:
        raise InputError(f"{name} must be a single number, not an array of shape {values.shape}.")
    return float(values)


def check_fee(given: object) -> float:
    return check_scalar("The fee", check_non_negative("The fee", given))


def check_liquidity(given: object) -> float:
    return check_scalar("The liquidity", check_positive("The liquidity", given))


def seeded_generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(seed_of(seed))


def require_one_bandwidth(kernel: Kernel) -> None:
    require_fixed_kernel(kernel)
    if kernel.bandwidths:
        raise InputError(f"This needs one bandwidth, not the list in {kernel}.")


def kernel_bounds(kernel: Kernel) -> tuple[float, float] | None:
    """The least and the greatest value of the kernel, if it has them."""
    if isinstance(kernel, CustomKernel):
        return kernel.bounds
    return (0.0, 1.0) if kernel.bounded else None


def require_bounds(kernel: Kernel, purpose: str) -> tuple[float, float]:
    """Return the kernel's bounds, or raise an error that says what needs them."""
    require_one_bandwidth(kernel)
    bounds = kernel_bounds(kernel)
    if bounds is None:
        raise InputError(
            f"{purpose} needs a bounded kernel, and {kernel} is not. Use one such as ds.Gaussian(1.0), or give a "
            "ds.CustomKernel its bounds."
        )
    return bounds
