"""The experiment behind `simulate` and the sweep: how well estimators recover a simulated population's mean belief."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from math import prod
from operator import add
from typing import Any

import numpy as np

from distscore.core.checks import seed_of, whole_number
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, Plan, StageResults
from distscore.risk.estimators.cache import TableCache, shared_table_cache
from distscore.risk.estimators.intervals import Estimates, require_level
from distscore.risk.estimators.model import CURVE_BELIEFS, ReportModel
from distscore.risk.estimators.transforms import Estimator
from distscore.risk.forecaster.rules import PaymentScheme
from distscore.risk.forecaster.utilities import UtilityFamily
from distscore.risk.simulation.scenario import Scenario
from distscore.sweep.grid import Cell, ParameterGrid
from distscore.sweep.histograms import BINS, MergeableHistogram
from distscore.sweep.moments import RunningMoments
from distscore.sweep.spans import AnchoredSpans
from distscore.sweep.stage import Experiment, Sweep, stack_cells

MOST_FORECASTERS = 10**10
MOST_REPLICATIONS = 10**10

# The parameters that change only the analysis. Their cells share one unit, and so its draws.
ANALYSIS_PARAMETERS = ("assumed_risk_aversion", "assumed_honest", "assumed_noise", "estimator")

_SECONDS_PER_FORECASTER = 2.5e-8


@dataclass(frozen=True)
class RecoveryExperiment(Experiment):
    """Simulates populations, and measures how well each analysis recovers their mean belief.

    A state lists each unit's moments apart, so that their order of merging does not depend on the other cells.
    """

    incentives: Callable[[Cell], tuple[PaymentScheme, UtilityFamily]]
    analyses: ParameterGrid
    replications: int
    seed: int
    moment: int
    level: float
    keep_replications: bool
    summarise: bool
    tables: TableCache = field(default_factory=shared_table_cache)

    def __post_init__(self) -> None:
        require_level(self.level)
        seed_of(self.seed)
        whole_number("The moment", self.moment, 1, 100)

    def scenario(self, cell: Cell) -> Scenario:
        aversion = self.tables.aversion(cell["risk_aversion"], "risk_aversion")
        model = ReportModel(*self.incentives(cell), aversion, cell["honest"], cell["noise"], cell["rounding"])
        forecasters = whole_number("forecasters", cell["forecasters"], 1, MOST_FORECASTERS)
        return Scenario(model, self.tables.beliefs(cell["beliefs"]), cell["dependence"], forecasters, self.replications)

    def estimators(self, truth: ReportModel) -> list[Estimator]:
        """The estimator of each analysis. Whatever it does not assume, it knows correctly."""
        estimators = []
        for analysis in self.analyses:
            assumed: dict[str, Any] = {}
            if analysis["assumed_risk_aversion"] is not None:
                assumed["aversion"] = self.tables.aversion(analysis["assumed_risk_aversion"], "assumed_risk_aversion")
            if analysis["assumed_honest"] is not None:
                assumed["honest"] = analysis["assumed_honest"]
            if analysis["assumed_noise"] is not None:
                assumed["noise"] = analysis["assumed_noise"]
            estimators.append(Estimator(replace(truth, **assumed), analysis["estimator"], self.moment))
        return estimators

    def check(self, cell: Cell) -> None:
        truth = self.scenario(cell).model
        for model in {truth, *(estimator.model for estimator in self.estimators(truth))}:
            model.validate()

    def blocks(self, cell: Cell) -> int:
        return len(_spans_of_batches(self.scenario(cell)))

    def seconds(self, cell: Cell) -> float:
        drawn = self.replications * (cell["forecasters"] + 4) * (1 + len(self.analyses) / 6)
        return float(drawn * _SECONDS_PER_FORECASTER + 0.01 * len(self.analyses))

    def memory(self, cell: Cell) -> int:
        per_analysis = 2**19
        if self.keep_replications:
            scenario = self.scenario(cell)
            per_analysis += 16 * min(self.replications, scenario.batch_size * _spans_of_batches(scenario).longest)
        return 128 * 2**20 + len(self.analyses) * per_analysis

    def run(self, cell: Cell, block: int) -> PartialResult:
        scenario = self.scenario(cell)
        truth = scenario.beliefs.moment(self.moment)
        estimators = self.estimators(scenario.model)
        transforms = [self.tables.transform(estimator, scenario.forecasters) for estimator in estimators]
        state: PartialResult = {}
        kept = []
        for batch in _spans_of_batches(scenario)[block]:
            sums = scenario.simulate_sums(self.seed, batch, transforms)
            found = [estimator.estimate(own, self.level) for estimator, own in zip(estimators, sums, strict=True)]
            estimates = Estimates(*np.stack(found, axis=1))  # each field is (analysis, replication)
            if self.keep_replications:
                kept.append(estimates.estimate.T)
            if self.summarise:
                summary = _summarise_batch(estimates, truth)
                state = _pool_moments(self.merge(state, summary)) if state else summary
        if self.keep_replications:
            state["estimates"] = np.concatenate(kept)
        return state

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        merged = {name: np.concatenate([earlier[name], later[name]]) for name in earlier if name != "histogram"}
        if self.summarise:
            merged["histogram"] = (
                MergeableHistogram(earlier["histogram"]) + MergeableHistogram(later["histogram"])
            ).packed
        return merged

    def results(self, cell: Cell, state: PartialResult) -> PartialResult:
        """Turn the merged state of a cell's blocks into its variables."""
        results = self._statistics(cell, state) if self.summarise else {}
        if self.keep_replications:
            results["estimates"] = state["estimates"].T
        return results

    def _statistics(self, cell: Cell, state: PartialResult) -> PartialResult:
        scenario = self.scenario(cell)
        histogram = MergeableHistogram(state["histogram"])
        errors, covered, widths = map(RunningMoments, _pool_moments(state)["moments"][0])
        truth = np.array(scenario.beliefs.moment(self.moment))
        bias, bias_error = errors.mean()
        with_errors = {
            "bias": (bias, bias_error),
            "sd": errors.standard_deviation(),
            "rmse": errors.root_mean_square(),
            "coverage": covered.mean(),
            "mean_estimate": (bias + truth, bias_error),
            "width": widths.mean(),
        }
        results = {
            "truth": truth,
            "n_replications": errors.count,
            "histogram": histogram.counts,
            "bin_centre": histogram.centres,
            "expected_report": scenario.model.expected_reports(CURVE_BELIEFS),
        }
        for name, (value, error) in with_errors.items():
            results[name] = value
            results[f"{name}_se"] = error
        return results


