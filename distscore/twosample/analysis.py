"""MMD², with whichever of its standard error, test and witness are wanted, from one pass over the kernel."""

from dataclasses import dataclass, replace

import numpy as np

from distscore.core.arrays import Array
from distscore.core.checks import whole_number
from distscore.core.errors import InputError
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, StageResults
from distscore.gram.arguments import Side, align_features
from distscore.gram.bins import MOST_BINS, Binning
from distscore.gram.groups import GroupSurvey, group_survey_name
from distscore.gram.median import resolve_bandwidth
from distscore.gram.plan import GramPlan, SumOptions
from distscore.gram.sums import Sums, collect_side_sums, collect_sums, plan_gram_sums
from distscore.gram.tables import table_stages
from distscore.kernels.kernels import MEDIAN_RUNG, BandwidthKernel, BandwidthLadder
from distscore.twosample.mmd import estimate_mmd, mmd_fields, require_modest_table, sum_fields, unpooled_attrs
from distscore.twosample.permutation import permutation_test
from distscore.twosample.uncertainty import standard_error
from distscore.twosample.witness import WitnessRanking

MOST_PERMUTATIONS = 100_000


@dataclass(frozen=True)
class PermutationOptions:
    """How to bin the rows and permute the bins. With no permutations, the bins give only the standard error."""

    permutations: int
    aggregate: bool = False  # over a ladder of bandwidths around the median
    bins: int | None = None
    block_length: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "permutations", whole_number("permutations", self.permutations, 0, MOST_PERMUTATIONS))
        if self.bins is not None:
            object.__setattr__(self, "bins", whole_number("bins", self.bins, 4, MOST_BINS))
        if self.block_length is not None:
            object.__setattr__(self, "block_length", whole_number("block_length", self.block_length, 1, 10**12))


def plan_analysis(
    x: Side, y: Side, options: SumOptions, test: PermutationOptions | None, witness_rows: int = 0
) -> Computation:
    """Plan MMD² and its Gram sums, any `test`, and the witness at up to `witness_rows` rows of each side."""
    y = align_features(x, y)
    plan = plan_gram_sums(x.samples, y.samples, options, fewest_rows=2)
    fields = mmd_fields(options)
    sizes = {}
    coords = {}

    binning = None
    if test is not None:
        binning = Binning(plan.surveys, options.seed, test.bins, test.block_length)
        plan = _sum_by_bins(plan, binning, test)
        fields |= _test_fields(options, test)
        sizes["permutation"] = test.permutations
        sizes["rung"] = plan.options.kernel.outputs

    ranking = None
    if witness_rows > 0:
        ranking = WitnessRanking.extend_plan(plan, witness_rows)
        plan = ranking.plan
        fields |= ranking.fields(options)
        sizes |= ranking.sizes
        coords["side"] = ["x", "y"]

    if plan.options.kernel.outputs > 1 and (ranking is not None or "pvalue" in fields):
        attrs = {"long_name": "the bandwidth of the statistic, the null distribution and the witness"}
        fields["strongest_bandwidth"] = Field((), attrs, is_detail=True)
    fields |= sum_fields(options)
    return plan.computation((x, y), fields, _FinishAnalysis(plan, test, binning, ranking), sizes, coords)


def _sum_by_bins(plan: GramPlan, binning: Binning, test: PermutationOptions) -> GramPlan:
    """The plan, changed to make a table of the sums between every two bins."""
    options = plan.options
    if test.permutations > 0 and any(side.is_weighted for side in plan.sides):
        raise InputError("Weighted rows cannot be permuted. Leave out the weights, or set permutations to 0.")
    if test.aggregate:
        kernel = options.kernel
        if not (isinstance(kernel, BandwidthKernel) and kernel.needs_median):
            raise InputError(f"Only a kernel with the median bandwidth can be aggregated, and this one is {kernel}.")
        options = replace(options, kernel=kernel.with_bandwidth(BandwidthLadder.AROUND_MEDIAN))
    groupings = binning.groupings
    require_modest_table(options.kernel, sum(grouping.expected_groups for grouping in groupings), "bins")
    bin_surveys = [GroupSurvey(grouping, survey) for grouping, survey in zip(groupings, plan.surveys, strict=True)]
    return replace(
        plan,
        options=options,
        sources=groupings,
        table_stages=tuple(table_stages(groupings, options.kernel, options.device)),
        extra_stages=tuple(bin_surveys),
    )


