"""The Python functions that summarise many cases: diagnostics, tests and intervals."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from distscore.arrays import Array, Box, Data, as_list, is_labelled, is_lazy, length
from distscore.blocks import Grid
from distscore.checks import number, numbers, seed_of, whole_number
from distscore.data.usual import usual
from distscore.engine.plan import Inputs, State
from distscore.engine.tiled import Tiled
from distscore.errors import InputError, listed, require_choice
from distscore.verification import diagnostics, inference
from distscore.verification.arguments import Dims, Given, settled
from distscore.verification.cases import Cases
from distscore.verification.diagnostics import Diagnosis
from distscore.verification.ensembles import require_weights

_RANKS_AT_ONCE = 64


def diagnose(
    forecast: Data,
    observed: Data,
    *,
    by: Dims = (),
    weights: Data = None,
    member_dim: Dims = "member",
    member_weights: Data = None,
) -> xr.Dataset:
    """The ensemble mean's `bias` and `rmse`, the `spread`, the `spread_skill_ratio` and the `rank_histogram`.

    The other arguments are those of `crps`. The Dataset is lazy if the input is.

    Args:
        by: The dimensions to keep; the means are over all the others. Without labels they are dim_0, dim_1, ...
        weights: Of the cases, such as the cosine of the latitude. Their labels must be exactly the forecast's.
    """
    arguments = settled(Given(forecast, observed, member_dim, member_weights))
    for dim in as_list(by):
        require_choice("dimension", dim, arguments.dims)
    values = _Diagnosing(arguments.cases).values(arguments.inputs, read_once=["forecast"])
    cases = xr.Dataset({name: (arguments.dims, array) for name, array in values.items()}, arguments.coords or None)
    pooled, weighting = [dim for dim in arguments.dims if dim not in as_list(by)], _case_weights(weights, cases.bias)
    means = cases[list(diagnostics.MEANS)].weighted(weighting).mean(pooled)
    histogram = _rank_shares(cases, arguments.cases.members).weighted(weighting).mean(pooled)
    result = {"bias": means.bias, **diagnostics.derived(means), "rank_histogram": histogram}
    dataset = xr.Dataset({**result, "n_cases": cases.bias.count(pooled)})
    return dataset if is_lazy(values["bias"]) else dataset.compute(scheduler="threads")


def diebold_mariano(differences: Data, *, horizon: Data = 1, time_dim: Dims = None) -> xr.Dataset:
    """Test whether two models' mean scores differ: a `statistic`, its two-sided `pvalue` and the `n_times` used.

    This is the form of Harvey, Leybourne and Newbold (1997). Average over space first: neighbouring cells are not
    independent cases. Times at which the difference is NaN are left out.

    Args:
        differences: One model's score less the other's, at each time. A negative statistic favours the first.
        horizon: The forecast's lead, counted in the series' steps. It may vary along other dimensions.
        time_dim: By default the dimension with a usual name for a time, or else the only or last one.
    """
    return _over_time(inference.diebold_mariano, ("statistic", "pvalue"), differences, horizon, time_dim)


def bootstrap_interval(
    scores: Data,
    *,
    horizon: Data = 1,
    time_dim: Dims = None,
    confidence: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
) -> xr.Dataset:
    """The `lower` and `upper` ends of an interval for the mean over time, by the circular block bootstrap.

    Blocks are as long as the horizon, or as the cube root of the number of times if that is more. The other arguments
    are those of `diebold_mariano`.
    """
    if number("The confidence", confidence, 0.5, 1) == 1:
        raise InputError("The confidence must be below 1, such as 0.95.")
    bootstrap = inference.Bootstrap(confidence, whole_number("resamples", resamples, 100, 100_000), seed_of(seed))
    return _over_time(
        lambda series, steps: bootstrap.interval(series, np.ones_like(series), steps),
        *(("lower", "upper"), scores, horizon, time_dim),
    )


class _Diagnosing(Tiled):
    def __init__(self, cases: Cases) -> None:
        self.cases, self.grid, self.pieces = cases, cases.tiles(np.inf), 1
        self.seconds, self.outputs = 1e-9 * cases.count * (20 + cases.members), dict.fromkeys(Diagnosis._fields, ())

    def reads(self, box: Box, piece: int) -> Iterator[tuple[str, Box]]:
        return self.cases.reads(box)

    def run(self, box: Box, piece: int, inputs: Inputs) -> State:
        columns = np.concatenate([Diagnosis.of(batch) for batch in self.cases.read(inputs, box).batches()], axis=1)
        return dict(zip(self.outputs, columns.reshape(-1, *map(length, box)), strict=True))


def _case_weights(weights: Data, like: xr.DataArray) -> xr.DataArray:
    if weights is None:
        return xr.DataArray(1.0)
    try:
        if not is_labelled(weights):
            weights = xr.DataArray(np.broadcast_to(numbers("weights", weights), like.shape), dims=like.dims)
        xr.align(weights, like, join="exact")
    except ValueError as error:
        raise InputError(f"The weights do not fit the cases, which lie along {listed(like.dims)}: {error}") from error
    for dim in weights.dims:
        require_choice("dimension of the weights:", dim, like.dims)
    require_weights(weights.values, "weights of the cases")
    return xr.DataArray(weights.compute())


def _rank_shares(cases: xr.Dataset, members: int) -> xr.DataArray:
    """Each case's share of each rank. It is always lazy, since it is larger than the forecast."""
    low, high = cases.rank_from, cases.rank_to
    if not low.chunks:
        chunks = dict(zip(low.dims, map(tuple, Grid.over(low.shape, 2**14).chunks), strict=True))
        low, high = low.chunk(chunks), high.chunk(chunks)
    ranks = np.arange(1, members + 2)
    top = xr.DataArray(ranks / (members + 1), {"rank": ranks}).chunk(_RANKS_AT_ONCE)
    overlap = np.minimum(high, top) - np.maximum(low, top - 1 / (members + 1))
    return xr.DataArray(overlap.clip(0) / (high - low))