def _spans_of_batches(scenario: Scenario) -> AnchoredSpans:
    batch_seconds = scenario.batch_size * (scenario.forecasters + 4) * _SECONDS_PER_FORECASTER
    return AnchoredSpans(scenario.batches, batch_seconds)


def _summarise_batch(estimates: Estimates, truth: float) -> PartialResult:
    estimate, _, lower, upper = estimates
    # A unanimous population has an interval of no width, which the tables' rounding error must not count as a miss.
    covered = np.where(np.isnan(lower), np.nan, (lower - 1e-8 <= truth) & (truth <= upper + 1e-8))
    moments = RunningMoments.of(np.stack([estimate - truth, covered, upper - lower]))
    return {"moments": moments.packed[None], "histogram": MergeableHistogram.of(estimate).packed}


def _pool_moments(state: PartialResult) -> PartialResult:
    return state | {"moments": reduce(add, map(RunningMoments, state["moments"])).packed[None]}


def plan_recovery(parameters: Mapping[str, Any], replications: int, **settings: Any) -> Computation:
    """Plan a sweep over each parameter that is a list. The settings are the other fields of `RecoveryExperiment`."""
    # A dimension named "method" would be a trap, since xarray's `sel` has an option of that name.
    parameters = {"estimator" if name == "method" else name: value for name, value in parameters.items()}
    grid = ParameterGrid({name: value for name, value in parameters.items() if name not in ANALYSIS_PARAMETERS})
    analyses = ParameterGrid({name: parameters[name] for name in ANALYSIS_PARAMETERS})
    replications = whole_number("replications", replications, 1, MOST_REPLICATIONS)
    experiment = RecoveryExperiment(analyses=analyses, replications=replications, **settings)

    whole = grid.product(analyses)
    fields: dict[str, Field] = {}
    own_dims: dict[str, Any] = {}
    if experiment.summarise:
        fields |= _summary_fields(grid.dims, whole.dims)
        own_dims |= {"bin": BINS, "probability": CURVE_BELIEFS}
    if experiment.keep_replications:
        fields["estimates"] = Field((*whole.dims, "replication"), is_detail=experiment.summarise)
        own_dims["replication"] = replications
    layout = whole.layout(fields, **own_dims)

    for cell in grid:
        experiment.check(cell)
    sweep = Sweep(grid, experiment)
    memory = 24 * sum(prod(layout.shape(name)) for name in fields) + 256 * sweep.units * len(analyses)
    return Computation(Plan({}, [sweep], partial(_finish, sweep, experiment), memory), layout)


def _finish(sweep: Sweep, experiment: RecoveryExperiment, known: StageResults) -> PartialResult:
    return stack_cells(experiment.results(cell, state) for cell, state in sweep.results(known))


def _summary_fields(data_dims: tuple[str, ...], dims: tuple[str, ...]) -> dict[str, Field]:
    weighted = {"weight": "n_replications"}
    unpooled = {"pooling": "none"}
    statistics = {
        "bias": {"long_name": "mean error of the estimate", **weighted},
        "sd": {"long_name": "standard deviation of the estimate", **unpooled},
        "rmse": {"long_name": "root mean square error", "pooling": "rms", "orientation": "lower is better", **weighted},
        "coverage": {"long_name": "share of intervals that hold the truth", **weighted},
        "mean_estimate": weighted,
        "width": {"long_name": "mean width of the interval", **weighted},
    }
    fields = {"truth": Field(data_dims, {"long_name": "what is estimated"}, is_detail=True)}
    for name, attrs in statistics.items():
        fields[name] = Field(dims, attrs, is_detail=name == "width")
        error = {"long_name": f"Monte Carlo standard error of {name}", **unpooled}
        fields[f"{name}_se"] = Field(dims, error, is_detail=name != "bias")
    return fields | {
        "n_replications": Field(dims, dtype="int64", is_detail=True),
        "histogram": Field((*dims, "bin"), {"long_name": "estimates in the bin", **unpooled}, "int64", is_detail=True),
        "bin_centre": Field((*dims, "bin"), unpooled, is_detail=True),
        "expected_report": Field((*data_dims, "probability"), {"long_name": "mean report"}, is_detail=True),
    }
