"""Distributions of belief or of risk aversion, from a number, measured values, SciPy or a job file's text.

Each is used as an increasing function of a standard normal score. That makes quadrature a sum over even steps, makes
sampling a table look-up, and makes dependence a correlation between two scores.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from distscore._compat.scipy import spell_distribution
from distscore.core.arrays import Array
from distscore.core.checks import reals
from distscore.core.errors import InputError
from distscore.risk.estimators.cubics import PiecewiseCubics
from distscore.risk.estimators.distribution_parser import parse_distribution
from distscore.risk.forecaster.binary import logit

_REACH = 6.0  # of the tables and the quadrature, in normal scores
_PIECES = 160
_TOLERANCE = 1e-7
_FINE_SCORES = np.linspace(-_REACH, _REACH, 4097)[1:-1]
_GROUPS = 64


class PopulationDistribution(ABC):
    """How belief or risk aversion is spread among people.

    Two with the same quadrature nodes are equal, so that tables made for one serve the other.
    """

    label: str
    support: tuple[float, float]
    measured = 0  # how many values were measured, if this is an estimate from them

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
        return (values, weights) if len(values) <= 2 * _GROUPS else _condense(values, weights)

    @cached_property
    def signature(self) -> str:
        """Text for seeds, which is the same however the distribution was given, and on every machine."""
        return " ".join(f"{value:.6g}" for value in [*self.draw(np.arange(-2.4, 2.5, 0.3)), self.moment(1)])

    @cached_property
    def _key(self) -> tuple[bytes, int]:
        return np.array(self.nodes).tobytes(), self.measured

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PopulationDistribution) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return self.label


class DiscreteDistribution(PopulationDistribution):
    def __init__(self, values: Array, weights: Array, label: str, measured: int = 0) -> None:
        self.values, positions = np.unique(values[weights > 0], return_inverse=True)
        self.weights = np.bincount(positions, weights[weights > 0]) / weights.sum()
        self.label = label
        self.measured = measured
        self.support = (self.values[0], self.values[-1])
        self._steps = ndtri(self.weights.cumsum()[:-1].clip(0, 1))

    def draw(self, scores: Array, *, as_logits: bool = False) -> Array:
        values = self.values[np.searchsorted(self._steps, scores)]
        return logit(values) if as_logits else values

    def moment(self, order: int) -> float:
        return float((self.weights * self.values**order).sum())

    def _atoms(self) -> tuple[Array, Array]:
        return self.values, self.weights


class ContinuousDistribution(PopulationDistribution):
    def __init__(self, distribution: Any, label: str, support: tuple[float, float]) -> None:
        self.distribution = distribution
        self.label = label
        self.support = support
        self._tables: dict[bool, PiecewiseCubics] = {}

    def draw(self, scores: Array, *, as_logits: bool = False) -> Array:
        if as_logits not in self._tables:
            self._tables[as_logits] = self._tabulate(as_logits)
        values = self._tables[as_logits](scores)[0]
        is_untabulated = np.isnan(values)
        if is_untabulated.any():
            values[is_untabulated] = self._exact(scores[is_untabulated], as_logits)
        return np.asarray(values if as_logits else np.clip(values, *self.support, out=values))

    def moment(self, order: int) -> float:
        if self.support[1] <= 1:  # a belief's moment is the truth that a simulation is judged by, so it is exact
            return float(self.distribution.moment(order))
        values, weights = self.nodes
        return float(weights @ values**order)

    def _exact(self, scores: Array, as_logits: bool) -> Array:
        values = _quantiles(self.distribution, scores)
        return logit(values) if as_logits else values

    def _tabulate(self, as_logits: bool) -> PiecewiseCubics:
        """Tabulate the quantiles against normal scores.

        The table is NaN in the tails, and in pieces that a cubic does not match, as at a jump. Those are drawn exactly.
        """
        middles = np.linspace(-_REACH, _REACH, 2 * _PIECES + 1)[1::2]
        exact = self._exact(np.concatenate([middles, PiecewiseCubics.points(-_REACH, _REACH, _PIECES)]), as_logits)
        with np.errstate(invalid="ignore"):
            table = PiecewiseCubics.through(-_REACH, _REACH, exact[_PIECES:, None], np.array(np.nan))
            size = abs(exact[:_PIECES]) + (1 if as_logits else np.median(exact))
            is_accurate = abs(table(middles)[0] - exact[:_PIECES]) < _TOLERANCE * size
            table.pieces[1:-1][~is_accurate] = np.nan
        return table

    def _atoms(self) -> tuple[Array, Array]:
        density = np.exp(-(_FINE_SCORES**2) / 2)
        return self.draw(_FINE_SCORES), density / density.sum()


def as_aversion_distribution(given: Any, name: str = "risk_aversion") -> PopulationDistribution:
    distribution = _as_distribution(given, name)
    if distribution.support[0] < 0:
        raise InputError(
            f"{name} cannot be negative, but {distribution} reaches down to {distribution.support[0]:g}. "
            "Use 0 for risk neutral, or a distribution on the positive numbers, such as gamma, lognorm or truncnorm."
        )
    return distribution


def as_belief_distribution(given: Any) -> PopulationDistribution:
    distribution = _as_distribution(given, "beliefs")
    if distribution.support[0] < 0 or distribution.support[1] > 1:
        low, high = distribution.support
        raise InputError(f"beliefs must lie from 0 to 1, but {distribution} runs from {low:g} to {high:g}.")
    return distribution


def is_distribution(given: object) -> bool:
    return isinstance(given, str | PopulationDistribution) or hasattr(given, "support")


def _as_distribution(given: Any, name: str) -> PopulationDistribution:
    if isinstance(given, PopulationDistribution):
        return given
    if is_distribution(given):
        return _from_description(given, name)
    values = reals(name, given).ravel()
    label = f"{values[0]:.15g}" if len(values) == 1 else f"{len(values)} measured values"
    return _from_values(values, None, label, name)


def _from_description(given: Any, name: str) -> PopulationDistribution:
    """Convert a SciPy distribution, or a job file's text."""
    described = parse_distribution(given) if isinstance(given, str) else given
    label = given if isinstance(given, str) else spell_distribution(given)
    if isinstance(described, tuple):
        return _from_values(described[0], described[1], label, name)
    try:
        with np.errstate(invalid="ignore"):  # an infinite scale, which is refused below
            low, high = map(float, np.ravel(described.support()))
        middle = _quantiles(described, np.zeros(1)).item()
    except (TypeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"{name} must be one distribution with all its parameters, and {label} is not: {error}"
        ) from error
    if not np.isfinite(middle):
        raise InputError(f"In {name}, the parameters of {label} are not valid for that distribution.")
    if not (hasattr(described, "pmf") and described.pmf(middle) > 0):
        return ContinuousDistribution(described, label, (low, high))
    values = np.unique(_quantiles(described, _FINE_SCORES))
    distribution = DiscreteDistribution(
        values, np.diff(described.cdf(values + 1e-12 * (1 + abs(values))), prepend=0), label
    )
    distribution.support = (low, high)
    return distribution


