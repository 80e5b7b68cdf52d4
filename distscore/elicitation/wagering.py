"""The weighted-score wagering mechanism of Lambert et al. (2008), on the sample score."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from distscore.core.arrays import Array, as_text, is_labelled, is_pandas
from distscore.core.dimensions import Dims
from distscore.core.errors import InputError
from distscore.elicitation import checks
from distscore.elicitation.entries import Entries, ReportReader
from distscore.elicitation.forms import DRAWS
from distscore.elicitation.score import REWARD, score_reports
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult
from distscore.gram.arguments import NanPolicy, Side
from distscore.gram.plan import SumOptions
from distscore.kernels.kernels import Kernel
from distscore.labels.matching import reordering

if TYPE_CHECKING:
    import xarray as xr

    from distscore.core.types import AnyArray
    from distscore.elicitation.types import Reports


def settle_wagers(
    reports: Reports,
    outcomes: AnyArray,
    *,
    wagers: AnyArray | Mapping[Any, float],
    kernel: Kernel,
    sample_dim: Dims = None,
    forecaster_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
    draws: int = DRAWS,
    seed: int = 0,
) -> xr.Dataset:
    """Share out the wagers: each `payment` is wᵢ (1 + sᵢ - Σ wⱼ sⱼ / Σ wⱼ), and `profit` is that less the wager.

    The score s is the sample score over the kernel's range, so no two differ by more than 1. The payments then add up
    to the wagers, and none is negative. Other arguments are those of `sample_score`.

    Args:
        reports: A list of reports, a mapping from names to reports, or one array of them.
        wagers: One number for everyone, or one each. Labelled wagers are matched by name.
        kernel: It must be bounded.
    """
    reader = ReportReader(kernel, sample_dim, nan_policy, draws, seed)
    entries = reader.read_participants(reports, forecaster_dim)
    return plan_wagering(entries, reader.read_outcomes(outcomes, entries), SumOptions(kernel), wagers).dataset()


def plan_wagering(entries: Entries, outcomes: Side, summing: SumOptions, wagers: Any) -> Computation:
    low, high = checks.require_bounds(summing.kernel, "Wagering")
    stakes = _wagers_in_order(wagers, entries)
    scored = score_reports(entries, outcomes, summing, fee=0)
    dims = (entries.dim,)
    rule = {**REWARD, **summing.attrs, "pooling": "sum"}
    fields = {
        "wager": Field(dims, {"long_name": "wager", "pooling": "sum"}),
        "payment": Field(dims, {"long_name": "what the forecaster gets back", **rule}),
        "profit": Field(dims, {"long_name": "payment less wager", **rule}),
    }
    layout = replace(scored.layout, fields={**fields, **scored.layout.fields})
    return Computation(scored.plan.then(partial(_payments, stakes, high - low)), layout)


def _payments(wagers: Array, kernel_range: float, scored: PartialResult) -> PartialResult:
    scores = scored["sample_score"].ravel() / kernel_range
    profit = wagers * np.maximum(scores - np.average(scores, weights=wagers), -1)  # only rounding could go below -1
    return scored | {"wager": wagers, "payment": wagers + profit, "profit": profit}


def _wagers_in_order(wagers: Any, entries: Entries) -> Array:
    """Check the wagers, and return one for each report. Those with names are matched by name."""
    dim = entries.dim
    names = None
    if is_labelled(wagers) or is_pandas(wagers):
        index = wagers.indexes.get(dim) if is_labelled(wagers) else wagers.index
        names = None if index is None else index.to_numpy()
    elif isinstance(wagers, Mapping):
        names = np.fromiter(wagers, object, len(wagers))
        wagers = list(wagers.values())
    stakes = checks.check_non_negative("Each wager", wagers)
    if names is not None:
        like = np.asarray(entries.coords.get(dim, np.arange(entries.sizes[dim])))
        if all(isinstance(name, str) for name in names):  # as the keys of a job file are, even if they spell numbers
            like = as_text(like)
        order = reordering(names, like, dim, ("the list of wagers", "the list of reports"))
        stakes = stakes if order is None else stakes[order]
    if stakes.shape not in ((), (entries.sizes[dim],)):
        raise InputError(f"There are {entries.sizes[dim]:,} reports, but the wagers have shape {stakes.shape}.")
    stakes = np.full(entries.sizes[dim], stakes)
    if not 0 < stakes.max() < 1e100:
        raise InputError(f"The largest wager must be above zero and below 1e100, not {stakes.max():g}.")
    return stakes