def _test_fields(options: SumOptions, test: PermutationOptions) -> dict[str, Field]:
    fields = {
        "standard_error": Field(options.dims, unpooled_attrs("standard error of mmd2")),
        "rows_per_bin": Field((), unpooled_attrs("rows that move together"), "int64", is_detail=True),
    }
    if test.permutations == 0:
        return fields
    has_many_bandwidths = test.aggregate or bool(options.dims)
    test_attrs = {"permutations": test.permutations, "aggregated": int(has_many_bandwidths)}
    mmd_attrs = mmd_fields(options)["mmd2"].attrs
    fields["pvalue"] = Field((), unpooled_attrs("permutation p-value") | test_attrs)
    fields["statistic"] = Field((), {**mmd_attrs, "long_name": "test statistic"}, is_detail=True)
    fields["null_distribution"] = Field(("permutation",), {"long_name": "permuted statistic"}, is_detail=True)
    if has_many_bandwidths:
        attrs = unpooled_attrs("p-value of one bandwidth, not adjusted for the others")
        fields["bandwidth_pvalue"] = Field(options.dims or ("rung",), attrs, is_detail=True)
    if test.aggregate:
        fields["rung_bandwidth"] = Field(("rung",), {"long_name": "bandwidth"}, is_coordinate=True)
    return fields


@dataclass(frozen=True)
class _FinishAnalysis:
    """Turns the results of the stages into the values of the fields."""

    plan: GramPlan
    test: PermutationOptions | None
    binning: Binning | None
    ranking: WitnessRanking | None

    def __call__(self, known: StageResults) -> PartialResult:
        if self.test is None or self.binning is None:
            values = estimate_mmd(collect_sums(self.plan, known))
            strongest = int(values["mmd2"].argmax())
        else:
            values, strongest = self._run_test(self.test, self.binning, known)
        if self.ranking is not None:
            values |= self.ranking.rank_rows(strongest, known)
        kernel = resolve_bandwidth(self.plan.options.kernel, known)
        if kernel.bandwidths:
            bandwidths = np.array(kernel.bandwidths)
            values["rung_bandwidth"] = bandwidths
            values["strongest_bandwidth"] = bandwidths[strongest]
        return values

    def _run_test(self, test: PermutationOptions, binning: Binning, known: StageResults) -> tuple[PartialResult, int]:
        """The values that follow from the table of bins, and the index of the bandwidth with the most evidence."""
        table = self.plan.table(known)
        x, y = self.plan.sides
        x_bins = known[group_survey_name(x)]
        y_bins = known[group_survey_name(y)]
        x_groups = len(x_bins["count"])
        # An aggregated test reports its estimates at the median, as a plain MMD does.
        reported = table[MEDIAN_RUNG : MEDIAN_RUNG + 1] if test.aggregate else table
        values = estimate_mmd(self._add_up_bins(reported, x_groups, known))
        values["standard_error"] = standard_error(reported, x_bins, y_bins)
        values["rows_per_bin"] = np.array(binning.layout(known).rows_per_bin)
        if test.permutations == 0:
            return values, int(values["mmd2"].argmax())

        result = permutation_test(table, x_bins["count"], y_bins["count"], test.permutations, binning.seed)
        statistics = estimate_mmd(self._add_up_bins(table, x_groups, known))["mmd2"]
        values["pvalue"] = np.array(result.pvalue)
        values["statistic"] = statistics[result.strongest]
        values["null_distribution"] = result.null[result.strongest]
        values["bandwidth_pvalue"] = result.pvalues
        return values, result.strongest

    def _add_up_bins(self, table: Array, x_groups: int, known: StageResults) -> Sums:
        """The Gram sums of the two sides, from a table whose first groups are those of x."""
        x, y = self.plan.sides
        within_x = table[:, :x_groups, :x_groups].sum(axis=(1, 2))[:, None]
        within_y = table[:, x_groups:, x_groups:].sum(axis=(1, 2))[:, None]
        between = table[:, :x_groups, x_groups:].sum(axis=(1, 2))[:, None]
        return Sums(collect_side_sums(x, within_x, known), collect_side_sums(y, within_y, known), between)
