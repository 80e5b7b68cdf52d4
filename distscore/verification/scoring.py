"""All that a job computes for each case of each model, from one read of the data."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, partial, reduce
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from distscore.core.arrays import Array
from distscore.verification import diagnostics
from distscore.verification.casewise import joined, takes_slabs
from distscore.verification.diagnostics import Diagnosis
from distscore.verification.ensembles import Ensembles, NanPolicy, OutcomeWeighting
from distscore.verification.rules import Brier, Parts, Rule, Share
from distscore.verification.vector_rules import Complete, Distances, KernelScore


class CaseStatus(IntEnum):
    USED = 0
    NO_FORECAST = 1
    NO_OBSERVATION = 2
    UNDEFINED = 3


class Batch(NamedTuple):
    model: int
    cases: slice | Array  # among those that are scored together
    ensembles: Ensembles


Slab: TypeAlias = Callable[[], Iterable[Batch]]  # reads some of the features of all the models' cases


@dataclass(frozen=True, eq=False)
class Scoring:
    """Either the scores of numbers or those of vectors, since the two have different cases."""

    rules: Mapping[str, Rule]
    diagnostics: tuple[str, ...] = ()
    transform: str | None = None  # applied by the readers, before any anomaly is taken
    emphasis: OutcomeWeighting = field(default_factory=OutcomeWeighting)
    nan_policy: NanPolicy = "omit"
    almost_fair: float | None = None
    are_vectors: bool = False

    @cached_property
    def estimators(self) -> dict[str, float]:
        """The fairness of each, by the ending of its name."""
        return {"": 0.0, "_fair": 1.0} | ({} if self.almost_fair is None else {"_almost_fair": self.almost_fair})

    @cached_property
    def rows(self) -> dict[str, slice]:
        """Where each statistic lies among a case's values. The scores come first."""
        outputs = {name: prod(map(len, rule.labels.values())) for name, rule in self.rules.items()}
        sizes = {name + ending: size for name, size in outputs.items() for ending in self.estimators}
        sizes |= {name + ending: size for name, size in outputs.items() for ending in ("_skill_part", "_spread_part")}
        sizes |= dict.fromkeys(diagnostics.MEANS if self.diagnostics else (), 1)
        ends = np.cumsum(list(sizes.values())).tolist()
        return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}

    @property
    def row_count(self) -> int:
        return int(max((rows.stop for rows in self.rows.values()), default=0))

    @property
    def score_rows(self) -> int:
        return int(max((self.rows[name + ending].stop for name in self.rules for ending in self.estimators), default=0))

    def seconds(self, members: int, features: int) -> float:
        """Of one case, with its reading."""
        return 2e-9 * (10 + members * features) + sum(rule.seconds(members, features) for rule in self.rules.values())

    def takes_slabs(self, members: int) -> bool:
        is_plain = self.are_vectors and self.emphasis.outcome_weight is None
        return is_plain and takes_slabs(list(self.rules.values()), self.emphasis, members)

    def scored(self, slabs: Sequence[Slab], models: int, features: Array) -> "Scored":
        """`features` is how many each case has, whether or not they are missing."""
        scored = Scored(self, models, len(features))
        scored.add(slabs)
        if self.are_vectors:
            is_used = scored.fates == CaseStatus.USED
            scored.dropped[:] = is_used * (features - scored.features)
            if models > 1 and scored.dropped.any():
                scored.comparable = self._on_shared_features(slabs, scored, is_used)
        return scored

    def _on_shared_features(self, slabs: Sequence[Slab], own: "Scored", is_used: Array) -> Array:
        masks = [_shared_features(slab, is_used) for slab in slabs]
        if not (is_used & (own.features > sum(mask.sum(axis=1) for mask in masks))).any():
            return own.comparable
        again = Scored(self, *is_used.shape)
        again.add([partial(_masked, slab, mask) for slab, mask in zip(slabs, masks, strict=True)])
        return np.where(is_used[:, None], again.comparable, np.nan)


