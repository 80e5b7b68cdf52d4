"""Runs a plan as a job: with checkpoints, progress and a result store. A fresh run is a resume with nothing done."""

import hashlib
import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import xarray as xr

import distscore
from distscore.core.arrays import Source, StoredArray
from distscore.core.blocks import BlockCache, CachedBlocks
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
from distscore.engine.store.output import SOURCE_DIGEST, SPILL_FOLDER, Output
from distscore.engine.store.spills import SPILLS, SpillFolder

log = logging.getLogger(__name__)

_SHARE_OF_TIME_FOR_SAVING = 0.02
# A long job saves less often, so that it makes few files: a crash costs a hundredth of its time, up to half a minute.
_SHARE_OF_TIME_AT_RISK = 0.01
_MOST_SECONDS_AT_RISK = 30.0
_MOST_UNSAVED_BYTES = 64 * 2**20
_SECONDS_OF_DIGESTS_AT_RISK = 10.0
_IDENTIFY = "identify inputs"  # the name of the step that digests them


class Sources(Protocol):
    """The files that a job reads."""

    def identities(self, mapper: Callable[[Callable[[Any], bytes], Sequence[Any]], list[bytes]]) -> dict[str, str]:
        """A digest of each input's content. `mapper` is `map` on the workers."""

    def stamp_digest(self) -> str:
        """A digest, found without reading the files, that changes when any of them is written to."""

    def files(self) -> Sequence[Mapping[str, Any]]:
        """The places of each input's files."""

    def require_unchanged(self) -> None:
        """Raise if a file has changed since it was opened."""


class Work:
    """A job that is ready to run. `settings` is all that decides its result, besides the content of its inputs.

    Its units read their own blocks, so that none passes through the scheduler. They read an input that is a
    `StoredArray` through the job's cache, and any other source directly.
    """

    def __init__(
        self, plan: Plan[xr.Dataset], sources: Sources, settings: Mapping[str, Any], provenance: Mapping[str, Any]
    ) -> None:
        require_few_units(sum(stage.units for stage in plan.stages))
        self.cache = BlockCache()
        inputs: dict[str, Source] = dict(plan.inputs)
        for name, source in plan.inputs.items():
            if isinstance(source, StoredArray):
                inputs[name] = CachedBlocks(name, source, self.cache)
        self.plan = replace(plan, inputs=inputs)
        self.sources = sources
        self.settings = settings
        self.provenance = provenance

    def fingerprint(self, identities: Mapping[str, str]) -> str:
        """What tells this job, on inputs with these digests, from any other."""
        return _cache_key(self.settings, identities, [(stage.name, stage.units) for stage in self.plan.stages])


def _cache_key(*parts: Any) -> str:
    """Names saved work. It covers the code, so no version reads what another has saved."""
    return hashlib.sha256(json.dumps([distscore.__source_digest__, *parts], sort_keys=True).encode()).hexdigest()[:32]


def drive(work: Work, output: Output, lease: Lease, execution: ExecutionOptions, progress: Progress) -> None:
    """Run what is missing of a job whose output is held, and publish its result."""
    try:
        with execution.open(MemoryProjection.of(work.plan), lease, work.sources.files()) as workers:
            lease.note(state="running")
            _run_and_publish(work, output, _Runner(work, lease, workers, progress))
    except Exception as error:
        if not (isinstance(error, OSError) or is_transient(error)):
            raise
        reason = f"The job stopped with {describe_error(error)}. Finished units are kept; run it again to resume."
        raise RunError(reason) from None
    finally:
        work.cache.clear()  # the traceback of an error would keep it alive


def _run_and_publish(work: Work, output: Output, runner: "_Runner") -> None:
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
    """The part of a unit that differs from task to task."""

    stage: str
    unit: int

    def __str__(self) -> str:
        return f"unit {self.unit} of {self.stage!r}"


def _run_unit(examples: Mapping[str, Unit], spills: SpillFolder, unit_id: _UnitId) -> PartialResult:
    """Runs on a worker. `examples` has one unit of each stage, from which any other differs only in its number."""
    example = examples[unit_id.stage]
    inputs: dict[str, Any] = restricted_to(example.inputs, example.stage.reads(unit_id.unit))
    inputs[SPILLS] = spills
    return Unit(example.stage, unit_id.unit, inputs, example.known).run()