def _from_values(values: Array, weights: Array | None, label: str, name: str) -> DiscreteDistribution:
    """Make a discrete distribution. Several values without weights count as a measured sample."""
    if not (len(values) and np.isfinite(values).all()):
        raise InputError(f"{name} needs at least one value, and all must be finite. Leave out the missing ones.")
    measured = len(values) if weights is None and len(values) > 1 else 0
    return DiscreteDistribution(values, np.ones(len(values)) if weights is None else weights, label, measured)


def _quantiles(distribution: Any, scores: Array) -> Array:
    quantile = distribution.ppf if hasattr(distribution, "ppf") else distribution.icdf
    with np.errstate(all="ignore"):
        return np.asarray(quantile(ndtr(scores).clip(1e-300, 1 - 2**-53)), float)


def _condense(values: Array, weights: Array) -> tuple[Array, Array]:
    """Replace each group of neighbours by the two values that have its first three moments."""
    scores = ndtri(weights.cumsum() - weights / 2)
    groups = np.unique(np.clip((scores / 9.6 + 0.5) * _GROUPS, 0, _GROUPS - 1).astype(int), return_inverse=True)[1]
    mass = np.bincount(groups, weights)
    mean = np.bincount(groups, weights * values) / mass
    spread = np.sqrt(np.bincount(groups, weights * (values - mean[groups]) ** 2) / mass)
    standard = (values - mean[groups]) / np.where(spread > 0, spread, 1)[groups]
    above = np.exp(np.arcsinh(np.bincount(groups, weights * standard**3) / mass / 2))
    nodes = np.stack([mean - spread / above, mean + spread * above], axis=1).clip(values[0], values[-1])
    node_weights = np.stack([above**2, np.ones_like(above)], axis=1) * (mass / (1 + above**2))[:, None]
    return nodes.ravel(), node_weights.ravel()
