"""Counts a job's units, and works out its rate and the time left."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from distscore.engine.plan import Stage

_SNAPSHOTS, _SECONDS_BETWEEN_SNAPSHOTS = 600, 1.0


class _Snapshot(NamedTuple):
    time: float
    units: int
    work: float


class ProgressEstimate:
    """Units differ in length from stage to stage, so the time left goes by their projected seconds: their *work*."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._ahead = deque(stages)
        self._unit_work = {stage.name: stage.seconds / stage.units for stage in stages}
        self._work_left = sum(stage.seconds for stage in stages if not stage.is_fallback)
        self.total, self.saved = sum(stage.units for stage in stages if not stage.is_fallback), 0
        self._now = _Snapshot(time.monotonic(), 0, 0.0)
        self._recent = deque([self._now], _SNAPSHOTS)

    def begin(self, names: Sequence[str]) -> None:
        """These stages run next. Those before them that have not run were needless, and fallbacks may not be."""
        while any(stage.name in names for stage in self._ahead):
            stage = self._ahead.popleft()
            surprise = (stage.name in names) - (not stage.is_fallback)
            self.total += surprise * stage.units
            self._work_left += surprise * stage.seconds

    def restored(self, stage: str) -> None:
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
        """As fields of a Status."""
        seconds, units, work = (now - then for now, then in zip(self._now, self._recent[0], strict=True))
        return {
            "units_done": self.saved,
            "units_total": self.total,
            "units_per_second": units / seconds if units and seconds else None,
            "seconds_left": max(0.0, self._work_left) * seconds / work if work else None,
        }
