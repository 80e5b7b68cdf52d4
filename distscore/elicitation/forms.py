"""The forms that a report can take, and how each becomes samples."""

import re
from collections.abc import Callable
from hashlib import blake2b

import numpy as np

from distscore.core.arrays import Array, Data, is_labelled, is_lazy, is_pandas
from distscore.core.checks import whole_number
from distscore.core.errors import InputError
from distscore.elicitation import checks
from distscore.gram.arguments import Dims, Side, side
from distscore.kernels.custom import Delta
from distscore.kernels.kernels import Kernel

DRAWS = 1000
MOST_DRAWS = 10**8


class Histogram:
    """A density that is flat within each bin. It takes the result of `np.histogram` or `np.histogramdd`.

    Args:
        masses: Each bin's probability or count, not its density, with an axis for each feature.
        edges: The ascending edges of the bins; with several features, a list of them.
    """

    def __init__(self, masses: Data, edges: Data) -> None:
        self.masses = checks.not_negative("A histogram's masses", masses)
        if not self.masses.ndim or not 0 < self.masses.sum() < np.inf:
            raise InputError("A histogram needs a list of masses, of which at least one is above zero.")
        is_nested = isinstance(edges, list | tuple) and any(map(np.ndim, edges[:1]))
        by_feature = edges if is_nested or np.ndim(edges) > 1 else [edges]
        self.edges = [_ascending("A histogram's edges", one) for one in by_feature]
        if (bins := tuple(len(one) - 1 for one in self.edges)) != self.masses.shape:
            raise InputError(f"The edges make bins of shape {bins}, but the masses have shape {self.masses.shape}.")

    def sample(self, size: int, *, rng: np.random.Generator) -> Array:
        chosen = rng.choice(self.masses.size, size, p=self.masses.ravel() / self.masses.sum())
        bins = zip(self.edges, np.unravel_index(chosen, self.masses.shape), strict=True)
        features = [rng.uniform(edges[at], edges[at + 1]) for edges, at in bins]
        return np.stack(features, axis=1) if len(features) > 1 else features[0]


class Quantiles:
    """A density that is flat between quantiles. Beyond the outer ones it goes on with exponential tails.

    Args:
        levels: Ascending probabilities. Include 0 and 1 to bound the outcome.
        values: The quantile at each level. Equal values make a point mass.
    """

    def __init__(self, levels: Data, values: Data) -> None:
        name = "The levels of quantiles"
        self.levels = _ascending(name, checks.checked(name, levels, lambda p: (p >= 0) & (p <= 1), "from 0 to 1"))
        self.values = checks.finite("Quantiles", values)
        if self.values.shape != self.levels.shape:
            raise InputError(f"There are {len(self.levels)} levels, but the quantiles have shape {self.values.shape}.")
        if len(crossed := np.flatnonzero(np.diff(self.values) < 0)):
            raise InputError(f"The quantiles fall after the level {self.levels[crossed[0]]:g}. They must not cross.")

    def sample(self, size: int, *, rng: np.random.Generator) -> Array:
        levels = rng.random(size).clip(2.0**-54)
        values: Array = np.interp(levels, self.levels, self.values)
        slopes = np.diff(self.values) / np.diff(self.levels)
        tails = (levels, self.levels[0], slopes[0]), (1 - levels, 1 - self.levels[-1], -slopes[-1])
        for beyond, mass, slope in tails:
            in_tail = beyond < mass
            values[in_tail] += slope * mass * np.log(beyond[in_tail] / mass)
        return values


def draw(report: Data, size: int = DRAWS, *, seed: int = 0, sample_dim: Dims = None) -> Data:
    """Independent samples from a report in any form, as (sample, feature...).

    Args:
        report: A `Histogram`, `Quantiles`, a SciPy distribution or density estimate, or any object with
            `sample(size, rng=...)`. From samples or MCMC draws it picks rows, without replacement if there are enough.
    """
    size, rng = whole_number("The number of draws", size, 1, MOST_DRAWS), checks.generator(seed)
    if (sampler := _sampler(report)) is not None:
        try:
            drawn = np.asarray(sampler(size, rng))
        except (TypeError, ValueError) as error:
            raise InputError(f"A report must be one distribution, with valid parameters: {error}") from error
        return drawn if drawn.shape[:1] == (size,) else drawn[None]  # SciPy drops the axis of a single draw
    given = side("report", coded(report, Delta()), sample_dim=sample_dim)
    rows = as_given(report, rows_of(given))
    return shaped_like(given, rows[rng.choice(len(rows), size, replace=size > len(rows))])