def _over_time(
    function: Callable[[Array, int], Any], names: tuple[str, str], data: Data, horizon: Data, time_dim: Dims
) -> xr.Dataset:
    series = data if is_labelled(data) else xr.DataArray(np.atleast_1d(numbers("The series", data)))
    dim = _time_dim(series, time_dim, has_names=is_labelled(data))
    steps = np.asarray(horizon)
    if steps.dtype.kind not in "iuf" or not ((steps >= 1) & (steps % 1 == 0)).all():
        raise InputError(f"The horizon must be a whole number of steps, at least 1, not {horizon!r}.")
    series = series.compute().sortby(dim) if dim in series.indexes else series.compute()
    both = xr.apply_ufunc(
        partial(_by_series, function), series, horizon, input_core_dims=[[dim], []], output_core_dims=[[], []]
    )
    return xr.Dataset({**dict(zip(names, both, strict=True)), "n_times": series.count(dim)}).drop_attrs(deep=False)


def _time_dim(series: xr.DataArray, given: Dims, *, has_names: bool) -> str:
    dims = list(map(str, series.dims))
    if isinstance(given, int) and -len(dims) <= given < len(dims):
        return dims[given]
    if given is not None:
        require_choice("time_dim", given, dims)
        return str(given)
    if found := usual("init", dims) or usual("time", dims):
        return found
    if has_names and len(dims) != 1:
        raise InputError(f"Say with time_dim which of these is time: {listed(dims)}.")
    return dims[-1]


def _by_series(function: Callable[[Array, int], Any], series: Array, horizon: Array) -> tuple[Array, Array]:
    shape = np.broadcast_shapes(series.shape[:-1], np.shape(horizon))
    rows = np.broadcast_to(series, (*shape, series.shape[-1])).reshape(-1, series.shape[-1]).astype(float)
    results = np.full((2, len(rows)), np.nan)
    for chosen, times, steps in inference.by_pattern(~np.isnan(rows), np.broadcast_to(horizon, shape).ravel()):
        results[:, chosen] = function(rows[np.ix_(chosen, times)], steps)
    return results[0].reshape(shape), results[1].reshape(shape)
