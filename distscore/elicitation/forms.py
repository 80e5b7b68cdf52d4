"""The forms that a report can take, and how each becomes samples."""

# Overloads overlap because Dask and xarray arrays are array-like too. The first that matches is right.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from distscore.core.arrays import Array, is_labelled, is_lazy, is_pandas
from distscore.core.categories import category_code
from distscore.core.checks import whole_number
from distscore.core.dimensions import Dims
from distscore.core.errors import InputError
from distscore.elicitation import checks
from distscore.gram.arguments import Side, make_side
from distscore.kernels.custom import Delta
from distscore.kernels.kernels import Kernel

if TYPE_CHECKING:
    import xarray as xr
    from numpy.typing import NDArray

    from distscore.core.types import InMemory, Labelled
    from distscore.elicitation.types import Report

DRAWS = 1000
MOST_DRAWS = 10**8


class Histogram:
    """A density that is flat within each bin. It takes the result of `np.histogram` or `np.histogramdd`.

    Args:
        masses: Each bin's probability or count, not its density, with an axis for each feature.
        edges: The ascending edges of the bins; with several features, a list of them.
    """

    def __init__(self, masses: InMemory, edges: InMemory | Sequence[InMemory]) -> None:
        self.masses = checks.check_non_negative("A histogram's masses", masses)
        if not self.masses.ndim or not 0 < self.masses.sum() < np.inf:
            raise InputError("A histogram needs a list of masses, of which at least one is above zero.")
        self.edges = [_check_ascending("A histogram's edges", one) for one in _edges_by_feature(edges)]
        bins = tuple(len(one) - 1 for one in self.edges)
        if bins != self.masses.shape:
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

    def __init__(self, levels: InMemory, values: InMemory) -> None:
        name = "The levels of quantiles"
        self.levels = _check_ascending(
            name, checks.check_values(name, levels, lambda p: (p >= 0) & (p <= 1), "from 0 to 1")
        )
        self.values = checks.check_finite("Quantiles", values)
        if self.values.shape != self.levels.shape:
            raise InputError(f"There are {len(self.levels)} levels, but the quantiles have shape {self.values.shape}.")
        crossed = np.flatnonzero(np.diff(self.values) < 0)
        if len(crossed):
            raise InputError(f"The quantiles fall after the level {self.levels[crossed[0]]:g}. They must not cross.")

    def sample(self, size: int, *, rng: np.random.Generator) -> Array:
        levels = rng.random(size).clip(2.0**-54)
        values: Array = np.interp(levels, self.levels, self.values)
        slopes = np.diff(self.values) / np.diff(self.levels)
        lower_tail = (levels, self.levels[0], slopes[0])
        upper_tail = (1 - levels, 1 - self.levels[-1], -slopes[-1])
        for beyond, mass, slope in (lower_tail, upper_tail):
            in_tail = beyond < mass
            values[in_tail] += slope * mass * np.log(beyond[in_tail] / mass)
        return values


@overload
def draw(report: Labelled, size: int = DRAWS, *, seed: int = 0, sample_dim: Dims = None) -> xr.DataArray: ...
@overload
def draw(report: Report, size: int = DRAWS, *, seed: int = 0, sample_dim: Dims = None) -> NDArray[Any]: ...
def draw(report: Report, size: int = DRAWS, *, seed: int = 0, sample_dim: Dims = None) -> Any:
    """Independent samples from a report in any form, as (sample, feature...). Those from xarray or pandas are labelled.

    Args:
        report: A `Histogram`, `Quantiles`, a SciPy distribution or density estimate, or any object with
            `sample(size, rng=...)`. From samples or MCMC draws it picks rows, without replacement if there are enough.
    """
    size = whole_number("The number of draws", size, 1, MOST_DRAWS)
    rng = checks.seeded_generator(seed)
    sampler = _find_sampler(report)
    if sampler is not None:
        try:
            drawn = np.asarray(sampler(size, rng))
        except (TypeError, ValueError) as error:
            raise InputError(f"A report must be one distribution, with valid parameters: {error}") from error
        return drawn if drawn.shape[:1] == (size,) else drawn[None]  # SciPy drops the axis of a single draw
    given = make_side("report", encode_categories(report, Delta()), sample_dim=sample_dim)
    rows = decode_categories(report, load_rows(given))
    return restore_features(given, rows[rng.choice(len(rows), size, replace=size > len(rows))])