def as_samples(report: Data, kernel: Kernel, draws: int = DRAWS, seed: int = 0) -> Data:
    """Samples stay as they are, and any other form is drawn from."""
    return coded(report if _sampler(report) is None else draw(report, draws, seed=seed), kernel)


def coded(data: Data, kernel: Kernel) -> Data:
    """For the delta kernel, text becomes numbers that depend on the text alone, so that all reports agree."""
    if type(kernel) is not Delta or not _holds_text(data):
        return data
    if is_pandas(data):
        return data.astype(object).map(_code).astype(float)
    labels = np.asarray(data, object)
    codes = {label: _code(label) for label in set(labels.flat)}
    values = np.array([codes[label] for label in labels.flat]).reshape(labels.shape)
    return data.copy(data=values) if is_labelled(data) else values


def rows_of(given: Side) -> Array:
    """One set in memory, as (row, feature), without the rows that its policy omits."""
    samples = given.samples
    rows = np.asarray(samples.points(given.inputs, slice(0, samples.size)))
    omitted = samples.omitted(rows, np.ones(len(rows)))
    if not (is_valid := np.isfinite(rows).all(axis=1) | omitted).all():
        raise InputError(f"There is a NaN or an infinity in {samples.row_at(int(is_valid.argmin()))}.")
    if omitted.all():
        raise InputError(f"{samples.name} has no rows without a NaN.")
    return rows[~omitted] if omitted.any() else rows


def as_given(data: Data, rows: Array) -> Array:
    """Rows that came from the data, with its text in place of their codes."""
    if not _holds_text(data):
        return rows
    labels = {_code(label): label for label in set(np.asarray(data, object).flat)}
    return np.asarray(np.frompyfunc(labels.get, 1, 1)(rows))


def shaped_like(given: Side, rows: Array, *leading: str) -> Data:
    """Rows with the features of a side, and their labels if it has any. `leading` names the axes before them."""
    axes = given.samples.feature_axes
    values = rows.reshape(*rows.shape[:-1], *(given.samples.shape[axis] for axis in axes))
    if given.array is None:
        return values
    import xarray as xr

    coords = {given.dims[axis]: labels for axis in axes if (labels := given.labels(axis)) is not None}
    return xr.DataArray(values, coords, (*leading, "sample", *given.named(axes)))


def _sampler(report: Data) -> Callable[[int, np.random.Generator], Data] | None:
    if is_pandas(report) or is_labelled(report):  # their methods of these names mean other things
        return None
    if hasattr(report, "rvs"):
        return lambda size, rng: report.rvs(size=size, random_state=rng)
    if hasattr(report, "resample"):
        return lambda size, rng: report.resample(size, seed=rng).T
    if hasattr(report, "sample"):
        return lambda size, rng: report.sample(size, rng=rng)
    return None


def _holds_text(data: Data) -> bool:
    if is_lazy(getattr(data, "data", data) if is_labelled(data) else data) or hasattr(data, "data_vars"):
        return False
    try:
        values = np.asarray(data)
    except ValueError:  # ragged, which `side` explains
        return False
    return values.dtype.kind in "STU" or (values.dtype == object and any(isinstance(one, str) for one in values.flat))


def _code(label: object) -> float:
    if isinstance(label, str) and re.fullmatch("0|-?[1-9][0-9]{0,14}", label):  # "7" is the category 7, but "07" is not
        return float(label)
    if isinstance(label, str | bytes):
        text = label.encode() if isinstance(label, str) else label
        return float(int.from_bytes(blake2b(text, digest_size=8).digest()) >> 11)
    return float(label) if isinstance(label, int | float | np.number | np.bool_) else np.nan


def _ascending(name: str, given: Data) -> Array:
    values = checks.finite(name, given)
    if values.ndim != 1 or len(values) < 2 or (np.diff(values) <= 0).any():
        raise InputError(f"{name} must be a list of at least two numbers, each greater than the last.")
    return values