class Scored:
    """Arrays of (model, case), or of (model, row, case)."""

    def __init__(self, scoring: Scoring, models: int, cases: int) -> None:
        self.scoring = scoring
        self.values = np.full((models, scoring.row_count, cases), np.nan)
        self.comparable = self.values[:, : scoring.score_rows]  # the scores on the features that all models have
        self.ranks = np.full((models, 2, cases if "rank-histogram" in scoring.diagnostics else 0), np.nan)
        self.members, self.features, self.dropped = np.zeros((3, models, cases))
        self._is_unobserved = np.zeros((models, cases), bool)

    @cached_property
    def fates(self) -> Array:
        is_lost = np.isnan(self.values[:, 0])
        fates = np.zeros(is_lost.shape, np.int8)
        if is_lost.any():
            fates[is_lost] = CaseStatus.UNDEFINED
            fates[is_lost & ((self.members == 0) | (self.features == 0))] = CaseStatus.NO_FORECAST
            fates[is_lost & self._is_unobserved] = CaseStatus.NO_OBSERVATION
        return fates

    def add(self, slabs: Sequence[Slab]) -> None:
        if len(slabs) > 1:
            self._add_slabs(slabs)
            return
        for batch in slabs[0]():
            self._add_whole(batch)

    def _add_whole(self, batch: Batch) -> None:
        scoring, plain, at = self.scoring, batch.ensembles, (batch.model, batch.cases)
        emphasised = scoring.emphasis.applied(plain, are_vectors=scoring.are_vectors)
        counted: Parts | None = None
        for name, rule in scoring.rules.items():
            cases = plain if isinstance(rule, Brier) else emphasised
            parts = rule.parts(cases, Share()).settled(scoring.nan_policy, cases.factors)
            self._keep(at, name, parts)
            counted = parts if cases.factors is None else counted
        if counted is None:
            complete = Complete.of(plain)
            members = np.count_nonzero(complete.weights, axis=1)
            counted = Parts(*np.zeros((3, 1, len(members))), members, complete.features, complete.has_nan)  # type: ignore[call-arg]
        self.members[at], self.features[at] = counted.members, counted.features
        self._is_unobserved[at] = np.isnan(plain.observed).all(axis=1)
        if scoring.diagnostics:
            # Zero, or NaN where the policy on NaN leaves the case out.
            left_out = counted._replace(skill=np.zeros(len(plain.observed))).settled(scoring.nan_policy, None).skill
            *means, low, high = np.array(Diagnosis.of(plain)) + left_out
            for name, values in zip(diagnostics.MEANS, means, strict=True):
                self.values[batch.model, scoring.rows[name].start, batch.cases] = values
            if self.ranks.size:
                self.ranks[batch.model][:, batch.cases] = low, high

    def _add_slabs(self, slabs: Sequence[Slab]) -> None:
        """Here every model has all the cases, in order."""
        self._is_unobserved[:] = True

        def measured(slab: Slab) -> list[Distances]:
            by_model: list[list[Distances]] = [[] for _ in self.values]
            for model, cases, plain in slab():
                by_model[model].append(Distances.of(self.scoring.emphasis.applied(plain, are_vectors=True)))
                self._is_unobserved[model, cases] &= np.isnan(plain.observed).all(axis=1)
            return list(map(joined, by_model))

        merged = reduce(lambda earlier, later: list(map(Distances.merged, earlier, later)), map(measured, slabs))
        for model, distances in enumerate(merged):
            for name, rule in self.scoring.rules.items():
                assert isinstance(rule, KernelScore)
                parts = rule.parts_from_distances(distances).settled(self.scoring.nan_policy, None)
                self._keep((model, slice(None)), name, parts)
                self.members[model], self.features[model] = parts.members, parts.features

    def _keep(self, at: tuple[int, slice | Array], name: str, parts: Parts) -> None:
        scores = {ending: parts.score(fairness) for ending, fairness in self.scoring.estimators.items()}
        for ending, values in {**scores, "_skill_part": parts.skill, "_spread_part": parts.spread}.items():
            self.values[at[0], self.scoring.rows[name + ending]][:, at[1]] = values


def _shared_features(slab: Slab, is_used: Array) -> Array:
    """For each case, the features that the observation and every model that forecast it have."""
    batches = [
        (cases, (np.isnan(one.observed) | np.isnan(one.forecast).all(axis=1)) & is_used[model, cases, None])
        for model, cases, one in slab()
    ]
    exists, is_lacked = np.zeros((2, is_used.shape[1], max(lacked.shape[1] for _, lacked in batches)), bool)
    for cases, lacked in batches:
        exists[cases, : lacked.shape[1]] = True
        is_lacked[cases, : lacked.shape[1]] |= lacked
    return np.asarray(exists & ~is_lacked)


def _masked(slab: Slab, shared: Array) -> Iterator[Batch]:
    for model, cases, ensembles in slab():
        yield Batch(
            model,
            cases,
            ensembles._replace(
                observed=np.where(shared[cases, : ensembles.observed.shape[1]], ensembles.observed, np.nan)
            ),
        )
