"""Estimates of the unbiased MMD² in linear time, for any number of features, with the error that they add."""

from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from distscore.core.checks import whole_number
from distscore.core.errors import InputError, require_choice
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, StageResults
from distscore.gram.arguments import Side, align_features
from distscore.gram.plan import GramPlan, SumOptions
from distscore.gram.sampled import Variances, plan_from_sampled_sums
from distscore.gram.sums import SideSums, Sums, collect_side_sums
from distscore.twosample.features import RandomFeatureSums, has_spectrum
from distscore.twosample.mmd import ESTIMATORS, estimate_mmd, mmd_fields, sum_fields, unpooled_attrs

Approximation: TypeAlias = Literal["features", "pairs"]

USUAL_FREQUENCIES = 1024
MOST_FREQUENCIES = 2**16
USUAL_PAIRS_PER_ROW = 32


def plan_approximate_mmd(
    x: Side, y: Side, options: SumOptions, estimator: Approximation, frequencies: int, pairs_per_row: float
) -> Computation:
    """MMD² from random features or from random pairs, with its standard error and the counts of rows."""
    require_choice("approximation", estimator, ("features", "pairs"))
    fields = mmd_fields(options)
    fields["standard_error"] = Field(options.dims, unpooled_attrs("standard error of mmd2 about its exact value"))
    totals = sum_fields(options)
    for name in ("n_x", "n_y", "omitted_x", "omitted_y"):
        fields[name] = totals[name]
    if estimator == "pairs":
        return plan_from_sampled_sums(
            x, y, options, fields, _estimate_from_pairs, pairs_per_row=pairs_per_row, cross_pairs=True, fewest_rows=2
        )

    frequencies = whole_number("frequencies", frequencies, 16, MOST_FREQUENCIES)
    if not has_spectrum(options.kernel):
        raise InputError(f'{options.kernel} has no random features. Approximate it with "pairs".')
    y = align_features(x, y)
    x_stage = RandomFeatureSums(x.samples, options.kernel, frequencies, options.seed)
    y_stage = RandomFeatureSums(y.samples, options.kernel, frequencies, options.seed)
    plan = GramPlan(
        options, (x.samples, y.samples), fewest_rows=2, extra_stages=(x_stage, y_stage), approximation="random features"
    )
    return plan.computation((x, y), fields, partial(_estimate_from_features, x_stage, y_stage))


def _estimate_from_pairs(sums: Sums, variances: Variances) -> PartialResult:
    # The variances are of means over all pairs, which the unbiased estimate rescales to those off the diagonal.
    x_scale = sums.x.weight**2 / sums.x.pair_weight
    y_scale = sums.y.weight**2 / sums.y.pair_weight
    variance = x_scale**2 * variances.x + y_scale**2 * variances.y + 4 * variances.between
    return estimate_mmd(sums) | {"standard_error": np.sqrt(variance)}


def _estimate_from_features(
    x_stage: RandomFeatureSums, y_stage: RandomFeatureSums, known: StageResults
) -> PartialResult:
    """Each frequency is a kernel of its own, and gives an independent estimate. The result is their mean."""
    between = (known[x_stage.name]["sums"] * known[y_stage.name]["sums"].conj()).real
    values = estimate_mmd(Sums(_sums_by_frequency(x_stage, known), _sums_by_frequency(y_stage, known), between))
    values["standard_error"] = values["mmd2"].std(axis=1, ddof=1) / x_stage.frequencies**0.5
    for name in ESTIMATORS:
        values[name] = values[name].mean(axis=1)
    return values


def _sums_by_frequency(stage: RandomFeatureSums, known: StageResults) -> SideSums:
    """A side's totals, with an `off_diagonal` sum for each (bandwidth, frequency)."""
    totals = collect_side_sums(stage.samples, None, known)
    return totals._replace(off_diagonal=abs(known[stage.name]["sums"]) ** 2 - totals.diagonal)
