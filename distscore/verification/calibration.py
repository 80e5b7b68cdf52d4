"""The Python function that sums up an ensemble's calibration over many cases."""

from __future__ import annotations

from functools import partial
from typing import Any, cast

import numpy as np
import xarray as xr

from distscore.core.arrays import Array, as_list, is_labelled, is_pandas, one_array
from distscore.core.checks import reals
from distscore.core.coded import Coded
from distscore.core.dimensions import Dims, broadcasts_to
from distscore.core.errors import InputError, listed, require_choice
from distscore.core.types import AnyArray
from distscore.engine.layout import Computation, Field, Layout
from distscore.engine.plan import PartialResult, Plan, StageResults
from distscore.forecasts.form import require_weights
from distscore.labels.cases import CaseLabels, LabelSchema
from distscore.labels.matching import reordered_like
from distscore.verification.align import align_arguments
from distscore.verification.arguments import Arguments, GivenArguments
from distscore.verification.grouping import CaseGrouping
from distscore.verification.scorer import CaseStatus, Scorer
from distscore.verification.scores.bias import Bias
from distscore.verification.scores.rank_histogram import RankHistogram
from distscore.verification.scores.rmse import Rmse
from distscore.verification.scores.spread_skill import SpreadSkill
from distscore.verification.sources.arrays.cases import ArrayCases
from distscore.verification.totals import ScoreTotals, Totalled


def diagnose(
    forecast: AnyArray,
    observed: AnyArray,
    *,
    by: Dims = (),
    weights: AnyArray | None = None,
    member_dim: Dims = "member",
    member_weights: AnyArray | None = None,
) -> xr.Dataset:
    """The ensemble mean's `bias` and `rmse`, the `spread`, the `spread_skill_ratio` and the `rank_histogram`.

    The other arguments are those of `crps`. The Dataset is lazy if the input is.

    Args:
        by: The dimensions to keep; the means are over all the others. Without labels they are dim_0, dim_1, ...
        weights: Of the cases, such as the cosine of the latitude. Labelled ones are matched by label.
    """
    arguments = align_arguments(GivenArguments(forecast, observed, member_dim, member_weights))
    cases = arguments.cases
    for dim in as_list(by):
        require_choice("dimension", dim, arguments.dims)
    sizes = {dim: size for dim, size in zip(arguments.dims, cases.case_shape, strict=True) if dim in as_list(by)}
    kept, labels = tuple(sizes), _positions_as_labels(arguments)
    scorer = Scorer([Bias(), Rmse(), SpreadSkill(), RankHistogram()])
    grouping = CaseGrouping(labels.schema, kept)
    source = ArrayCases([("", cases)], labels, scorer, grouping, weights=_case_weights(weights, arguments))
    stage = ScoreTotals("diagnose", source)

    fields = dict.fromkeys(("bias", "rmse", "spread", "spread_skill_ratio"), Field(kept))
    fields |= {"rank_histogram": Field((*kept, "rank")), "n_cases": Field(kept, dtype="int64")}
    coords = {name: own.variable for name, own in arguments.coords.items() if set(own.dims) <= set(kept)}
    layout = Layout(fields, sizes | {"rank": cases.members + 1}, coords | {"rank": np.arange(1, cases.members + 2)})
    return Computation(Plan(arguments.inputs, [stage], partial(_finish, stage)), layout).dataset()


def _finish(stage: ScoreTotals, known: StageResults) -> PartialResult:
    totalled = Totalled(stage.layout(stage.source.extent(known)), known[stage.name])
    values = {name: means for score in stage.source.scorer.scores for name, means in totalled.means(score).items()}
    counts = totalled.groups("census")[..., CaseStatus.USED]
    return values | {"rank_histogram": totalled.rank_shares("rank_histogram"), "n_cases": counts}


def _positions_as_labels(arguments: Arguments) -> CaseLabels:
    dims, shape = arguments.dims, arguments.cases.case_shape
    positions = np.indices(shape, sparse=True)
    labels = {dim: Coded(own, own.ravel()) for dim, own in zip(dims, positions, strict=True)}
    return CaseLabels(LabelSchema("the forecast", dims, {dim: (dim,) for dim in dims}), shape, labels)


def _case_weights(weights: AnyArray | None, arguments: Arguments) -> Array:
    """With an axis for each of the cases' dimensions."""
    dims, shape = arguments.dims, arguments.cases.case_shape
    if is_labelled(weights) or (is_pandas(weights) and arguments.coords):
        weights = _in_order(_labelled(weights, dims), arguments)
    values = reals("weights", 1 if weights is None else weights)
    if not broadcasts_to(values.shape, shape):
        raise InputError(f"The weights have shape {values.shape}, and the cases {shape}, along {listed(dims)}.")
    require_weights(values, "weights of the cases")
    return values.reshape((1,) * (len(shape) - values.ndim) + values.shape)


def _labelled(weights: Any, dims: tuple[str, ...]) -> xr.DataArray:
    if is_labelled(weights):
        return cast(xr.DataArray, one_array("weights", weights))
    # An index without a name lies along the last dimensions, as an array without labels does.
    names = [axis.name or dim for axis, dim in zip(weights.axes, dims[-weights.ndim :], strict=False)]
    return xr.DataArray(weights.to_numpy(), [axis.to_numpy() for axis in weights.axes], names)


def _in_order(weights: xr.DataArray, arguments: Arguments) -> Array:
    for dim in weights.dims:
        require_choice("dimension of the weights:", dim, arguments.dims)
    weights = reordered_like(weights, arguments.coords, ("weights", "the forecast"))
    return np.asarray(weights.variable.set_dims(arguments.dims).values)
