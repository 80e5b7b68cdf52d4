"""Counts a job's units, and works out its rate and the time left."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from distscore.engine.plan import Stage

_SNAPSHOTS = 600  # over which the rate is taken
_SECONDS_BETWEEN_SNAPSHOTS = 1.0


class _Snapshot(NamedTuple):
    """How much had been run, since the clock was started, at one time."""

    time: float
    units: int
    work: float


class ProgressEstimate:
    """Units differ in length from stage to stage, so the time left goes by their projected seconds: their *work*."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._ahead = deque(stages)
        self._unit_work = {stage.name: stage.seconds / stage.units for stage in stages}
        self._work_left = sum(stage.seconds for stage in stages if not stage.is_fallback)
        self.total = sum(stage.units for stage in stages if not stage.is_fallback)
        self.saved = 0
        self.start_clock()

    def begin(self, names: Sequence[str]) -> None:
        """These stages run next. Add any fallbacks among them to the total, and take skipped stages out."""
        while any(stage.name in names for stage in self._ahead):
            stage = self._ahead.popleft()
            runs = stage.name in names
            if runs and stage.is_fallback:
                self.total += stage.units
                self._work_left += stage.seconds
            elif not runs and not stage.is_fallback:
                self.total -= stage.units
                self._work_left -= stage.seconds

    def restored(self, stage: str) -> None:
        """One unit of this stage has been loaded from a checkpoint."""
        self.saved += 1
        self._work_left -= self._unit_work[stage]

    def start_clock(self) -> None:
        self._now = _Snapshot(time.monotonic(), 0, 0.0)
        self._recent = deque([self._now], _SNAPSHOTS)

    def ran(self, stages: Iterable[str]) -> None:
        """One unit of each of these has finished."""
        works = [self._unit_work[stage] for stage in stages]
        self._work_left -= sum(works)
        self._now = _Snapshot(time.monotonic(), self._now.units + len(works), self._now.work + sum(works))
        if self._now.time - self._recent[-1].time >= _SECONDS_BETWEEN_SNAPSHOTS:
            self._recent.append(self._now)

    def status_fields(self) -> dict[str, Any]:
        """The counts, the rate and the time left, under the names that a `Status` gives them."""
        earliest = self._recent[0]
        seconds = self._now.time - earliest.time
        units = self._now.units - earliest.units
        work = self._now.work - earliest.work
        return {
            "units_done": self.saved,
            "units_total": self.total,
            "units_per_second": units / seconds if units and seconds else None,
            "seconds_left": max(0.0, self._work_left) * seconds / work if work else None,
        }
