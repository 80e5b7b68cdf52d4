"""Scores a block of cases: the one place where scores are called, for Python functions and jobs alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, partial
from math import prod
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError, require_choice
from distscore.forecasts.ensembles import Ensembles
from distscore.forecasts.form import TRANSFORMS, Census, Function
from distscore.verification.distances import Distances
from distscore.verification.score import Evaluation, Score, ScoreOutput, Share
from distscore.verification.weighting import OutcomeWeighting

NanPolicy: TypeAlias = Literal["omit", "propagate", "raise"]

_WHOLE = Share()


class CaseStatus(IntEnum):
    USED = 0
    NO_FORECAST = 1
    NO_OBSERVATION = 2
    UNDEFINED = 3


class ModelBatch(NamedTuple):
    """Some of one model's cases."""

    model: int
    cases: slice | Array  # among those that are scored together
    forecasts: Ensembles
    climate: Array | None = None  # (2, case, feature): the means to take from the forecasts and the observations


Slab: TypeAlias = Callable[[], Iterable[ModelBatch]]  # reads some of the features of all the models' cases


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores of numbers, or of vectors, since the two have different cases.

    Values are transformed first, then made anomalies, and then weighted for the scores to which that applies.
    """

    scores: Sequence[Score]
    transform: str | Function | None = None
    weighting: OutcomeWeighting = field(default_factory=OutcomeWeighting)
    nan_policy: NanPolicy = "omit"
    are_vectors: bool = False

    def __post_init__(self) -> None:
        require_choice("nan_policy", self.nan_policy, ("omit", "propagate", "raise"))
        if not (self.transform is None or callable(self.transform)):
            require_choice("transform", self.transform, TRANSFORMS)

    @cached_property
    def outputs(self) -> dict[str, tuple[Score, ScoreOutput]]:
        return {name: (score, about) for score in self.scores for name, about in score.wanted_outputs.items()}

    @cached_property
    def with_intervals(self) -> list[str]:
        return [name for name, (_, about) in self.outputs.items() if about.has_interval]

    @cached_property
    def rows(self) -> dict[str, slice]:
        """Where each statistic lies among a case's values. Those with intervals come first."""
        sizes = {name: prod(map(len, score.labels.values())) for score in self.scores for name in score.statistics}
        rows, start = {}, 0
        for name in dict.fromkeys([*self.with_intervals, *sizes]):
            rows[name] = slice(start, start + sizes[name])
            start += sizes[name]
        return rows

    @property
    def row_count(self) -> int:
        return int(max(rows.stop for rows in self.rows.values()))

    @property
    def interval_rows(self) -> int:
        return int(max((self.rows[name].stop for name in self.with_intervals), default=0))

    @property
    def rank_histograms(self) -> list[str]:
        return [name for name, (_, about) in self.outputs.items() if about.is_rank_histogram]

    def attrs(self, output: str) -> dict[str, object]:
        score, _ = self.outputs[output]
        attrs = score.attrs(output)
        if self.transform is not None:
            attrs["transform"] = getattr(self.transform, "__name__", str(self.transform))
        return attrs | self.weighting.attrs if score.is_weighted else attrs

    def seconds(self, members: int, features: int) -> float:
        """A rough cost of one case."""
        return sum(score.seconds(members, features) for score in self.scores)

    def takes_slabs(self, members: int) -> bool:
        can_all = all(score.can_take_slabs(members) for score in self.scores)
        return self.are_vectors and can_all and not self.weighting.needs_whole_vectors

    def evaluate(self, forecasts: Ensembles, share: Share = _WHOLE, climate: Array | None = None) -> Evaluation:
        """Every statistic, and the census of the members that the first score counted."""
        plain = self._prepared(forecasts, climate)
        weighted = self.weighting.applied(plain, are_vectors=self.are_vectors)
        evaluations = []
        for score in self.scores:
            if not isinstance(plain, score.forms):
                raise InputError(f"{type(score).__name__} does not take a forecast of the form {plain.name!r}.")
            evaluations.append(score.evaluate(weighted if score.is_weighted else plain, share))
        census = next((one.census for one in evaluations if one.census is not None), None) or plain.census()
        return self._combined(evaluations, census)

    def distances(self, forecasts: Ensembles, climate: Array | None = None) -> Distances:
        """What a slab of features adds to `evaluate_distances`."""
        return Distances.of(self.weighting.applied(self._prepared(forecasts, climate), are_vectors=True))

    def evaluate_distances(self, distances: Distances) -> Evaluation:
        evaluations = [score.evaluate_distances(distances) for score in self.scores]
        assert evaluations[0].census is not None
        return self._combined(evaluations, evaluations[0].census)

    def score_block(self, slabs: Sequence[Slab], models: int, features: Array) -> "CaseScores":
        """`features` is how many each case has, whether or not they are missing."""
        scores = self._score_slabs(slabs, models, len(features))
        if self.are_vectors:
            is_used = scores.statuses == CaseStatus.USED
            scores.dropped[:] = np.where(is_used, features - scores.features, 0)
            if models > 1 and scores.dropped.any():
                scores.comparable = self._on_shared_features(slabs, scores, is_used)
        return scores

    def _prepared(self, forecasts: Ensembles, climate: Array | None) -> Ensembles:
        forecasts = forecasts.transformed(self.transform)
        return forecasts if climate is None else forecasts.anomalies(climate[0], climate[1])

    def _combined(self, evaluations: Sequence[Evaluation], census: Census) -> Evaluation:
        values = {name: own for one in evaluations for name, own in one.values.items()}
        if self.nan_policy != "omit" and census.has_nan.any():
            if self.nan_policy == "raise":
                raise InputError(
                    'The forecast or the observation holds a NaN. nan_policy="omit" leaves such values out.'
                )
            values = {name: np.where(census.has_nan, np.nan, own) for name, own in values.items()}
        return Evaluation(values, census)

    def _score_slabs(self, slabs: Sequence[Slab], models: int, cases: int) -> "CaseScores":
        scores = CaseScores.empty(self, models, cases)
        if len(slabs) > 1:
            self._add_from_distances(scores, slabs)
            return scores
        for model, own, forecasts, climate in slabs[0]():
            evaluation = self.evaluate(forecasts, climate=climate)
            if self.weighting.outcome_weight is not None:  # a member without weight is still there
                evaluation = evaluation._replace(census=forecasts.census())
            scores.set(model, own, self.rows, evaluation)
            scores.is_unobserved[model, own] = _is_unobserved(forecasts, climate)
        return scores

    def _add_from_distances(self, scores: "CaseScores", slabs: Sequence[Slab]) -> None:
        """Here every model has all the cases, in order."""
        scores.is_unobserved[:] = True
        merged: dict[int, Distances] = {}
        for slab in slabs:
            by_model: dict[int, list[Distances]] = {}
            for model, own, forecasts, climate in slab():
                by_model.setdefault(model, []).append(self.distances(forecasts, climate))
                scores.is_unobserved[model, own] &= _is_unobserved(forecasts, climate)
            for model, batches in by_model.items():
                distances = Distances.concatenate(batches)
                merged[model] = merged[model].merged(distances) if model in merged else distances
        for model, distances in merged.items():
            scores.set(model, slice(None), self.rows, self.evaluate_distances(distances))

    def _on_shared_features(self, slabs: Sequence[Slab], own: "CaseScores", is_used: Array) -> Array:
        masks = [_shared_features(slab, is_used) for slab in slabs]
        if not (is_used & (own.features > sum(mask.sum(axis=1) for mask in masks))).any():
            return own.comparable
        masked = [partial(_masked, slab, mask) for slab, mask in zip(slabs, masks, strict=True)]
        return np.where(is_used[:, None], self._score_slabs(masked, *is_used.shape).comparable, np.nan)


