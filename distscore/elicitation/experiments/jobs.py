"""The keys and the results of the `convergence` and `incentives` sweeps. Every default is the paper's."""

from functools import partial
from math import prod
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
from pydantic import model_validator

from distscore.core.errors import InputError
from distscore.elicitation.experiments.base import MixtureExperiment
from distscore.elicitation.experiments.convergence import QUANTILES, Convergence
from distscore.elicitation.experiments.incentives import COMPARISONS, MEASURES, Incentives
from distscore.elicitation.experiments.scores import SCORES, PrefixScorer
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import PartialResult, Plan, StageResults
from distscore.gram.plan import Method
from distscore.io.catalog import Catalog
from distscore.sweep.grid import ParameterGrid
from distscore.sweep.job import SweepJob, Swept
from distscore.sweep.stage import Sweep, stack_cells

Features = Annotated[int, pydantic.Field(ge=1, le=3)]
Bandwidth = Annotated[float, pydantic.Field(ge=1e-6, le=100)]
Samples = Annotated[int, pydantic.Field(ge=1, le=10**7)]
Truths = Annotated[int, pydantic.Field(ge=1, le=10**5)]

_MOST_BINS = 2**20


class PaperJob(SweepJob):
    features: Swept[Features] = [1, 2, 3]  # noqa: RUF012
    bandwidth: Swept[Bandwidth] = 0.25
    bins: Swept[Annotated[int, pydantic.Field(ge=2)]] | None = None
    pairs_per_sample: Annotated[int, pydantic.Field(ge=1, le=1000)] = 5
    method: Method = "auto"

    @model_validator(mode="after")
    def _has_few_enough_bins(self) -> Self:
        most = max(_as_tuple(self.bins or 1)) ** max(_as_tuple(self.features or 1))
        if most > _MOST_BINS:
            raise InputError(f"These bins make {most:,} cells, and the limit is {_MOST_BINS:,}. Use fewer bins.")
        return self

    @property
    def _grid(self) -> ParameterGrid:
        return ParameterGrid({"features": self.features, "bandwidth": self.bandwidth, "bins": self.bins})

    def _scorer(self, sizes: list[int], outcomes: int) -> PrefixScorer:
        return PrefixScorer(
            tuple(sizes), outcomes, _as_tuple(self.bandwidth), _as_tuple(self.bins), self.pairs_per_sample, self.method
        )

    def _field(self, text: str, *dims: str, is_detail: bool = True, **attrs: str) -> Field:
        rule = {"kernel": f"Gaussian(bandwidth={self.bandwidth})", "estimator": "empirical", "precision": "float64"}
        if not {"truth", "mixture"} & set(dims):
            rule["pooling"] = "none"  # a mean of medians, shares or p-values would mislead
        return Field((*self._grid.dims, *dims), {"long_name": text, **rule, **attrs}, is_detail=is_detail)

    def _median_fields(self, name: str, text: str, *dims: str, is_detail: bool, **attrs: str) -> dict[str, Field]:
        """The fields of `median_over_truths`."""
        return {
            name: self._field(text, *dims, is_detail=is_detail, **attrs),
            f"{name}_lower": self._field(f"lower end of the 90% interval of {name}", *dims, is_detail=is_detail),
            f"{name}_upper": self._field(f"upper end of the 90% interval of {name}", *dims, is_detail=is_detail),
            f"{name}_se": self._field(f"Monte Carlo standard error of {name}", *dims),
        }

    def _computation(self, experiment: MixtureExperiment, fields: dict[str, Field], **own_dims: Any) -> Computation:
        layout = self._grid.layout(fields, score=SCORES, **own_dims)
        sweep = Sweep(ParameterGrid({"features": self.features}), experiment)
        values = sum(prod(layout.shape(name)) for name in fields)
        return Computation(Plan({}, [sweep], partial(_finish, sweep, experiment), result_memory=128 * values), layout)


class ConvergenceJob(PaperJob):
    experiment: Literal["convergence"]
    mixtures: Truths = 100
    instances: Truths = 250
    samples: Annotated[Samples, pydantic.Field(ge=20)] = 10_000
    sizes: Annotated[int, pydantic.Field(ge=2, le=100)] = 20

    def computation(self, catalog: Catalog) -> Computation:
        sizes = np.unique(np.geomspace(10, 0.9 * self.samples, self.sizes).round().astype(int)).tolist()
        experiment = Convergence(
            self._scorer([*sizes, self.samples], self.samples), self.mixtures, self.instances, self.seed
        )
        fields = self._median_fields(
            "slope", "slope of log median error on log size", "score", is_detail=False, orientation="lower is faster"
        )
        for name, level in QUANTILES.items():
            text = f"{level:.0%} quantile of the absolute error"
            fields |= self._median_fields(name, text, "score", "size", is_detail=True, orientation="lower is better")
        fields["slope_by_mixture"] = self._field("each mixture's slope", "score", "mixture")
        fields["error_by_mixture"] = self._field("each mixture's median absolute error", "score", "size", "mixture")
        return self._computation(experiment, fields, size=sizes, mixture=self.mixtures)


class IncentivesJob(PaperJob):
    experiment: Literal["incentives"]
    truths: Truths = 160
    beliefs: Annotated[int, pydantic.Field(ge=2, le=10**4)] = 250
    samples: Samples = 1500
    outcomes: Samples = 10_000

    def computation(self, catalog: Catalog) -> Computation:
        experiment = Incentives(self._scorer([self.samples], self.outcomes), self.truths, self.beliefs, self.seed)
        fields: dict[str, Field] = {}
        texts = ("area under the unfairness curve", "Kendall's τ between score and nearness to the truth")
        better = {"orientation": "higher is better"}
        for name, text in zip(MEASURES, texts, strict=True):
            fields |= self._median_fields(f"{name}_median", f"median {text}", "score", is_detail=False, **better)
            fields[name] = self._field(text, "score", "truth", is_detail=True, **better)
            for level in (5, 95):
                fields[f"{name}_q{level:02}"] = self._field(f"{level}% quantile of {name} over the truths", "score")
        for name, text in {"dominates": "first", "dominated": "second"}.items():
            share = f"share of truths for which the {text} score is stochastically fairer"
            fields[name] = self._field(share, "comparison", is_detail=False)
            fields[f"{name}_se"] = self._field(f"Monte Carlo standard error of {name}", "comparison")
        for name in MEASURES:
            for test in ("Mann-Whitney", "Kolmogorov-Smirnov"):
                text = f"two-sided {test} p-value for {name}"
                fields[f"{name}_{test.lower().replace('-', '_')}"] = self._field(text, "comparison", is_detail=False)
        fields["example_score"] = self._field(
            "scores under the first truth", "score", "belief", is_detail=True, **better
        )
        by_features = ParameterGrid({"features": self.features}).dims
        about = {"long_name": "squared L2 distance to the first truth"}
        fields["example_divergence"] = Field((*by_features, "belief"), about, is_detail=True)
        return self._computation(experiment, fields, truth=self.truths, belief=self.beliefs, comparison=COMPARISONS)


def _as_tuple(swept: Any) -> tuple[Any, ...]:
    return tuple(swept) if isinstance(swept, list) else (swept,)


def _finish(sweep: Sweep, experiment: MixtureExperiment, known: StageResults) -> PartialResult:
    return stack_cells(experiment.summary(state) for _, state in sweep.results(known))
