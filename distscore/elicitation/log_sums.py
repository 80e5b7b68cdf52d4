"""The stage behind the logarithmic score of a density estimate."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distscore.core.arrays import Array, Box, slices_up_to
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated, unit_seconds
from distscore.gram.samples import BLOCK_BYTES, Panels, Samples, survey_name
from distscore.kernels.kernels import Gaussian

_SMALLEST_TRUSTED_SUM = 1e-200
_FEWEST_PANEL_ROWS = 256


@dataclass(frozen=True)
class LogSums(Stage):
    """Sums log Σₓ k(x, y) over y, for the Gaussian. `sums` has a value for each set of x and each panel of y."""

    x: Samples
    y: Samples
    bandwidth: float

    @property
    def name(self) -> str:
        return f"density of {self.x.name} at {self.y.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        return survey_name(self.x), survey_name(self.y)

    @cached_property
    def _panels(self) -> tuple[Panels, Panels]:
        """The panels of x, which hold whole sets, and those of y."""
        pairs = self.x.size * self.y.size * unit_seconds(self.seconds) / self.seconds
        y_panels = self.y.panels(min(self.y.block_rows, max(_FEWEST_PANEL_ROWS, pairs // self.x.rows)))
        x_rows: float = self.x.rows
        if len(y_panels) == 1:  # otherwise several sets in a panel would put the sums out of order
            x_rows = max(x_rows, min(self.x.block_rows, pairs // self.y.size))
        return self.x.panels(x_rows), y_panels

    @property
    def units(self) -> int:
        return len(self._panels[0]) * len(self._panels[1])

    @property
    def seconds(self) -> float:
        return self.x.size * self.y.size * Gaussian(self.bandwidth).seconds_per_pair(self.x.features)

    @property
    def memory(self) -> int:
        return 8 * BLOCK_BYTES

    def reads(self, unit: int) -> Iterable[tuple[str, Box]]:
        x_span, y_span = self._spans(unit)
        return [*self.x.reads(x_span), *self.y.reads(y_span)]

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        x_span, y_span = self._spans(unit)
        points = self.y.block(inputs, y_span).points
        sums = []
        for report in slices_up_to(x_span, self.x.rows):
            logs = np.full(len(points), -np.inf)
            for part in slices_up_to(report, self.x.block_rows):
                sources = self.x.block(inputs, part).points
                if len(sources):
                    logs = np.logaddexp(logs, self._log_sums(points, sources))
            sums.append(logs.sum())
        return {"sums": np.array(sums)}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return concatenated(earlier, later)

    def _spans(self, unit: int) -> tuple[slice, slice]:
        x_panel, y_panel = divmod(unit, len(self._panels[1]))
        return self._panels[0][x_panel], self._panels[1][y_panel]

    def _log_sums(self, points: Array, sources: Array) -> Array:
        """log Σₓ k(x, y) at each point y. Where the sum underflows, it is taken again in logarithms."""
        sums = Gaussian(self.bandwidth).sums_at(points, sources, np.ones(len(sources)))[0]
        logs: Array = np.log(sums.clip(_SMALLEST_TRUSTED_SUM))
        far = np.flatnonzero(sums < _SMALLEST_TRUSTED_SUM)
        if len(far):
            from scipy.spatial.distance import cdist
            from scipy.special import logsumexp

            for part in slices_up_to(slice(0, len(far)), 2**20 // len(sources)):
                squared = cdist(points[far[part]], sources, "sqeuclidean")
                with np.errstate(over="ignore"):  # to -inf
                    logs[far[part]] = logsumexp(squared / (-2 * self.bandwidth**2), axis=1)
        return logs