class _Runner:
    """Runs the units that have no checkpoint. Only the driver writes, so a task may safely run twice or late."""

    def __init__(self, work: Work, lease: Lease, workers: Workers, progress: Progress) -> None:
        self.lease = lease
        self.estimate = ProgressEstimate(work.plan.stages)
        self._workers = workers
        self._sources = work.sources
        self._progress = progress
        self._unsaved: dict[str, dict[int, PartialResult]] = defaultdict(dict)
        self._unsaved_bytes = 0
        self._spills = SpillFolder(f"{lease.work.location}/{SPILL_FOLDER}")
        self._started = time.monotonic()
        self._next_save = self._started

    def digests(self, checkpoints: Checkpoints, digest: Callable[[Any], bytes], pieces: Sequence[Any]) -> list[bytes]:
        """`map(digest, pieces)` on the workers.

        If that takes long, the digests are saved, so that a resumed job need not read an untouched input again.
        """
        states = dict(checkpoints.load(_IDENTIFY))
        missing = {piece: number for number, piece in enumerate(pieces) if number not in states}
        unsaved: dict[int, PartialResult] = {}
        last_save = time.monotonic()
        has_saved = False

        def deliver(finished: Sequence[tuple[Any, bytes]]) -> None:
            nonlocal last_save, has_saved
            for piece, found in finished:
                number = missing[piece]
                states[number] = unsaved[number] = {"digest": np.frombuffer(found, np.uint8)}
            is_due = time.monotonic() - last_save > _SECONDS_OF_DIGESTS_AT_RISK
            is_end_of_slow_input = has_saved and len(states) == len(pieces)
            if unsaved and (is_due or is_end_of_slow_input):
                self.require_unchanged()
                self.lease.require_held()
                checkpoints.save(_IDENTIFY, unsaved)
                unsaved.clear()
                last_save = time.monotonic()
                has_saved = True
            self._progress.advance(len(finished))
            self.lease.raise_if_interrupted()

        if missing:
            self._begin(_IDENTIFY, len(pieces), len(states))
            self._workers.run(digest, list(missing), deliver)
        return [states[number]["digest"].tobytes() for number in range(len(pieces))]

    def run_units(self, checkpoints: Checkpoints, units: Sequence[Unit], accept: Accept) -> None:
        """Hand each unit's state to `accept`, from a checkpoint or from the workers."""

        def deliver(finished: Sequence[tuple[_UnitId, PartialResult]]) -> None:
            for unit_id, state in finished:
                self._unsaved[unit_id.stage][unit_id.unit] = state
                self._unsaved_bytes += sum(values.nbytes for values in state.values())
            self.estimate.ran(unit_id.stage for unit_id, _ in finished)
            if time.monotonic() >= self._next_save or self._unsaved_bytes > _MOST_UNSAVED_BYTES:
                self._save(checkpoints)
            for unit_id, state in finished:
                accept(missing.pop(unit_id), state)
            self._progress.advance(len(finished))
            self.lease.raise_if_interrupted()

        if not units:
            return
        examples = {unit.stage.name: unit for unit in units}
        missing = {_UnitId(unit.stage.name, unit.number): unit for unit in units}
        self._restore(checkpoints, list(examples), missing, accept)
        try:
            self._workers.run(partial(_run_unit, examples, self._spills), list(missing), deliver)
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
        """Accept the saved units, and take them out of `missing`."""
        units = len(missing)
        title = ", ".join(stages)
        self.estimate.begin(stages)
        for stage in stages:
            for number, state in checkpoints.load(stage):
                unit_id = _UnitId(stage, number)
                if unit_id in missing and self.lease.work.retry(partial(self._spills.holds_all_of, state)):
                    accept(missing.pop(unit_id), state)
                    self.estimate.restored(stage)
        restored = units - len(missing)
        if restored:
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
            self._next_save = started + max(at_risk, spacing)
            self._unsaved_bytes = 0
        self.lease.note(**self.estimate.status_fields())
