"""MMD², with whichever of its standard error, test and witness are wanted, from one pass over the kernel."""

from dataclasses import dataclass, replace

import numpy as np

from distscore.core.arrays import Array
from distscore.core.checks import whole_number
from distscore.core.errors import InputError
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, StageResults
from distscore.gram.arguments import Side, matched
from distscore.gram.bins import MOST_BINS, Binning
from distscore.gram.groups import Census, census_of
from distscore.gram.median import settled
from distscore.gram.summation import GramPlan, SumOptions
from distscore.gram.sums import Sums, side_sums, summation_of, sums_of
from distscore.gram.tables import table_stages
from distscore.kernels.kernels import MEDIAN_RUNG, BandwidthKernel, Ladder
from distscore.twosample.mmd import estimates, mmd_fields, require_modest_table, sum_fields, unpooled
from distscore.twosample.permutation import permutation_test
from distscore.twosample.uncertainty import standard_error
from distscore.twosample.witness import Ranking

MOST_PERMUTATIONS = 100_000


@dataclass(frozen=True)
class Testing:
    """With no permutations, the bins give only the standard error."""

    permutations: int
    aggregate: bool = False  # over a ladder of bandwidths around the median
    bins: int | None = None
    block_length: int | None = None

    def __post_init__(self) -> None:
        limits = {"permutations": (0, MOST_PERMUTATIONS), "bins": (4, MOST_BINS), "block_length": (1, 10**12)}
        for name, (least, most) in limits.items():
            if name == "permutations" or getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), least, most))


def examine(x: Side, y: Side, summing: SumOptions, testing: Testing | None, witness_rows: int = 0) -> Computation:
    y = matched(x, y)
    summation, binning = summation_of(x.samples, y.samples, summing, fewest_rows=2), None
    fields, sizes, coords = mmd_fields(summing), dict[str, int](), {}
    if testing:
        binning = Binning(summation.surveys, summing.seed, testing.bins, testing.block_length)
        summation = _binned(summation, binning, testing)
        fields |= _test_fields(summing, testing)
        sizes |= {"permutation": testing.permutations, "rung": summation.summing.kernel.outputs}
    ranking = Ranking.added_to(summation, witness_rows) if witness_rows else None
    if ranking:
        summation, coords = ranking.summation, {"side": ["x", "y"]}
        fields, sizes = fields | ranking.fields(summing), sizes | ranking.sizes
    if summation.summing.kernel.outputs > 1 and (ranking or "pvalue" in fields):
        about = {"long_name": "the bandwidth of the statistic, the null distribution and the witness"}
        fields["strongest_bandwidth"] = Field((), about, is_detail=True)
    finish = _Finish(summation, testing, binning, ranking)
    return summation.computation((x, y), fields | sum_fields(summing), finish, sizes, coords)


def _binned(summation: GramPlan, binning: Binning, testing: Testing) -> GramPlan:
    summing, kernel, bins = summation.summing, summation.summing.kernel, binning.groupings
    if testing.permutations and any(side.weight_axes is not None for side in summation.sides):
        raise InputError("Weighted rows cannot be permuted. Leave out the weights, or set permutations to 0.")
    if testing.aggregate:
        if not (isinstance(kernel, BandwidthKernel) and kernel.needs_median):
            raise InputError(f"Only a kernel with the median bandwidth can be aggregated, and this one is {kernel}.")
        summing = replace(summing, kernel=kernel.with_bandwidth(Ladder.AROUND_MEDIAN))
    require_modest_table(summing.kernel, sum(side.expected for side in bins), "bins")
    census = tuple(Census(*pair) for pair in zip(bins, summation.surveys, strict=True))
    direct = tuple(table_stages(bins, summing.kernel, summing.device))
    return replace(summation, summing=summing, sources=bins, tabulating=direct, others=census)


def _test_fields(summing: SumOptions, testing: Testing) -> dict[str, Field]:
    unbiased = mmd_fields(summing)["mmd2"].attrs
    fields = {
        "standard_error": Field(summing.dims, unpooled("standard error of mmd2")),
        "rows_per_bin": Field((), unpooled("rows that move together"), "int64", is_detail=True),
    }
    if not testing.permutations:
        return fields
    about = {"permutations": testing.permutations, "aggregated": int(testing.aggregate or bool(summing.dims))}
    fields |= {
        "pvalue": Field((), unpooled("permutation p-value") | about),
        "statistic": Field((), {**unbiased, "long_name": "test statistic"}, is_detail=True),
        "null_distribution": Field(("permutation",), {"long_name": "permuted statistic"}, is_detail=True),
    }
    if about["aggregated"]:
        alone = unpooled("p-value of one bandwidth, not adjusted for the others")
        fields["bandwidth_pvalue"] = Field(summing.dims or ("rung",), alone, is_detail=True)
    if testing.aggregate:
        fields["rung_bandwidth"] = Field(("rung",), {"long_name": "bandwidth"}, is_coordinate=True)
    return fields


@dataclass(frozen=True)
class _Finish:
    summation: GramPlan
    testing: Testing | None
    binning: Binning | None
    ranking: Ranking | None

    def __call__(self, known: StageResults) -> PartialResult:
        values, strongest = self._tested(known) if self.testing else (estimates(sums_of(self.summation, known)), None)
        strongest = int(values["mmd2"].argmax()) if strongest is None else strongest
        if self.ranking:
            values |= self.ranking.values(strongest, known)
        kernel = settled(self.summation.summing.kernel, known)
        if kernel.bandwidths:
            bandwidths = np.array(kernel.bandwidths)
            values |= {"rung_bandwidth": bandwidths, "strongest_bandwidth": bandwidths[strongest]}
        return values

    def _tested(self, known: StageResults) -> tuple[PartialResult, int | None]:
        assert self.testing is not None
        assert self.binning is not None
        table, sides = self.summation.table(known), self.summation.sides
        x, y = (known[census_of(side)] for side in sides)
        # An aggregated test reports its estimates at the median, as a plain MMD does.
        reported = slice(MEDIAN_RUNG, MEDIAN_RUNG + 1) if self.testing.aggregate else slice(None)
        values = estimates(self._sums(table[reported], len(x["count"]), known))
        values["standard_error"] = standard_error(table[reported], x, y)
        values["rows_per_bin"] = np.array(self.binning.shares(known).rows_per_bin)
        if not self.testing.permutations:
            return values, None
        outcome = permutation_test(table, x["count"], y["count"], self.testing.permutations, self.binning.seed)
        return values | {
            "pvalue": np.array(outcome.pvalue),
            "statistic": estimates(self._sums(table, len(x["count"]), known))["mmd2"][outcome.strongest],
            "null_distribution": outcome.null[outcome.strongest],
            "bandwidth_pvalue": outcome.pvalues,
        }, outcome.strongest

    def _sums(self, table: Array, x_groups: int, known: StageResults) -> Sums:
        x, y = self.summation.sides
        (xx, xy), (_, yy) = (
            [block.sum(axis=(1, 2))[:, None] for block in np.split(rows, [x_groups], axis=2)]
            for rows in np.split(table, [x_groups], axis=1)
        )
        return Sums(side_sums(x, xx, known), side_sums(y, yy, known), xy)
