"""Every case's score, as an array: the work behind the Python functions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import ceil
from typing import TypeVar

import numpy as np

from distscore.core.arrays import Box, length
from distscore.engine.plan import Inputs, PartialResult, StageResults, unit_seconds
from distscore.engine.tiled import TiledStage
from distscore.verification.cases import Cases
from distscore.verification.ensembles import NanPolicy, OutcomeWeighting
from distscore.verification.rules import Parts, Rule, Share
from distscore.verification.vector_rules import Distances, KernelScore

Columns = TypeVar("Columns", Parts, Distances)

_SHORTEST_LAZY_TASK = 0.02  # seconds


def joined(batches: Iterable[Columns]) -> Columns:
    """The results of consecutive batches of cases, as one."""
    first, *others = batches
    if not others:
        return first
    axis = -1 if isinstance(first, Parts) else 0
    return type(first)(*(np.concatenate(column, axis) for column in zip(first, *others, strict=True)))


def takes_slabs(rules: Sequence[Rule], emphasis: OutcomeWeighting, members: int) -> bool:
    can = all(isinstance(rule, KernelScore) and rule.can_take_slabs(members) for rule in rules)
    return can and not emphasis.needs_whole_vectors


class Casewise(TiledStage):
    """A tile's pieces are slabs of its features if they are many, or shares of its pairs if those are."""

    def __init__(
        self,
        cases: Cases,
        rule: Rule,
        emphasis: OutcomeWeighting,
        nan_policy: NanPolicy,
        fairness: float,
        outputs: Mapping[str, tuple[int, ...]],
    ) -> None:
        self.cases, self.rule, self.emphasis, self.nan_policy = cases, rule, emphasis, nan_policy
        self.fairness, self.outputs = fairness, outputs
        case_seconds = rule.seconds(cases.members, cases.features)
        self._seconds = cases.count * case_seconds
        task_seconds = max(unit_seconds(self.seconds), _SHORTEST_LAZY_TASK if cases.forecast.chunks else 0)
        slabs = list(cases.slabs()) if takes_slabs([rule], emphasis, cases.members) else []
        self.slabs = slabs if len(slabs) > 1 else []
        can_share = rule.can_share(cases.members, cases.features) and cases.count < 64
        self.pieces = len(self.slabs) or (ceil(case_seconds / task_seconds) if can_share else 1)
        self.grid = cases.tiles(task_seconds * self.pieces / case_seconds, in_slabs=bool(self.slabs))

    @property
    def name(self) -> str:
        return "score"

    @property
    def seconds(self) -> float:
        return self._seconds

    @property
    def memory(self) -> int:
        return 16 * self.grid.largest_block * self.cases.case_values

    def reads(self, unit: int) -> Iterator[tuple[str, Box]]:
        box, piece = self.tile_and_piece(unit)
        return self.cases.reads(box, self.slabs[piece] if self.slabs else None)

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        box, piece = self.tile_and_piece(unit)
        block = self.cases.read(inputs, box, self.slabs[piece] if self.slabs else None)
        are_vectors = bool(self.cases.feature_shape)
        batches = (self.emphasis.applied(batch, are_vectors=are_vectors) for batch in block.batches())
        if self.slabs:
            return joined(map(Distances.of, batches))._asdict()
        share = Share(piece, self.pieces)
        states = [self._wanted(self.rule.parts(one, share).settled(self.nan_policy, one.factors)) for one in batches]
        return {name: np.concatenate([state[name] for state in states], axis=-1) for name in self.outputs}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        if self.slabs:
            return Distances(**earlier).merged(Distances(**later))._asdict()
        return {name: earlier[name] if name.startswith("n_") else earlier[name] + later[name] for name in earlier}

    def blocks(self, box: Box, merged: PartialResult) -> PartialResult:
        if self.slabs:
            assert isinstance(self.rule, KernelScore)
            distances = Distances(**merged)
            merged = self._wanted(self.rule.parts_from_distances(distances).settled(self.nan_policy, distances.factors))
        shape = tuple(map(length, box))
        return {
            name: merged[name].reshape(axes + shape).astype(float, copy=False) for name, axes in self.outputs.items()
        }

    def _wanted(self, parts: Parts) -> PartialResult:
        every = {"skill": parts.skill, "n_members": parts.members, "n_features": parts.features}
        return {**every, "score": parts.score(self.fairness), "spread": parts.mixed_spread(self.fairness)}
