"""Distributions of belief or of risk aversion, from a number, measured values, SciPy or a job file's text.

Each is used as an increasing function of a standard normal score. That makes quadrature a sum over even steps, makes
sampling a table look-up, and makes dependence a correlation between two scores.
"""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from distscore.core.arrays import Array
from distscore.core.checks import reals
from distscore.core.errors import InputError
from distscore.risk.estimators.cubics import Cubics
from distscore.risk.estimators.law_text import read_law
from distscore.risk.forecaster.binary import logit

_REACH = 6.0  # of the tables and the quadrature, in normal scores
_PIECES = 160
_TOLERANCE = 1e-7
_FINE_SCORES = np.linspace(-_REACH, _REACH, 4097)[1:-1]
_GROUPS = 64


class Law(ABC):
    """Laws with the same quadrature are equal, so that work for one serves the other."""

    label: str
    support: tuple[float, float]
    measured = 0  # how many values were measured, if the law is an estimate from them

    @abstractmethod
    def draw(self, scores: Array, *, as_logits: bool = False) -> Array:
        """The quantiles at these normal scores."""

    @abstractmethod
    def moment(self, order: int) -> float: ...

    @abstractmethod
    def _atoms(self) -> tuple[Array, Array]:
        """Increasing values, and their weights."""

    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        """Up to 128 values and their weights, for quadrature."""
        values, weights = self._atoms()
        return (values, weights) if len(values) <= 2 * _GROUPS else _condensed(values, weights)

    @cached_property
    def signature(self) -> str:
        """Tells laws apart however they were given, and has too few digits to depend on the machine."""
        return " ".join(f"{value:.6g}" for value in [*self.draw(np.arange(-2.4, 2.5, 0.3)), self.moment(1)])

    @cached_property
    def _key(self) -> tuple[bytes, int]:
        return np.array(self.nodes).tobytes(), self.measured

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Law) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return self.label


class Atoms(Law):
    def __init__(self, values: Array, weights: Array, label: str, measured: int = 0) -> None:
        self.values, positions = np.unique(values[weights > 0], return_inverse=True)
        self.weights = np.bincount(positions, weights[weights > 0]) / weights.sum()
        self.label, self.measured, self.support = label, measured, (self.values[0], self.values[-1])
        self._steps = ndtri(self.weights.cumsum()[:-1].clip(0, 1))

    def draw(self, scores: Array, *, as_logits: bool = False) -> Array:
        values = self.values[np.searchsorted(self._steps, scores)]
        return logit(values) if as_logits else values

    def moment(self, order: int) -> float:
        return float((self.weights * self.values**order).sum())

    def _atoms(self) -> tuple[Array, Array]:
        return self.values, self.weights


class Continuous(Law):
    def __init__(self, distribution: Any, label: str, support: tuple[float, float]) -> None:
        self.distribution, self.label, self.support = distribution, label, support
        self._tables: dict[bool, Cubics] = {}

    def draw(self, scores: Array, *, as_logits: bool = False) -> Array:
        if as_logits not in self._tables:
            self._tables[as_logits] = self._tabulated(as_logits)
        values = self._tables[as_logits](scores)[0]
        if (is_open := np.isnan(values)).any():
            values[is_open] = self._exact(scores[is_open], as_logits)
        return np.asarray(values if as_logits else np.clip(values, *self.support, out=values))

    def moment(self, order: int) -> float:
        values, weights = self.nodes
        return float(self.distribution.moment(order) if self.support[1] <= 1 else weights @ values**order)

    def _exact(self, scores: Array, as_logits: bool) -> Array:
        values = _quantiles(self.distribution, scores)
        return logit(values) if as_logits else values

    def _tabulated(self, as_logits: bool) -> Cubics:
        """NaN marks the pieces that a cubic does not match, as at a jump, and the tails. Those are drawn exactly."""
        middles = np.linspace(-_REACH, _REACH, 2 * _PIECES + 1)[1::2]
        exact = self._exact(np.concatenate([middles, Cubics.points(-_REACH, _REACH, _PIECES)]), as_logits)
        with np.errstate(invalid="ignore"):
            table = Cubics.through(-_REACH, _REACH, exact[_PIECES:, None], np.array(np.nan))
            size = abs(exact[:_PIECES]) + (1 if as_logits else np.median(exact))
            table.pieces[1:-1][~(abs(table(middles)[0] - exact[:_PIECES]) < _TOLERANCE * size)] = np.nan
        return table

    def _atoms(self) -> tuple[Array, Array]:
        density = np.exp(-(_FINE_SCORES**2) / 2)
        return self.draw(_FINE_SCORES), density / density.sum()


