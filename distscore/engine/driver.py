"""Runs a plan as a job: with checkpoints, progress and a result store. A fresh run is a resume with nothing done."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Protocol

import xarray as xr

import distscore
from distscore.arrays import Source, is_lazy
from distscore.blocks import Grid, StoredBlocks, forget_blocks, store_behind
from distscore.engine import results
from distscore.engine.checkpoints import Checkpoints
from distscore.engine.memory import Projection
from distscore.engine.output import Output
from distscore.engine.plan import MOST_UNITS, Plan, State
from distscore.engine.progress import Progress
from distscore.engine.rounds import Accept, Unit, carry_out
from distscore.engine.workers import Venue, Workers
from distscore.errors import DistscoreError, InputError, RunError

log = logging.getLogger(__name__)

_SHARE_OF_TIME_FOR_CHECKING_INPUTS = 0.02


class Sources(Protocol):
    """The files that a job reads."""

    def identities(self, mapper: Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]) -> dict[str, str]:
        """A digest of each input's content. `mapper` is `map` on the workers."""

    def require_unchanged(self) -> None:
        """Raise if a file has changed since it was opened."""


@dataclass(frozen=True)
class Work:
    """A job that is ready to run."""

    plan: Plan[xr.Dataset]
    sources: Sources
    settings: Mapping[str, Any]  # all that decides the result, besides the inputs' content
    provenance: Mapping[str, Any]

    def __post_init__(self) -> None:
        if (units := sum(stage.units for stage in self.plan.stages)) > MOST_UNITS:
            raise InputError(f"This job has {units:,} units of work, and the limit is {MOST_UNITS:,}. Split it.")
        inputs = {name: _self_reading(source) for name, source in self.plan.inputs.items()}
        object.__setattr__(self, "plan", replace(self.plan, inputs=inputs))

    def fingerprint(self, identities: Mapping[str, str]) -> str:
        stages = [(stage.name, stage.units, stage.revision) for stage in self.plan.stages]
        everything = [results.FORMAT, self.settings, identities, stages]
        return hashlib.sha256(json.dumps(everything, sort_keys=True).encode()).hexdigest()[:32]


def _self_reading(source: Any) -> Source:
    """A job's units read their own blocks, so that no block passes through the scheduler."""
    store = store_behind(source) if is_lazy(source) else None
    return source if store is None else StoredBlocks(Grid(source.chunks), store)


def drive(work: Work, output: Output, venue: Venue, progress: Progress) -> xr.Dataset:
    try:
        with venue.open(Projection.of(work.plan)) as workers, output.claimed():
            _finish(work, output, workers, progress)
    except OSError as error:
        raise RunError(f"The job stopped: {error}. Finished units are kept; run it again to resume.") from error
    finally:
        forget_blocks()
    return results.open_results(output.location)


def _finish(work: Work, output: Output, workers: Workers, progress: Progress) -> None:
    identities = work.sources.identities(lambda function, items: _mapped(function, items, workers, progress))
    work.sources.require_unchanged()
    fingerprint = work.fingerprint(identities)
    if output.holds(fingerprint):
        log.info("%s already holds the result of this job.", output.location)
        output.discard_work(fingerprint)
        return
    runner = _Runner(workers, output.checkpoints(fingerprint), work.sources, progress)
    result = carry_out(work.plan, runner.run_units)
    attributes = {
        **work.provenance,
        "inputs": json.dumps(identities),
        "fingerprint": fingerprint,
        "distscore_version": distscore.__version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    output.publish(result, attributes)


def _mapped(function: Callable[[Any], Any], items: Sequence[Any], workers: Workers, progress: Progress) -> list[Any]:
    outcomes: dict[Any, Any] = {}

    def deliver(finished: Sequence[tuple[Any, Any]]) -> None:
        outcomes.update(finished)
        progress.advance(len(finished))

    progress.begin("identify inputs", len(items), 0)
    workers.run(function, items, deliver)
    return [outcomes[item] for item in items]


class _Runner:
    """Runs the units that have no checkpoint. Only the driver writes, so a task may safely run twice or late."""

    def __init__(self, workers: Workers, checkpoints: Checkpoints, sources: Sources, progress: Progress) -> None:
        self._workers, self._checkpoints, self._sources, self._progress = workers, checkpoints, sources, progress
        self._unsaved: list[tuple[Unit, State]] = []
        self._next_save = 0.0

    def run_units(self, units: Sequence[Unit], accept: Accept) -> None:
        def deliver(finished: Sequence[tuple[Unit, State]]) -> None:
            self._unsaved += finished
            if time.monotonic() >= self._next_save:
                self._save()
            for unit, state in finished:
                accept(unit, state)
            self._progress.advance(len(finished))

        if not units:
            return
        missing = self._restore(units, accept)
        try:
            self._workers.run(Unit.run, missing, deliver)
        except (DistscoreError, KeyboardInterrupt):
            self._save()  # which also tells when a changed input is what made a unit fail
            raise
        self._save()

    def _restore(self, units: Sequence[Unit], accept: Accept) -> list[Unit]:
        """Accept the saved units, and return the others."""
        restored = set()
        for unit, state in self._checkpoints.load(units):
            accept(unit, state)
            restored.add((unit.stage.name, unit.number))
        title = ", ".join(dict.fromkeys(unit.stage.name for unit in units))
        if restored:
            log.info("Resuming %s: %s of %s units are already done.", title, f"{len(restored):,}", f"{len(units):,}")
        self._progress.begin(title, len(units), len(restored))
        return [unit for unit in units if (unit.stage.name, unit.number) not in restored]

    def _save(self) -> None:
        """A state is saved only once the input is seen to be unchanged after the unit read it."""
        started = time.monotonic()
        self._sources.require_unchanged()
        self._next_save = started + (time.monotonic() - started) / _SHARE_OF_TIME_FOR_CHECKING_INPUTS
        finished, self._unsaved = self._unsaved, []
        self._checkpoints.save(finished)