def as_samples(report: Any, kernel: Kernel, draws: int = DRAWS, seed: int = 0) -> Any:
    """Draw from a report that is a distribution. One that is samples already stays as it is."""
    return encode_categories(report if _find_sampler(report) is None else draw(report, draws, seed=seed), kernel)


def encode_categories(data: Any, kernel: Kernel) -> Any:
    """For the delta kernel, turn text into numbers that depend on the text alone, so that all reports agree."""
    if type(kernel) is not Delta or not _holds_text(data):
        return data
    if is_pandas(data):
        return data.astype(object).map(category_code).astype(float)
    labels = np.asarray(data, object)
    codes = {label: category_code(label) for label in set(labels.flat)}
    values = np.array([codes[label] for label in labels.flat]).reshape(labels.shape)
    return data.copy(data=values) if is_labelled(data) else values


def load_rows(given: Side) -> Array:
    """Read one set into memory, as (row, feature), without the rows that its policy omits."""
    samples = given.samples
    rows = np.asarray(samples.points(given.inputs, slice(0, samples.size)))
    omitted = samples.omitted(rows, np.ones(len(rows)))
    is_valid = np.isfinite(rows).all(axis=1) | omitted
    if not is_valid.all():
        raise InputError(f"There is a NaN or an infinity in {samples.row_at(int(is_valid.argmin()))}.")
    if omitted.all():
        raise InputError(f"{samples.name} has no rows without a NaN.")
    return rows[~omitted] if omitted.any() else rows


def decode_categories(data: Any, rows: Array) -> Array:
    """Undo `encode_categories` for some rows that came from the data."""
    if not _holds_text(data):
        return rows
    labels = {category_code(label): label for label in set(np.asarray(data, object).flat)}
    return np.asarray(np.frompyfunc(labels.get, 1, 1)(rows))


def restore_features(given: Side, rows: Array, *leading: str) -> Any:
    """Give flat rows the feature axes of a side, and their labels if it has any.

    `leading` names the axes that come before that of the samples.
    """
    axes = given.samples.feature_axes
    values = rows.reshape(*rows.shape[:-1], *(given.samples.shape[axis] for axis in axes))
    if given.array is None:
        return values
    import xarray as xr

    coords = {}
    for axis in axes:
        labels = given.labels(axis)
        if labels is not None:
            coords[given.dims[axis]] = labels
    return xr.DataArray(values, coords, (*leading, "sample", *given.dim_names(axes)))


def _find_sampler(report: Any) -> Callable[[int, np.random.Generator], Any] | None:
    """Return a function that draws from the report, or None if it is samples already."""
    if is_pandas(report) or is_labelled(report):  # their methods of these names mean other things
        return None
    if hasattr(report, "rvs"):
        return lambda size, rng: report.rvs(size=size, random_state=rng)
    if hasattr(report, "resample"):
        return lambda size, rng: report.resample(size, seed=rng).T
    if hasattr(report, "sample"):
        return lambda size, rng: report.sample(size, rng=rng)
    return None


def _holds_text(data: Any) -> bool:
    if is_lazy(getattr(data, "data", data) if is_labelled(data) else data) or hasattr(data, "data_vars"):
        return False
    try:
        values = np.asarray(data)
    except ValueError:  # ragged, which `make_side` explains
        return False
    return values.dtype.kind in "STU" or (values.dtype == object and any(isinstance(one, str) for one in values.flat))


def _edges_by_feature(edges: Any) -> list[Any]:
    # NumPy cannot count the axes of a list whose features have different numbers of bins.
    is_nested = isinstance(edges, list | tuple) and len(edges) > 0 and np.ndim(edges[0]) > 0
    return list(edges) if is_nested or np.ndim(edges) > 1 else [edges]


def _check_ascending(name: str, given: Any) -> Array:
    values = checks.check_finite(name, given)
    if values.ndim != 1 or len(values) < 2 or (np.diff(values) <= 0).any():
        raise InputError(f"{name} must be a list of at least two numbers, each greater than the last.")
    return values
