"""The keys of a `score` job."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from distscore.core.errors import InputError, listed, require_choice
from distscore.gram.spec import KernelSpec
from distscore.io.catalog import MissingChunks
from distscore.kernels.kernels import Energy, require_fixed_kernel
from distscore.labels.filters import Filter
from distscore.labels.usual_names import USUAL
from distscore.spec import Job, Spec, TableSpec
from distscore.verification.ensembles import NanPolicy, OutcomeWeighting
from distscore.verification.inference import Bootstrap
from distscore.verification.rules import Brier, Crps, Rule
from distscore.verification.scoring import Scoring
from distscore.verification.summary import Inference
from distscore.verification.vector_rules import KernelScore, Variogram

DIAGNOSTICS = ("rmse", "bias", "spread-skill", "rank-histogram")
SCORES = ("crps", "energy", "kernel", "variogram", "brier", *DIAGNOSTICS)

USUAL_REGIONS = {
    "global": [],
    "northern extratropics": ["latitude>20"],
    "tropics": ["latitude>=-20", "latitude<=20"],
    "southern extratropics": ["latitude<-20"],
}


class InputSpec(TableSpec):
    variable: str | list[str] | None = None
    value: str | None = None  # a table's column
    time: str | None = None
    units: str | None = None
    missing_chunks: MissingChunks = "error"

    @property
    def roles(self) -> dict[str, str | None]:
        return {"time": self.time}


class ForecastSpec(InputSpec):
    name: str | None = None
    member_dim: str | list[str] | None = None
    member_weights: str | None = None
    init: str | None = None
    lead: str | None = None
    lead_units: Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"] | None = None
    model: str | None = None  # the dimension or column that tells models apart
    observed: str | None = None  # the variable or column that holds the observations
    members: str | list[str] | None = None
    member_column: str | list[str] | None = None
    draws: bool = False
    ignore: list[str] | None = None

    @property
    def roles(self) -> dict[str, str | None]:
        return {"init": self.init, "lead": self.lead, "time": self.time}

    @property
    def label(self) -> str:
        return self.name or PurePath(self.path).stem


class Ends(Spec):
    lower: float | None = None
    upper: float | None = None


class Anomalies(Spec):
    start: str | int
    end: str | int
    cycle: Literal["month", "day", "none"] = "month"

    @property
    def filters(self) -> list[Filter]:
        return [Filter("valid_time", ">=", str(self.start)), Filter("valid_time", "<=", str(self.end))]

    def __str__(self) -> str:
        return f"from their own means over {self.start} to {self.end} (seasonal cycle: {self.cycle})"


class ScoreSpec(Job):
    kind: Literal["score"]
    forecast: ForecastSpec | Annotated[list[ForecastSpec], Field(min_length=1)]
    observed: InputSpec | None = None
    scores: list[str] = Field(["crps"], min_length=1)
    by: list[str] = Field([])
    where: list[str] = Field([])
    regions: dict[str, list[str]] = Field({})
    weights: str | None = None
    vector_dims: list[str] | None = None
    feature_weights: str | None = None
    kernel: KernelSpec | None = None
    order: Annotated[float, Field(gt=0, le=2)] = 0.5
    thresholds: list[float] = Field([], max_length=1000)
    almost_fair: Annotated[float, Field(gt=0, lt=1)] | None = None
    transform: Literal["sqrt", "log1p", "log"] | None = None
    threshold_weight: Ends | None = None
    outcome_weight: Ends | None = None
    anomalies: Anomalies | None = None
    nan_policy: NanPolicy = "omit"
    baseline: str | None = None
    target: str | None = None
    per_case: bool = False
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.95
    resamples: Annotated[int, Field(ge=100, le=100_000)] = 1000
    horizon: PositiveInt | None = None
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for score in self.scores:
            require_choice("score", score, SCORES)
        for score, key, value in (("brier", "thresholds", self.thresholds), ("kernel", "kernel", self.kernel)):
            if (score in self.scores) != bool(value):
                raise InputError(f"The score {score!r} and the key {key} go together, and only one of them is given.")
        scorings = self.scorings
        if (self.vector_dims or self.feature_weights) and not scorings[-1].are_vectors:
            raise InputError("vector_dims and feature_weights need a score of vectors: energy, kernel or variogram.")
        names = [one.label for one in self.forecasts]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise InputError(f"Several forecasts are named {listed(repeated)}. Give each its own name.")
        for text in [*self.where, *(text for texts in self.regions.values() for text in texts)]:
            Filter.parse(text)
        return self

    def settings(self) -> dict[str, object]:
        """A model may take its name from its path."""
        names = [forecast.label for forecast in self.forecasts]
        return super().settings() | ({"models": names} if len(names) > 1 else {})

    @property
    def forecasts(self) -> list[ForecastSpec]:
        return self.forecast if isinstance(self.forecast, list) else [self.forecast]

    @property
    def roles(self) -> dict[str, ForecastSpec]:
        """The forecasts, by their names among the job's inputs."""
        is_numbered = len(self.forecasts) > 1
        return {"forecast" + f" {at + 1}" * is_numbered: one for at, one in enumerate(self.forecasts)}

    @property
    def notes(self) -> list[str]:
        return [f"Each model and the observation are scored as anomalies {self.anomalies}."] * bool(self.anomalies)

    def name_of(self, forecast: ForecastSpec) -> str:
        """A lone model has none, unless it is given one."""
        return forecast.label if len(self.forecasts) > 1 or forecast.name or "model" in self.by else ""

    def mean_attrs(self, weighting: str, features: Sequence[str]) -> dict[str, str]:
        attrs = {"weighting": weighting} | ({"anomalies": str(self.anomalies)} if self.anomalies else {})
        if features:
            attrs |= {"vector_dims": listed(features), "feature_weights": self.feature_weights or "none"}
        return attrs

    def grouping(self, *, has_regions: bool) -> tuple[dict[str, list[str]], list[str]]:
        """The regions, which are bands of latitude if nothing else says what they are; and the other groups."""
        regions = self.regions or (USUAL_REGIONS if "region" in self.by and not has_regions else {})
        apart = {*USUAL["model"], *(one.model.lower() for one in self.forecasts if one.model)}
        return regions, [name for name in self.by if name.lower() not in apart and not (regions and name == "region")]

    @property
    def inference(self) -> Inference:
        return Inference(Bootstrap(self.confidence, self.resamples, self.seed), self.horizon)

    @property
    def scorings(self) -> list[Scoring]:
        """That of numbers, that of vectors, or both."""
        rules = dict(self._rule(score) for score in self.scores if score not in DIAGNOSTICS)
        ends = [None if one is None else (one.lower, one.upper) for one in (self.threshold_weight, self.outcome_weight)]
        shared = self.transform, OutcomeWeighting(None, *ends), self.nan_policy, self.almost_fair
        of_vectors = {name: rule for name, rule in rules.items() if self._takes_vectors(name, rule)}
        of_numbers = {name: rule for name, rule in rules.items() if name not in of_vectors}
        diagnostics = tuple(score for score in DIAGNOSTICS if score in self.scores)
        both = [Scoring(of_numbers, diagnostics, *shared), Scoring(of_vectors, (), *shared, are_vectors=True)]
        return [scoring for scoring in both if scoring.rules or scoring.diagnostics]

    def baseline_among(self, models: tuple[str, ...]) -> int:
        """Unless one is named: a model that is called a baseline or a climatology, or else the first."""
        if repeated := sorted({name for name in models if models.count(name) > 1}):
            raise InputError(f"Several models are named {listed(repeated)}. Give each forecast its own name.")
        if self.baseline is not None:
            require_choice("baseline", self.baseline, models)
            return models.index(self.baseline)
        return next((at for at, name in enumerate(models) if "baseline" in name.lower() or "clim" in name.lower()), 0)

    def _takes_vectors(self, name: str, rule: Rule) -> bool:
        return rule.takes_vectors and (name != "kernel_score" or bool(self.vector_dims))

    def _rule(self, score: str) -> tuple[str, Rule]:
        if score == "kernel" and self.kernel is not None:
            require_fixed_kernel(kernel := self.kernel.build())
            return "kernel_score", KernelScore(kernel)
        rules = {
            "crps": Crps(),
            "energy": KernelScore(Energy(), "energy score"),
            "variogram": Variogram(self.order),
            "brier": Brier(tuple(dict.fromkeys(self.thresholds))),
        }
        return score if score == "crps" else f"{score}_score", rules[score]
