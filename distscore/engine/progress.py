"""Tells how far a job has come."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import rich.progress
from rich.console import Console

_SECONDS_BETWEEN_LINES = 10


class Progress:
    """Receives news of a job's steps. This base class shows nothing."""

    def begin(self, title: str, units: int, done: int) -> None:
        pass

    def advance(self, units: int) -> None:
        pass


class _Bars(Progress):
    """A bar for each step on a terminal, and an occasional line in a log."""

    def __init__(self, bars: rich.progress.Progress) -> None:
        self._bars = bars
        self._last_line = time.monotonic()

    def begin(self, title: str, units: int, done: int) -> None:
        self._bars.add_task(title, total=units, completed=done)

    def advance(self, units: int) -> None:
        if not units:
            return
        task = self._bars.tasks[-1]
        self._bars.advance(task.id, units)
        if self._bars.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            left = "" if task.time_remaining is None else f", {timedelta(seconds=task.time_remaining)} left"
            print(f"{task.description}: {task.completed:,.0f} of {task.total:,.0f} units{left}", file=sys.stderr)


@contextmanager
def progress_on_stderr() -> Iterator[Progress]:
    console = Console(stderr=True)
    bars = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=4,
        speed_estimate_period=600,
    )
    with bars:
        yield _Bars(bars)
