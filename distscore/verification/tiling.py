"""Where the cases of a forecast lie in its arrays, and how they are cut into tiles that fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from distscore.core.arrays import Box, length
from distscore.core.blocks import Grid
from distscore.engine.plan import Inputs
from distscore.labels.views import View
from distscore.verification.array_blocks import ArrayBlock

TILE_VALUES = 2**22
MOST_TILE_VALUES = 2**25  # a stored chunk is not cut unless a tile would exceed this

_VALUES_OF_A_CASES_SUMS = 24


@dataclass(frozen=True, eq=False)
class CaseViews:
    """Views on a space whose axes are those of cases, then of features, then of members. It holds no data."""

    case_shape: tuple[int, ...]
    feature_shape: tuple[int, ...]
    member_shape: tuple[int, ...]
    forecast: View
    observed: View
    weights: View | None = None
    feature_weights: View | None = None

    @property
    def count(self) -> int:
        return prod(self.case_shape)

    @property
    def features(self) -> int:
        return prod(self.feature_shape)

    @property
    def members(self) -> int:
        return prod(self.member_shape)

    @property
    def case_values(self) -> int:
        """What one case takes in memory, with its sums."""
        return self.members * self.features + _VALUES_OF_A_CASES_SUMS

    def tiles(self, most_cases: float, *, in_slabs: bool = False) -> Grid:
        """Whole stored chunks where they fit, joined up to `TILE_VALUES`. `most_cases` bounds a tile's work."""
        values = self.members * self.slabs().largest_block + self.members**2 if in_slabs else self.case_values
        wanted = min(most_cases, TILE_VALUES / values)
        if self.forecast.chunks is None:
            return Grid.over(self.case_shape, wanted)
        stored = Grid(self._stored_chunks()[: len(self.case_shape)])
        return stored.resized(wanted, min(16 * most_cases, self._most_values / values))

    def slabs(self) -> Grid:
        """The same for the features. A slab is thinner where a stored chunk holds many cases."""
        if self.forecast.chunks is None:
            return Grid.over(self.feature_shape, TILE_VALUES / self.members)
        chunks, first = self._stored_chunks(), len(self.case_shape)
        stored, together = Grid(chunks[first : first + len(self.feature_shape)]), Grid(chunks[:first]).largest_block
        wanted = max(TILE_VALUES / self.members / together, self.members)  # thinner ones are smaller than their sums
        return stored.resized(min(wanted, self._most_values / self.members), self._most_values / self.members)

    def reads(self, tile: Box, slab: Box | None = None) -> Iterator[tuple[str, Box]]:
        box = self.box(tile, slab)
        return (read for view in self._views if view is not None for read in view.reads(box))

    def read(self, inputs: Inputs, tile: Box, slab: Box | None = None) -> ArrayBlock:
        box = self.box(tile, slab)
        weights, scales = (None if view is None else view.read(inputs, box) for view in self._views[2:])
        forecast, observed = self.forecast.read(inputs, box), self.observed.read(inputs, box)
        return ArrayBlock(
            tuple(map(length, box)), len(tile), len(self.feature_shape), forecast, observed, weights, scales
        )

    def box(self, tile: Box, slab: Box | None = None) -> Box:
        features = slab or (slice(0, size) for size in self.feature_shape)
        return (*tile, *features, *(slice(0, size) for size in self.member_shape))

    @property
    def _views(self) -> tuple[View | None, ...]:
        return self.forecast, self.observed, self.weights, self.feature_weights

    @property
    def _most_values(self) -> float:
        """A tile may be as large as a chunk, with its sums, since that must be in memory anyway."""
        chunk = Grid(self._stored_chunks()).largest_block
        return max(MOST_TILE_VALUES, chunk * (1 + _VALUES_OF_A_CASES_SUMS / self.members) + self.members**2)

    def _stored_chunks(self) -> list[list[int]]:
        return self.forecast.space_chunks((*self.case_shape, *self.feature_shape, *self.member_shape))
