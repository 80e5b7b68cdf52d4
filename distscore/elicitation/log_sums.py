"""The stage behind the logarithmic score of a density estimate."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distscore.core.arrays import Array, Box, slices_up_to
from distscore.engine.plan import Inputs, PartialResult, Stage, StageResults, concatenated, unit_seconds
from distscore.gram.samples import BLOCK_BYTES, Panels, Samples, survey_of
from distscore.kernels.kernels import Gaussian

_SMALLEST_TRUSTED_SUM = 1e-200
_FEWEST_PANEL_ROWS = 256


@dataclass(frozen=True)
class LogSums(Stage):
    """Its `sums` hold, for each set of x and each panel of y, the sum over y of log Σₓ k(x, y) for the Gaussian."""

    x: Samples
    y: Samples
    bandwidth: float

    @property
    def name(self) -> str:
        return f"density of {self.x.name} at {self.y.name}"

    @property
    def needs(self) -> tuple[str, ...]:
        return survey_of(self.x), survey_of(self.y)

    @cached_property
    def _panels(self) -> tuple[Panels, Panels]:
        """Whole sets of x, and several only where one panel holds all of y."""
        pairs = self.x.size * self.y.size * unit_seconds(self.seconds) / self.seconds
        y = self.y.panels(min(self.y.block_rows, max(_FEWEST_PANEL_ROWS, pairs // self.x.rows)))
        return self.x.panels(max(self.x.rows, min(self.x.block_rows, pairs // self.y.size) * (len(y) == 1))), y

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
        points, sums = self.y.block(inputs, y_span).points, []
        for report in slices_up_to(x_span, self.x.rows):
            blocks = (self.x.block(inputs, part).points for part in slices_up_to(report, self.x.block_rows))
            logs = np.full(len(points), -np.inf)
            for sources in filter(len, blocks):
                logs = np.logaddexp(logs, self._log_sums(points, sources))
            sums.append(logs.sum())
        return {"sums": np.array(sums)}

    def merge(self, earlier: PartialResult, later: PartialResult) -> PartialResult:
        return concatenated(earlier, later)

    def _spans(self, unit: int) -> tuple[slice, slice]:
        x_panel, y_panel = divmod(unit, len(self._panels[1]))
        return self._panels[0][x_panel], self._panels[1][y_panel]

    def _log_sums(self, points: Array, sources: Array) -> Array:
        """Far from every source the sum underflows, so there it is taken again in logarithms."""
        sums = Gaussian(self.bandwidth).sums_at(points, sources, np.ones(len(sources)))[0]
        logs: Array = np.log(sums.clip(_SMALLEST_TRUSTED_SUM))
        if len(far := np.flatnonzero(sums < _SMALLEST_TRUSTED_SUM)):
            from scipy.spatial.distance import cdist
            from scipy.special import logsumexp

            for part in slices_up_to(slice(0, len(far)), 2**20 // len(sources)):
                squared = cdist(points[far[part]], sources, "sqeuclidean")
                with np.errstate(over="ignore"):  # to -inf
                    logs[far[part]] = logsumexp(squared / (-2 * self.bandwidth**2), axis=1)
        return logs
