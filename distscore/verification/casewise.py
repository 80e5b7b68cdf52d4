"""Every case's score, as an array: the work behind the Python functions."""

from collections.abc import Iterator, Mapping
from math import ceil

import numpy as np

from distscore.core.arrays import Array, Box, length
from distscore.engine.plan import Inputs, PartialResult, StageResults, unit_seconds
from distscore.engine.tiled import TiledStage
from distscore.verification.distances import Distances
from distscore.verification.score import Evaluation, Share
from distscore.verification.scorer import Scorer
from distscore.verification.tiling import CaseViews

COUNTS = {"n_members": "members", "n_features": "features"}  # outputs from the census, which shares do not add up

_SHORTEST_LAZY_TASK = 0.02  # seconds
_MOST_CASES_TO_SHARE = 64  # with more, the cases themselves keep the cores busy


class Casewise(TiledStage):
    """A tile's pieces are slabs of its features if they are many, or shares of its pairs if those are."""

    def __init__(self, cases: CaseViews, scorer: Scorer, outputs: Mapping[str, tuple[int, ...]]) -> None:
        """The `outputs` are statistics of the scorer's one score, or `COUNTS`."""
        self.cases, self.scorer, self.outputs = cases, scorer, outputs
        self._case_seconds = scorer.seconds(cases.members, cases.features)
        task_seconds = max(unit_seconds(self.seconds), _SHORTEST_LAZY_TASK if cases.forecast.chunks else 0)
        slabs = list(cases.slabs()) if scorer.takes_slabs(cases.members) else []
        self._slabs = slabs if len(slabs) > 1 else []
        self.pieces = len(self._slabs) or 1
        can_share = all(score.can_share(cases.members, cases.features) for score in scorer.scores)
        if not self._slabs and can_share and cases.count < _MOST_CASES_TO_SHARE:
            self.pieces = ceil(self._case_seconds / task_seconds)
        self.grid = cases.tiles(task_seconds * self.pieces / self._case_seconds, in_slabs=bool(self._slabs))

    @property
    def name(self) -> str:
        return "score"

    @property
    def seconds(self) -> float:
        return self.cases.count * self._case_seconds

    @property
    def memory(self) -> int:
        return 16 * self.grid.largest_block * self.cases.case_values

    def reads(self, unit: int) -> Iterator[tuple[str, Box]]:
        tile, piece = self.tile_and_piece(unit)
        return self.cases.reads(tile, self._slabs[piece] if self._slabs else None)

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        tile, piece = self.tile_and_piece(unit)
        batches = self.cases.read(inputs, tile, self._slabs[piece] if self._slabs else None).batches()
        if self._slabs:
            return Distances.concatenate(list(map(self.scorer.distances, batches)))._asdict()
        parts = [self._wanted(self.scorer.evaluate(batch, Share(piece, self.pieces))) for batch in batches]
        return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in self.outputs}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        if self._slabs:
            return Distances(**earlier).merged(Distances(**later))._asdict()
        return {name: own if name in COUNTS else own + later[name] for name, own in earlier.items()}

    def blocks(self, tile: Box, merged: PartialResult) -> PartialResult:
        if self._slabs:
            merged = self._wanted(self.scorer.evaluate_distances(Distances(**merged)))
        shape = tuple(map(length, tile))
        return {
            name: merged[name].reshape(axes + shape).astype(float, copy=False) for name, axes in self.outputs.items()
        }

    def _wanted(self, evaluation: Evaluation) -> dict[str, Array]:
        values, census = evaluation
        return {name: getattr(census, COUNTS[name]) if name in COUNTS else values[name] for name in self.outputs}