def aversion_law(given: Any, name: str = "risk_aversion") -> Law:
    law = _law(given, name)
    if law.support[0] < 0:
        raise InputError(
            f"{name} cannot be negative, but {law} reaches down to {law.support[0]:g}. "
            "Use 0 for risk neutral, or a distribution on the positive numbers, such as gamma, lognorm or truncnorm."
        )
    return law


def belief_law(given: Any) -> Law:
    law = _law(given, "beliefs")
    if law.support[0] < 0 or law.support[1] > 1:
        raise InputError(f"beliefs must lie from 0 to 1, but {law} runs from {law.support[0]:g} to {law.support[1]:g}.")
    return law


def is_distribution(given: object) -> bool:
    return isinstance(given, str | Law) or hasattr(given, "support")


def _law(given: Any, name: str) -> Law:
    if isinstance(given, Law):
        return given
    if is_distribution(given):
        return _remembered_law(given, name)
    values = reals(name, given).ravel()
    label = f"{values[0]:.15g}" if len(values) == 1 else f"{len(values)} measured values"
    return _atoms(values, None, label, name)


@lru_cache(256)
def _remembered_law(given: Any, name: str) -> Law:
    described = read_law(given) if isinstance(given, str) else given
    label = given if isinstance(given, str) else _label(given)
    if isinstance(described, tuple):
        return _atoms(described[0], described[1], label, name)
    try:
        low, high = map(float, np.ravel(described.support()))
        middle = _quantiles(described, np.zeros(1)).item()
    except (TypeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"{name} must be one distribution with all its parameters, and {label} is not: {error}"
        ) from error
    if not np.isfinite(middle):
        raise InputError(f"In {name}, the parameters of {label} are not valid for that distribution.")
    if not (hasattr(described, "pmf") and described.pmf(middle) > 0):
        return Continuous(described, label, (low, high))
    values = np.unique(_quantiles(described, _FINE_SCORES))
    law = Atoms(values, np.diff(described.cdf(values + 1e-12 * (1 + abs(values))), prepend=0), label)
    law.support = (low, high)
    return law


def _atoms(values: Array, weights: Array | None, label: str, name: str) -> Atoms:
    """Values without weights are measured."""
    if not (len(values) and np.isfinite(values).all()):
        raise InputError(f"{name} needs at least one value, and all must be finite. Leave out the missing ones.")
    measured = len(values) if weights is None and len(values) > 1 else 0
    return Atoms(values, np.ones(len(values)) if weights is None else weights, label, measured)


def _label(distribution: Any) -> str:
    if not hasattr(distribution, "dist"):
        name = getattr(distribution, "name", None)
        return str(name or distribution) + (
            f"({distribution.xk}, {distribution.pk})" if hasattr(distribution, "xk") else ""
        )
    named = (f"{key}={value}" for key, value in distribution.kwds.items())
    return f"{distribution.dist.name}({', '.join([*map(str, distribution.args), *named])})"


def _quantiles(distribution: Any, scores: Array) -> Array:
    quantile = distribution.ppf if hasattr(distribution, "ppf") else distribution.icdf
    with np.errstate(all="ignore"):
        return np.asarray(quantile(ndtr(scores).clip(1e-300, 1 - 2**-53)), float)


def _condensed(values: Array, weights: Array) -> tuple[Array, Array]:
    """Replace each group of neighbours by the two values that have its first three moments."""
    scores = ndtri(weights.cumsum() - weights / 2)
    groups = np.unique(np.clip((scores / 9.6 + 0.5) * _GROUPS, 0, _GROUPS - 1).astype(int), return_inverse=True)[1]
    mass = np.bincount(groups, weights)
    mean = np.bincount(groups, weights * values) / mass
    spread = np.sqrt(np.bincount(groups, weights * (values - mean[groups]) ** 2) / mass)
    standard = (values - mean[groups]) / np.where(spread > 0, spread, 1)[groups]
    above = np.exp(np.arcsinh(np.bincount(groups, weights * standard**3) / mass / 2))
    nodes = np.stack([mean - spread / above, mean + spread * above], axis=1).clip(values[0], values[-1])
    return nodes.ravel(), (np.stack([above**2, np.ones_like(above)], axis=1) * (mass / (1 + above**2))[:, None]).ravel()
