"""The keys of a `score` job."""

from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from distscore.core.errors import InputError, listed, require_choice
from distscore.gram.spec import KernelSpec
from distscore.io.catalog import MissingChunks
from distscore.labels.selection import Filter
from distscore.spec import Job, Spec, TableSpec
from distscore.verification.climate_means import Cycle
from distscore.verification.inference import Bootstrap, Inference
from distscore.verification.scorer import NanPolicy, Scorer
from distscore.verification.scores import score_classes
from distscore.verification.weighting import OutcomeWeighting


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

    @property
    def interval(self) -> tuple[float | None, float | None]:
        return self.lower, self.upper


class Anomalies(Spec):
    start: str | int
    end: str | int
    cycle: Cycle = "month"

    def __str__(self) -> str:
        return f"from their own means over {self.start} to {self.end} (seasonal cycle: {self.cycle})"


class ScoreSpec(Job):
    """`job` adds the keys that the scores declare."""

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
            require_choice("score", score, score_classes())
        for name, kind in score_classes().items():
            for key in kind.required_keys:
                if (name in self.scores) != bool(getattr(self, key)):
                    raise InputError(
                        f"The score {name!r} and the key {key} go together, and only one of them is given."
                    )
        scorers = self.scorers
        if (self.vector_dims or self.feature_weights) and not scorers[-1].are_vectors:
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
        if len(self.forecasts) == 1:
            return {"forecast": self.forecasts[0]}
        return {f"forecast {number}": one for number, one in enumerate(self.forecasts, 1)}

    def name_of(self, forecast: ForecastSpec) -> str:
        """A lone model has none, unless it is given one."""
        return forecast.label if len(self.forecasts) > 1 or forecast.name or "model" in self.by else ""

    @property
    def inference(self) -> Inference:
        return Inference(Bootstrap(self.confidence, self.resamples, self.seed), self.horizon)

    @property
    def estimators(self) -> dict[str, float]:
        """The fairness of each estimator of a kernel score, by the ending of its name."""
        estimators = {"": 0.0, "_fair": 1.0}
        return estimators if self.almost_fair is None else estimators | {"_almost_fair": self.almost_fair}

    @property
    def scorers(self) -> list[Scorer]:
        """That of numbers, that of vectors, or both."""
        scores = [score_classes()[name].from_job(self) for name in dict.fromkeys(self.scores)]
        threshold, outcome = (ends.interval if ends else None for ends in (self.threshold_weight, self.outcome_weight))
        scorers = []
        for are_vectors in (False, True):
            if own := [score for score in scores if score.takes_vectors == are_vectors]:
                weighting = OutcomeWeighting(threshold, outcome)
                scorers.append(Scorer(own, self.transform, weighting, self.nan_policy, are_vectors))
        return scorers