@dataclass(eq=False)
class CaseScores:
    """Arrays of (model, case), or of (model, row, case)."""

    values: Array
    comparable: Array  # the rows with intervals, on the features that all models have
    members: Array
    features: Array
    dropped: Array  # features
    is_unobserved: Array

    @classmethod
    def empty(cls, scorer: Scorer, models: int, cases: int) -> "CaseScores":
        values = np.full((models, scorer.row_count, cases), np.nan)
        members, features, dropped = np.zeros((3, models, cases))
        comparable = values[:, : scorer.interval_rows]
        return cls(values, comparable, members, features, dropped, np.zeros((models, cases), bool))

    def set(self, model: int, cases: slice | Array, rows: Mapping[str, slice], evaluation: Evaluation) -> None:
        assert evaluation.census is not None
        for name, values in evaluation.values.items():
            self.values[model, rows[name]][:, cases] = values
        self.members[model, cases] = evaluation.census.members
        self.features[model, cases] = evaluation.census.features

    @cached_property
    def statuses(self) -> Array:
        """A case is used if it has the first statistic."""
        is_lost = np.isnan(self.values[:, 0])
        statuses = np.zeros(is_lost.shape, np.int8)
        if is_lost.any():
            statuses[is_lost] = CaseStatus.UNDEFINED
            statuses[is_lost & ((self.members == 0) | (self.features == 0))] = CaseStatus.NO_FORECAST
            statuses[is_lost & self.is_unobserved] = CaseStatus.NO_OBSERVATION
        return statuses


def _is_unobserved(forecasts: Ensembles, climate: Array | None) -> Array:
    return np.asarray(_lacks_observation(forecasts, climate).all(axis=1))


def _lacks_observation(forecasts: Ensembles, climate: Array | None) -> Array:
    """For each feature. Where there is no climate, there is no anomaly."""
    return np.asarray(np.isnan(forecasts.observed if climate is None else forecasts.observed - climate[1]))


def _shared_features(slab: Slab, is_used: Array) -> Array:
    """For each case, the features that the observation and every model that forecast it have."""
    batches = []
    for model, cases, forecasts, climate in slab():
        is_lacked = _lacks_observation(forecasts, climate) | np.isnan(forecasts.forecast).all(axis=1)
        batches.append((cases, is_lacked & is_used[model, cases, None]))
    exists, is_lacked = np.zeros((2, is_used.shape[1], max(lacked.shape[1] for _, lacked in batches)), bool)
    for cases, lacked in batches:
        exists[cases, : lacked.shape[1]] = True
        is_lacked[cases, : lacked.shape[1]] |= lacked
    return np.asarray(exists & ~is_lacked)


def _masked(slab: Slab, is_shared: Array) -> Iterator[ModelBatch]:
    for batch in slab():
        observed = batch.forecasts.observed
        observed = np.where(is_shared[batch.cases, : observed.shape[1]], observed, np.nan)
        yield batch._replace(forecasts=replace(batch.forecasts, observed=observed))
