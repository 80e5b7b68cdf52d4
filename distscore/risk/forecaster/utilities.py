"""Utilities of money.

Reports depend on a utility only through its *tilt*, the logarithm of a ratio of marginal utilities. Working with
that avoids u′ itself, which overflows early.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np

from distscore.core.arrays import Array, is_lazy
from distscore.core.checks import reals
from distscore.core.errors import InputError, require_choice

if TYPE_CHECKING:
    from distscore.core.types import AnyArray, InMemory

_PROBES = 33
_BISECTIONS = 64


@dataclass(frozen=True, eq=False)
class Utility(ABC):
    parameter_names: ClassVar[tuple[str, ...]] = ("coefficient",)  # the fields that may be arrays

    def __post_init__(self) -> None:
        for name, given in zip(self.parameter_names, self.parameters, strict=True):
            unlabelled = getattr(given, "data", None) if hasattr(given, "dims") else given
            if is_lazy(unlabelled):
                continue  # each block is checked when it is computed
            values = reals(f"The {name}", given)
            if np.isinf(values).any():
                raise InputError(f"The {name} of a utility must be finite.")
            if name == "coefficient" and (values < 0).any():
                raise InputError(f"Risk aversion must be zero (risk neutral) or positive, not {np.nanmin(values):g}.")
            if isinstance(given, list | tuple):
                object.__setattr__(self, name, values)

    @property
    def parameters(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self.parameter_names)

    def with_parameters(self, *values: Array) -> Self:
        return replace(self, **dict(zip(self.parameter_names, values, strict=True)))

    def at(self, index: Any) -> Self:
        """The utility with each of its parameters indexed."""
        return self.with_parameters(*(values[index] if np.ndim(values) else values for values in self.parameters))

    @abstractmethod
    def __call__(self, payoff: InMemory) -> Any: ...

    @abstractmethod
    def inverse(self, utiles: Array) -> Array:
        """The payoff with this utility, or NaN if there is none."""

    @abstractmethod
    def tilt(self, payoff: Array, gain: Array) -> Array:
        """log u′(payoff) - log u′(payoff + gain)."""

    def aversion(self, payoff: Array) -> Array:
        """Absolute risk aversion, -u″/u′, to a few digits."""
        step = 1e-7 * np.maximum(abs(payoff), 1e-100)
        return np.asarray(self.tilt(payoff, step) / step)

    def gain(self, payoff: float, tilt: Array, least: float, most: float) -> Array:
        """The gain, from `least` to `most`, whose tilt is nearest to this one."""
        low, high = np.full_like(tilt, least), np.full_like(tilt, most)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_short = self.tilt(np.asarray(payoff), middle) < tilt
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        return np.where(high == most, high, low)

    def require_defined(self, least: float, most: float) -> None:  # noqa: B027
        """Raise unless the utility suits every payoff from `least` to `most`."""

    def is_concave(self, least: float, most: float) -> bool:
        return True


UtilityFamily: TypeAlias = Callable[[Any], Utility]  # from coefficients to a utility, as the classes here are


@dataclass(frozen=True, eq=False)
class CARA(Utility):
    """Constant absolute risk aversion a: u(x) = -exp(-ax), and x itself at a = 0. `coefficient` may be an array."""

    coefficient: Any

    if TYPE_CHECKING:  # any kind of array may be given, though the methods see only NumPy's

        def __init__(self, coefficient: AnyArray) -> None: ...

    def __call__(self, payoff: InMemory) -> Any:
        return np.where(self.coefficient == 0, payoff, -np.exp(-np.multiply(self.coefficient, payoff)))[()]

    def inverse(self, utiles: Array) -> Array:
        return np.where(self.coefficient == 0, utiles, -np.log(-utiles) / self.coefficient)

    def tilt(self, payoff: Array, gain: Array) -> Array:
        return _multiply(self.coefficient, gain)

    def aversion(self, payoff: Array) -> Array:
        return np.asarray(self.coefficient)

    def gain(self, payoff: float, tilt: Array, least: float, most: float) -> Array:
        return np.asarray(np.clip(_divide(tilt, self.coefficient), least, most))


@dataclass(frozen=True, eq=False)
class CRRA(Utility):
    """Constant relative risk aversion r: u(x) = (w + x)^(1-r) / (1-r), and log(w + x) at r = 1, for the wealth w.

    Both arguments may be arrays. To pass the family with some wealth, use `functools.partial(CRRA, wealth=10)`.
    """

    coefficient: Any
    wealth: Any = 0.0
    parameter_names = ("coefficient", "wealth")

    if TYPE_CHECKING:

        def __init__(self, coefficient: AnyArray, wealth: AnyArray = 0.0) -> None: ...

    def __call__(self, payoff: InMemory) -> Any:
        total = np.add(self.wealth, payoff)
        power = 1.0 - np.asarray(self.coefficient)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(power == 0, np.log(total), total**power / power)[()]

    def inverse(self, utiles: Array) -> Array:
        power = 1.0 - np.asarray(self.coefficient)
        total = np.where((power * utiles >= 0) | (power == 1), (power * utiles) ** (1 / power), np.nan)
        return np.asarray(np.where(power == 0, np.exp(utiles), total) - self.wealth)

    def tilt(self, payoff: Array, gain: Array) -> Array:
        return _multiply(self.coefficient, np.log1p(gain / np.maximum(self.wealth + payoff, 0)))

    def aversion(self, payoff: Array) -> Array:
        return _divide(self.coefficient, self.wealth + payoff)

    def gain(self, payoff: float, tilt: Array, least: float, most: float) -> Array:
        return np.asarray(np.clip((self.wealth + payoff) * np.expm1(_divide(tilt, self.coefficient)), least, most))

    def require_defined(self, least: float, most: float) -> None:
        poorest = np.nanmin(np.where(self.coefficient > 0, self.wealth, np.inf), initial=np.inf)
        if poorest < np.inf and poorest + least * (1 - 1e-14) < 0:
            if least > -np.inf:
                remedy = f"Raise the wealth or the rule's shift by at least {-(poorest + least):.6g}"
            else:
                remedy = "Give the rule limits, such as (0.1, 0.9), and a shift"
            raise InputError(
                f"CRRA utility is defined only where wealth plus payoff is not negative, but the rule can pay "
                f"{least:.6g} and the wealth is {poorest:g}. {remedy}."
            )


@dataclass(frozen=True, eq=False)
class CustomUtility(Utility):
    """Any increasing, concave utility, as a vectorised function.

    Args:
        function: u(payoff), or u(payoff, coefficient) if there is a coefficient. So `partial(CustomUtility, u)` is a
            family.
        coefficient: A number or an array.
        marginal: u′, with the arguments of u. Without it, u must take complex payoffs, as NumPy's formulas do.
    """

    function: Callable[..., Any]
    coefficient: AnyArray | None = None
    _: KW_ONLY
    marginal: Callable[..., Any] | None = None

    @property
    def parameter_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self.coefficient is None else ("coefficient",)

    def __call__(self, payoff: InMemory) -> Any:
        return self.function(payoff, *self.parameters)

    def inverse(self, utiles: Array) -> Array:
        from scipy.optimize.elementwise import bracket_root, find_root

        def excess(payoff: Array, wanted: Array, *parameters: Array) -> Any:
            return np.nan_to_num(self.function(payoff, *parameters) - wanted, nan=-1e300, neginf=-1e300, posinf=1e300)

        arguments = (utiles, *self.parameters)
        found = find_root(excess, bracket_root(excess, 1.0, 2.0, args=arguments).bracket, args=arguments)
        return np.where(abs(found.f_x) <= 1e-9 * (1 + abs(utiles)), found.x, np.nan)

    def tilt(self, payoff: Array, gain: Array) -> Array:
        return np.asarray(np.log(self._slope(payoff) / self._slope(payoff + gain)))

    def require_defined(self, least: float, most: float) -> None:
        payoffs = probe_payoffs(least, most, self)
        step = 1e-4 * (payoffs[1] - payoffs[0])
        try:
            slopes = self._slope(payoffs)
            above, below = self(payoffs + step), self(payoffs - step)
            is_defined_at_least = least == -np.inf or not np.isnan(self(np.full_like(payoffs, least))).any()
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The utility must take NumPy arrays, complex ones unless marginal= is given: {error}"
            ) from error
        if not (is_defined_at_least and np.isfinite(above + below).all()):
            raise InputError(
                f"The utility is not defined on all the rule's payoffs, which run from {least:g} to {most:g}."
            )
        if (abs(above - below - 2 * step * slopes) > 1e-3 * abs(above - below) + 1e-14 * abs(above)).any():
            raise InputError("The utility's slope does not match its values. Give its derivative as marginal=.")
        if not ((slopes > 0).all() and (slopes[1:] <= slopes[:-1] * (1 + 1e-12)).all()):
            raise InputError(f"The utility must be increasing and concave on the payoffs from {least:g} to {most:g}.")

    def _slope(self, payoff: Array) -> Array:
        if self.marginal is not None:
            return np.asarray(self.marginal(payoff, *self.parameters) + np.zeros_like(payoff))
        step = 1e-20 * np.maximum(abs(payoff), 1e-80)  # a complex step subtracts nothing, so it loses no digits
        return np.asarray(np.imag(self(payoff + 1j * step)) / step)


@dataclass(frozen=True)
class NamedFamily:
    """A family as a job names it. Unlike a `partial`, it equals its copies, so that they share tables."""

    name: str
    wealth: float = 0.0

    def __post_init__(self) -> None:
        require_choice("utility", self.name, ("cara", "crra"))

    def __call__(self, coefficient: Any) -> Utility:
        return CARA(coefficient) if self.name == "cara" else CRRA(coefficient, self.wealth)


def probe_payoffs(least: float, most: float, utility: Utility) -> Array:
    """Choose payoffs inside a range, at which to check a utility."""
    start = least if least > -np.inf else most - 10
    return before_parameter_axes(np.linspace(start, most, _PROBES + 2)[1:-1], utility)


def before_parameter_axes(values: Array, utility: Utility) -> Array:
    """Put flat values along a first axis, so that they broadcast against the utility's parameters."""
    axes = max(map(np.ndim, utility.parameters), default=0)
    return np.expand_dims(values, tuple(range(1, axes + 1)))


def _multiply(coefficient: Any, factor: Array) -> Array:
    """Multiply, taking zero times infinity to be zero."""
    product = np.asarray(coefficient * factor)
    return product if np.all(coefficient) else np.where(coefficient == 0, 0.0, product)


def _divide(numerator: Any, denominator: Any) -> Array:
    """Divide, taking 0/0 to be 0."""
    return np.where(numerator == 0, 0.0, np.divide(numerator, denominator))
