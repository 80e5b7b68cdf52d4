"""Estimates of the unbiased MMD² in linear time, for any number of features, with the error that they add."""

from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from distscore.core.checks import whole_number
from distscore.core.errors import InputError, require_choice
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, StageResults
from distscore.gram.arguments import Side, matched
from distscore.gram.sampled import Variances, from_sampled_sums
from distscore.gram.summation import GramPlan, SumOptions
from distscore.gram.sums import Sums, side_sums
from distscore.twosample.features import Features, has_spectrum
from distscore.twosample.mmd import estimates, mmd_fields, sum_fields, unpooled

Approximation: TypeAlias = Literal["features", "pairs"]

USUAL_FREQUENCIES, MOST_FREQUENCIES = 1024, 2**16
USUAL_PAIRS_PER_ROW = 32


def approximate(
    x: Side, y: Side, summing: SumOptions, estimator: Approximation, frequencies: int, pairs_per_row: float
) -> Computation:
    require_choice("approximation", estimator, ("features", "pairs"))
    fields = mmd_fields(summing) | {
        "standard_error": Field(summing.dims, unpooled("standard error of mmd2 about its exact value")),
        **{name: field for name, field in sum_fields(summing).items() if name.startswith(("n_", "omitted_"))},
    }
    if estimator == "pairs":
        return from_sampled_sums(
            x, y, summing, fields, _from_pairs, pairs_per_row=pairs_per_row, cross_pairs=True, fewest_rows=2
        )
    frequencies = whole_number("frequencies", frequencies, 16, MOST_FREQUENCIES)
    if not has_spectrum(summing.kernel):
        raise InputError(f'{summing.kernel} has no random features. Approximate it with "pairs".')
    y = matched(x, y)
    stages = tuple(Features(one.samples, summing.kernel, frequencies, summing.seed) for one in (x, y))
    summation = GramPlan(summing, (x.samples, y.samples), 2, others=stages, approximation="random features")
    return summation.computation((x, y), fields, partial(_from_features, stages))


def _from_pairs(sums: Sums, variances: Variances) -> PartialResult:
    x, y = ((side.weight**2 / side.pair_weight) ** 2 for side in (sums.x, sums.y))
    return estimates(sums) | {"standard_error": np.sqrt(x * variances.x + y * variances.y + 4 * variances.between)}


def _from_features(stages: tuple[Features, ...], known: StageResults) -> PartialResult:
    """Each frequency is a kernel of its own, and gives an independent estimate."""
    x, y = (known[stage.name]["sums"] for stage in stages)
    first, second = (side_sums(stage.samples, None, known) for stage in stages)
    first, second = (
        one._replace(off_diagonal=abs(waves) ** 2 - one.diagonal) for one, waves in ((first, x), (second, y))
    )
    each = estimates(Sums(first, second, (x * y.conj()).real))
    error = each["mmd2"].std(axis=1, ddof=1) / x.shape[1] ** 0.5
    return each | {name: each[name].mean(axis=1) for name in ("mmd2", "mmd2_biased")} | {"standard_error": error}
