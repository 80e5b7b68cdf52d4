"""Runs a plan as a job: with checkpoints, progress and a result store. A fresh run is a resume with nothing done."""

import hashlib
import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import xarray as xr

import distscore
from distscore.core.arrays import Source, is_lazy
from distscore.core.blocks import Grid, StoredBlocks, forget_blocks, store_behind
from distscore.core.errors import DistscoreError, RunError
from distscore.engine.declared_reads import restricted_to
from distscore.engine.estimate import ProgressEstimate
from distscore.engine.executors.attempts import Workers
from distscore.engine.executors.local import ExecutionOptions
from distscore.engine.memory import MemoryProjection
from distscore.engine.plan import PartialResult, Plan, require_few_units
from distscore.engine.progress import Progress
from distscore.engine.retries import describe_error, is_transient
from distscore.engine.rounds import Accept, Unit, run_plan
from distscore.engine.store import results
from distscore.engine.store.checkpoints import Checkpoints
from distscore.engine.store.lease import Lease
from distscore.engine.store.output import SOURCE_DIGEST, Output
from distscore.engine.store.spills import SPILLS, SpillFolder

log = logging.getLogger(__name__)

_SHARE_OF_TIME_FOR_SAVING = 0.02
# A long job saves less often, so that it makes few files: a crash costs a hundredth of its time, up to half a minute.
_SHARE_OF_TIME_AT_RISK, _MOST_SECONDS_AT_RISK = 0.01, 30.0
_MOST_UNSAVED_BYTES = 64 * 2**20
_IDENTIFY, _SECONDS_OF_DIGESTS_AT_RISK = "identify inputs", 10.0


class Sources(Protocol):
    """The files that a job reads."""

    def identities(self, mapper: Callable[[Callable[[Any], bytes], Sequence[Any]], list[bytes]]) -> dict[str, str]:
        """A digest of each input's content. `mapper` is `map` on the workers."""

    def stamp_digest(self) -> str:
        """A name, found without reading the files, that will be another once any of them has been written to."""

    def files(self) -> Sequence[Mapping[str, Any]]:
        """The places of each input's files."""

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
        require_few_units(sum(stage.units for stage in self.plan.stages))
        inputs = {name: _self_reading(source) for name, source in self.plan.inputs.items()}
        object.__setattr__(self, "plan", replace(self.plan, inputs=inputs))

    def fingerprint(self, identities: Mapping[str, str]) -> str:
        return _cache_key(self.settings, identities, [(stage.name, stage.units) for stage in self.plan.stages])


def _cache_key(*parts: Any) -> str:
    """Names saved work. It covers the code, so no version reads what another has saved."""
    return hashlib.sha256(json.dumps([distscore.__source_digest__, *parts], sort_keys=True).encode()).hexdigest()[:32]


def _self_reading(source: Any) -> Source:
    """A job's units read their own blocks, so that no block passes through the scheduler."""
    store = store_behind(source) if is_lazy(source) else None
    return source if store is None else StoredBlocks(Grid(source.chunks), store)


def drive(work: Work, output: Output, lease: Lease, execution: ExecutionOptions, progress: Progress) -> None:
    """Run what is missing of a job whose output is held, and publish its result."""
    try:
        with execution.open(MemoryProjection.of(work.plan), lease, work.sources.files()) as workers:
            lease.note(state="running")
            _finish(work, output, _Runner(work, lease, workers, progress))
    except Exception as error:
        if not (isinstance(error, OSError) or is_transient(error)):
            raise
        reason = f"The job stopped with {describe_error(error)}. Finished units are kept; run it again to resume."
        raise RunError(reason) from None
    finally:
        forget_blocks()


