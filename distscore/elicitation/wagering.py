"""The weighted-score wagering mechanism of Lambert et al. (2008), on the sample score."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from distscore.core.arrays import Array, Data, as_text, is_labelled, is_pandas
from distscore.core.errors import InputError
from distscore.elicitation import checks
from distscore.elicitation.entries import Entries, Reading
from distscore.elicitation.forms import DRAWS
from distscore.elicitation.score import REWARD, score_reports
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult
from distscore.gram.arguments import Dims, NanPolicy, Side
from distscore.gram.summation import SumOptions
from distscore.kernels.kernels import Kernel
from distscore.labels.matching import reordering

if TYPE_CHECKING:
    import xarray as xr


def settle_wagers(
    reports: Data,
    outcomes: Data,
    *,
    wagers: Data,
    kernel: Kernel,
    sample_dim: Dims = None,
    forecaster_dim: Dims = None,
    nan_policy: NanPolicy = "raise",
    draws: int = DRAWS,
    seed: int = 0,
) -> "xr.Dataset":
    """Share out the wagers: each `payment` is wᵢ (1 + sᵢ - Σ wⱼ sⱼ / Σ wⱼ), and `profit` is that less the wager.

    The score s is the sample score over the kernel's range, so no two differ by more than 1. The payments then add up
    to the wagers, and none is negative. Other arguments are those of `sample_score`.

    Args:
        reports: A list of reports, a mapping from names to reports, or one array of them.
        wagers: One number for everyone, or one each. Labelled wagers are matched by name.
        kernel: It must be bounded.
    """
    reading = Reading(kernel, sample_dim, nan_policy, draws, seed)
    entries = reading.participants(reports, forecaster_dim)
    return wagering_round(entries, reading.outcomes(outcomes, entries), SumOptions(kernel), wagers).dataset()


def wagering_round(entries: Entries, outcomes: Side, summing: SumOptions, wagers: Data) -> Computation:
    low, high = checks.required_bounds(summing.kernel, "Wagering")
    stakes, scored = _stakes(wagers, entries), score_reports(entries, outcomes, summing, fee=0)
    dims, rule = (entries.dim,), {**REWARD, **summing.attrs, "pooling": "sum"}
    fields = {
        "wager": Field(dims, {"long_name": "wager", "pooling": "sum"}),
        "payment": Field(dims, {"long_name": "what the forecaster gets back", **rule}),
        "profit": Field(dims, {"long_name": "payment less wager", **rule}),
    }
    layout = replace(scored.layout, fields={**fields, **scored.layout.fields})
    return Computation(scored.plan.then(partial(_payments, stakes, high - low)), layout)


def _payments(wagers: Array, kernel_range: float, scored: PartialResult) -> PartialResult:
    scores = scored["sample_score"].ravel() / kernel_range
    profit = wagers * np.maximum(scores - np.average(scores, weights=wagers), -1)  # which only rounding could pass
    return scored | {"wager": wagers, "payment": wagers + profit, "profit": profit}


def _stakes(wagers: Data, entries: Entries) -> Array:
    dim, names = entries.dim, None
    if is_labelled(wagers) or is_pandas(wagers):
        index = wagers.indexes.get(dim) if is_labelled(wagers) else wagers.index
        names = None if index is None else index.to_numpy()
    elif isinstance(wagers, Mapping):
        names, wagers = np.fromiter(wagers, object, len(wagers)), list(wagers.values())
    stakes = checks.not_negative("Each wager", wagers)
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
