"""The experiment behind `simulate` and the sweep: how well estimators recover a simulated population's mean belief."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import prod
from operator import add
from typing import Any

import numpy as np

from distscore.core.arrays import Array, even_slice, parts_of
from distscore.core.checks import seed_of, whole_number
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, Plan, StageResults, unit_seconds
from distscore.risk.estimators.intervals import require_level
from distscore.risk.estimators.laws import aversion_law, belief_law
from distscore.risk.estimators.model import CURVE_BELIEFS, Model
from distscore.risk.estimators.transforms import Estimator
from distscore.risk.forecaster.rules import Scheme
from distscore.risk.forecaster.utilities import Family
from distscore.risk.simulation.scenario import Scenario
from distscore.sweep.grid import Cell, Grid
from distscore.sweep.histograms import BINS, Histogram
from distscore.sweep.moments import Moments
from distscore.sweep.stage import Experiment, Sweep, stacked

MOST_FORECASTERS = 10**10
MOST_REPLICATIONS = 10**10

# The parameters that change only the analysis. Their cells share one unit, and so its draws.
ANALYSING = ("assumed_risk_aversion", "assumed_honest", "assumed_noise", "estimator")

_SECONDS_PER_FORECASTER = 2.5e-8
_FEWEST_SECONDS_PER_UNIT = 0.01


@dataclass(frozen=True)
class Recovery(Experiment):
    """States list each unit's moments apart, so that their order of merging does not depend on the other cells."""

    incentives: Callable[[Cell], tuple[Scheme, Family]]
    analyses: Grid
    replications: int
    seed: int
    moment: int
    level: float
    keeps: bool  # each replication's estimate
    summarises: bool

    def __post_init__(self) -> None:
        require_level(self.level)
        seed_of(self.seed)
        whole_number("The moment", self.moment, 1, 100)

    def scenario(self, cell: Cell) -> Scenario:
        aversion = aversion_law(cell["risk_aversion"])
        model = Model(*self.incentives(cell), aversion, cell["honest"], cell["noise"], cell["rounding"])
        forecasters = whole_number("forecasters", cell["forecasters"], 1, MOST_FORECASTERS)
        return Scenario(model, belief_law(cell["beliefs"]), cell["dependence"], forecasters, self.replications)

    def estimators(self, truth: Model) -> list[Estimator]:
        """Whatever is not assumed is known correctly."""
        estimators = []
        for analysis in self.analyses:
            aversion, honest, noise, method = (analysis[name] for name in ANALYSING)
            aversion = aversion if aversion is None else aversion_law(aversion, "assumed_risk_aversion")
            assumed = {"aversion": aversion, "honest": honest, "noise": noise}
            model = replace(truth, **{name: value for name, value in assumed.items() if value is not None})
            estimators.append(Estimator(model, method, self.moment))
        return estimators

    def check(self, cell: Cell) -> None:
        truth = self.scenario(cell).model
        for model in {truth, *(estimator.model for estimator in self.estimators(truth))}:
            model.checked()

    def blocks(self, cell: Cell) -> int:
        seconds = self.replications * (cell["forecasters"] + 4) * _SECONDS_PER_FORECASTER
        units = round(seconds / max(unit_seconds(seconds), _FEWEST_SECONDS_PER_UNIT))
        return min(self.scenario(cell).batches, max(1, units))

    def seconds(self, cell: Cell) -> float:
        drawn = self.replications * (cell["forecasters"] + 4) * (1 + len(self.analyses) / 6)
        return float(drawn * _SECONDS_PER_FORECASTER + 0.01 * len(self.analyses))

    def memory(self, cell: Cell) -> int:
        kept = 16 * self.keeps * parts_of(self.replications, self.blocks(cell))
        return 128 * 2**20 + len(self.analyses) * (2**19 + kept)

    def run(self, cell: Cell, block: int) -> PartialResult:
        scenario = self.scenario(cell)
        estimators, truth = self.estimators(scenario.model), scenario.beliefs.moment(self.moment)
        transforms = [estimator.transform(scenario.forecasters) for estimator in estimators]
        span, kept, summary = even_slice(scenario.batches, self.blocks(cell), block), [], PartialResult()
        for batch in range(span.start, span.stop):
            sums = scenario.sums(self.seed, batch, transforms)
            found = np.stack([one.estimates(own, self.level) for one, own in zip(estimators, sums, strict=True)], 1)
            if self.keeps:
                kept.append(found[0].T)
            if self.summarises:
                summary = _pooled(self.merge(summary, _summary(found, truth))) if summary else _summary(found, truth)
        return summary | ({"estimates": np.concatenate(kept)} if kept else {})

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        merged = {name: np.concatenate([earlier[name], later[name]]) for name in earlier if name != "histogram"}
        if self.summarises:
            merged["histogram"] = (Histogram(earlier["histogram"]) + Histogram(later["histogram"])).packed
        return merged

    def results(self, cell: Cell, state: PartialResult) -> PartialResult:
        kept = {"estimates": state["estimates"].T} if self.keeps else {}
        if not self.summarises:
            return kept
        scenario, histogram = self.scenario(cell), Histogram(state["histogram"])
        errors, covered, widths = map(Moments, _pooled(state)["moments"][0])
        truth = np.array(scenario.beliefs.moment(self.moment))
        statistics = {
            "bias": errors.mean(),
            "sd": errors.standard_deviation(),
            "rmse": errors.root_mean_square(),
            "coverage": covered.mean(),
            "mean_estimate": (errors.mean()[0] + truth, errors.mean()[1]),
            "width": widths.mean(),
        }
        return {
            **{name + suffix: pair[at] for name, pair in statistics.items() for at, suffix in enumerate(["", "_se"])},
            "truth": truth,
            "n_replications": errors.count,
            "histogram": histogram.counts,
            **kept,
            "bin_centre": histogram.centres,
            "expected_report": scenario.model.expected_reports(CURVE_BELIEFS),
        }