def _finish(work: Work, output: Output, runner: "_Runner") -> None:
    stamp_key = _cache_key(work.sources.stamp_digest())
    identities = work.sources.identities(partial(runner.digests, Checkpoints(output.work, stamp_key)))
    runner.require_unchanged()
    fingerprint = work.fingerprint(identities)
    if output.attributes() is not None and not output.overwrite:  # so there is nothing to run, and nothing to resume
        output.discard_work(stamp_key)
    if output.holds(fingerprint):
        log.info("%s already holds the result of this job.", output.location)
        runner.lease.note(fingerprint=fingerprint)
        output.discard_work(fingerprint)
        return
    result = run_plan(work.plan, partial(runner.run_units, Checkpoints(output.work, fingerprint)))
    attributes = {
        **work.provenance,
        "inputs": json.dumps(identities),
        "fingerprint": fingerprint,
        "units": runner.estimate.saved,
        "distscore_version": distscore.__version__,
        SOURCE_DIGEST: distscore.__source_digest__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    runner.lease.note(step="write the result", fingerprint=fingerprint)
    output.publish(partial(results.write, result, attributes), runner.lease)


class _UnitId(NamedTuple):
    """All of a unit that differs from task to task."""

    stage: str
    unit: int

    def __str__(self) -> str:
        return f"unit {self.unit} of {self.stage!r}"


def _run_numbered(examples: Mapping[str, Unit], spills: SpillFolder, number: _UnitId) -> PartialResult:
    """`examples` has one unit of each stage."""
    stage, _, inputs, known = examples[number.stage]
    allowed: dict[str, Any] = {**restricted_to(inputs, stage.reads(number.unit)), SPILLS: spills}
    return Unit(stage, number.unit, allowed, known).run()


class _Runner:
    """Runs the units that have no checkpoint. Only the driver writes, so a task may safely run twice or late."""

    def __init__(self, work: Work, lease: Lease, workers: Workers, progress: Progress) -> None:
        self.lease, self.estimate = lease, ProgressEstimate(work.plan.stages)
        self._workers, self._sources, self._progress = workers, work.sources, progress
        self._unsaved: dict[str, dict[int, PartialResult]] = defaultdict(dict)
        self._unsaved_bytes = 0
        self._spills = SpillFolder(f"{lease.work.location}/{SPILLS}")
        self._started = self._next_save = time.monotonic()

    def digests(self, checkpoints: Checkpoints, digest: Callable[[Any], bytes], pieces: Sequence[Any]) -> list[bytes]:
        """Those that took long are kept, so that a resumed job need not read all of an untouched input again."""

        digests, unsaved = dict(checkpoints.load(_IDENTIFY)), dict[int, PartialResult]()
        started = saved_at = time.monotonic()

        def deliver(finished: Sequence[tuple[Any, bytes]]) -> None:
            nonlocal saved_at
            for piece, found in finished:
                digests[numbers[piece]] = unsaved[numbers[piece]] = {"digest": np.frombuffer(found, np.uint8)}
            is_last_of_many = len(digests) == len(pieces) and saved_at > started
            if unsaved and (is_last_of_many or time.monotonic() - saved_at > _SECONDS_OF_DIGESTS_AT_RISK):
                self.require_unchanged()
                self.lease.require_held()
                checkpoints.save(_IDENTIFY, unsaved)
                unsaved.clear()
                saved_at = time.monotonic()
            self._progress.advance(len(finished))
            self.lease.raise_if_interrupted()

        if numbers := {piece: number for number, piece in enumerate(pieces) if number not in digests}:
            self._begin(_IDENTIFY, len(pieces), len(digests))
            self._workers.run(digest, list(numbers), deliver)
        return [digests[number]["digest"].tobytes() for number in range(len(pieces))]

    def run_units(self, checkpoints: Checkpoints, units: Sequence[Unit], accept: Accept) -> None:
        def deliver(finished: Sequence[tuple[_UnitId, PartialResult]]) -> None:
            for number, state in finished:
                self._unsaved[number.stage][number.unit] = state
                self._unsaved_bytes += sum(values.nbytes for values in state.values())
            self.estimate.ran(number.stage for number, _ in finished)
            if time.monotonic() >= self._next_save or self._unsaved_bytes > _MOST_UNSAVED_BYTES:
                self._save(checkpoints)
            for number, state in finished:
                accept(missing.pop(number), state)
            self._progress.advance(len(finished))
            self.lease.raise_if_interrupted()

        if not units:
            return
        examples = {unit.stage.name: unit for unit in units}
        missing = {_UnitId(unit.stage.name, unit.number): unit for unit in units}
        self._restore(checkpoints, list(examples), missing, accept)
        try:
            self._workers.run(partial(_run_numbered, examples, self._spills), list(missing), deliver)
        except (DistscoreError, KeyboardInterrupt):
            self.require_unchanged()  # a changed input may be what made a unit fail
            with suppress(OSError):
                self._save(checkpoints)
            raise
        self._save(checkpoints)

    def require_unchanged(self) -> None:
        self.lease.work.retry(self._sources.require_unchanged)

    def _restore(
        self, checkpoints: Checkpoints, stages: list[str], missing: dict[_UnitId, Unit], accept: Accept
    ) -> None:
        """Accept the saved units, and leave the others."""
        units, title = len(missing), ", ".join(stages)
        self.estimate.begin(stages)
        for stage in stages:
            for number, state in checkpoints.load(stage):
                if _UnitId(stage, number) in missing and self._spills.holds_all_of(state):
                    accept(missing.pop(_UnitId(stage, number)), state)
                    self.estimate.restored(stage)
        if restored := units - len(missing):
            log.info("Resuming %s: %s of %s units are already done.", title, f"{restored:,}", f"{units:,}")
        self._begin(title, units, restored)
        self.estimate.start_clock()
        self.lease.note(**self.estimate.status_fields())

    def _begin(self, title: str, units: int, done: int) -> None:
        self._progress.begin(title, units, done)
        self.lease.note(step=title)

    def _save(self, checkpoints: Checkpoints) -> None:
        """A state is saved only once the input is seen to be unchanged after the unit read it."""
        started = time.monotonic()
        if self._unsaved:
            self.require_unchanged()
            self.lease.require_held()
            for stage in list(self._unsaved):
                checkpoints.save(stage, self._unsaved[stage])
                self.estimate.saved += len(self._unsaved.pop(stage))
            at_risk = min((started - self._started) * _SHARE_OF_TIME_AT_RISK, _MOST_SECONDS_AT_RISK)
            # After an outage has held up one save, the next is not put off fifty times as long.
            spacing = min((time.monotonic() - started) / _SHARE_OF_TIME_FOR_SAVING, 10 * _MOST_SECONDS_AT_RISK)
            self._next_save, self._unsaved_bytes = started + max(at_risk, spacing), 0
        self.lease.note(**self.estimate.status_fields())
