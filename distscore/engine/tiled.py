"""A stage whose results are arrays with a block for each tile, and so may be as large as its input."""

from abc import abstractmethod
from collections.abc import Mapping

from distscore.core.arrays import Box
from distscore.core.blocks import Grid
from distscore.engine.plan import PartialResult, Stage


class TiledStage(Stage):
    """A unit is one of the pieces of a tile. Only the pieces of one tile merge."""

    grid: Grid
    pieces: int  # of each tile
    outputs: Mapping[str, tuple[int, ...]]  # each float64 result's axes before those of the grid

    @property
    def units(self) -> int:
        return len(self.grid) * self.pieces

    def tile_and_piece(self, unit: int) -> tuple[Box, int]:
        tile, piece = divmod(unit, self.pieces)
        return self.grid.numbered(tile), piece

    @abstractmethod
    def blocks(self, tile: Box, merged: PartialResult) -> PartialResult:
        """The tile's block of each output."""