def _summary(found: Array, truth: float) -> PartialResult:
    estimate, _, lower, upper = found
    # A unanimous population has an interval of no width, which the tables' rounding error must not count as a miss.
    covered = np.where(np.isnan(lower), np.nan, (lower - 1e-8 <= truth) & (truth <= upper + 1e-8))
    moments = Moments.of(np.stack([estimate - truth, covered, upper - lower]))
    return {"moments": moments.packed[None], "histogram": Histogram.of(estimate).packed}


def _pooled(state: PartialResult) -> PartialResult:
    return state | {"moments": reduce(add, map(Moments, state["moments"])).packed[None]}


def recovery(parameters: Mapping[str, Any], replications: int, **settings: Any) -> Computation:
    """Any of the parameters may be a list. The settings are the other fields of `Recovery`."""
    # A dimension named "method" would be a trap, since xarray's `sel` has an option of that name.
    parameters = {"estimator" if name == "method" else name: value for name, value in parameters.items()}
    grid = Grid({name: value for name, value in parameters.items() if name not in ANALYSING})
    analyses = Grid({name: parameters[name] for name in ANALYSING})
    replications = whole_number("replications", replications, 1, MOST_REPLICATIONS)
    experiment, whole = Recovery(analyses=analyses, replications=replications, **settings), grid.joined(analyses)
    fields, own = _fields(grid.dims, whole.dims) if experiment.summarises else {}, dict[str, Any]()
    if experiment.summarises:
        own |= {"bin": BINS, "probability": CURVE_BELIEFS}
    if experiment.keeps:
        fields["estimates"] = Field((*whole.dims, "replication"), is_detail=experiment.summarises)
        own["replication"] = replications
    layout = whole.layout(fields, **own)
    for cell in grid:
        experiment.check(cell)
    sweep = Sweep(grid, experiment)
    memory = 24 * sum(prod(layout.shape(name)) for name in fields) + 256 * sweep.units * len(analyses)
    return Computation(Plan({}, [sweep], partial(_finish, sweep, experiment), memory), layout)


def _finish(sweep: Sweep, experiment: Recovery, known: StageResults) -> PartialResult:
    return stacked(experiment.results(cell, state) for cell, state in sweep.results(known))


def _fields(generating: tuple[str, ...], dims: tuple[str, ...]) -> dict[str, Field]:
    weighted, unpooled = {"weight": "n_replications"}, {"pooling": "none"}
    statistics = {
        "bias": {"long_name": "mean error of the estimate", **weighted},
        "sd": {"long_name": "standard deviation of the estimate", **unpooled},
        "rmse": {"long_name": "root mean square error", "pooling": "rms", "orientation": "lower is better", **weighted},
        "coverage": {"long_name": "share of intervals that hold the truth", **weighted},
        "mean_estimate": weighted,
        "width": {"long_name": "mean width of the interval", **weighted},
    }
    fields = {"truth": Field(generating, {"long_name": "what is estimated"}, is_detail=True)}
    for name, attrs in statistics.items():
        fields[name] = Field(dims, attrs, is_detail=name == "width")
        error = {"long_name": f"Monte Carlo standard error of {name}", **unpooled}
        fields[f"{name}_se"] = Field(dims, error, is_detail=name != "bias")
    return fields | {
        "n_replications": Field(dims, dtype="int64", is_detail=True),
        "histogram": Field((*dims, "bin"), {"long_name": "estimates in the bin", **unpooled}, "int64", is_detail=True),
        "bin_centre": Field((*dims, "bin"), unpooled, is_detail=True),
        "expected_report": Field((*generating, "probability"), {"long_name": "mean report"}, is_detail=True),
    }
