"""One task, from the driver's side and the worker's: how it travels, how it is tried, and how its failure is told."""

import io
import pickle
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeAlias, TypeVar

import cloudpickle

from distscore.core.errors import DistscoreError, RunError
from distscore.core.paths import redacted
from distscore.engine.retries import RetryPolicy, describe_error

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Deliver: TypeAlias = Callable[[Sequence[tuple[Item, Outcome]]], None]

_MOST_BUNDLED_BYTES = 2**20


class Workers(ABC):
    @abstractmethod
    def run(self, function: Callable[[Item], Outcome], items: Sequence[Item], deliver: Deliver[Item, Outcome]) -> None:
        """Call the function on each item, roughly in order, and deliver each outcome once, in this thread.

        While it waits it may deliver nothing, which lets the driver save, or stop by raising.
        """


@dataclass(frozen=True)
class Attempt:
    """Returns its error, which Dask's schedulers would otherwise wrap, log or retry each in its own way."""

    function: Callable[[Any], Any]
    patience_seconds: float

    def __call__(self, item: Any) -> Any:
        try:
            return RetryPolicy(self.patience_seconds)(partial(self.function, item))
        except DistscoreError as error:
            return error
        except Exception as error:
            failure = RunError(f"The job failed at {item}, with {describe_error(error)}. Finished units are kept.")
            failure.add_note(redacted(traceback.format_exc()))
            return failure


def hand_over(outcomes: Sequence[tuple[Item, Any]], deliver: Deliver[Item, Outcome]) -> None:
    """Deliver the attempts that worked, and then raise if one did not."""
    deliver([(item, outcome) for item, outcome in outcomes if not isinstance(outcome, DistscoreError)])
    for _, outcome in outcomes:
        if isinstance(outcome, DistscoreError):
            raise outcome


def packed(function: Callable[[Any], Any]) -> bytes:
    """A function that many tasks share is pickled once, and stays shut in the scheduler, which is the bottleneck."""
    stream = io.BytesIO()
    _WithoutCredentials(stream).dump(function)
    return stream.getvalue()


def call_packed(function: bytes, item: Any) -> bytes:
    """Runs on a worker. The function comes from the driver, never from a store."""
    return pickle.dumps(_unpacked(function)(item))


def call_for_a_while(function: bytes, items: bytes, seconds: float) -> bytes:
    """The time taken, and the outcomes of as many of the items as it was quick and small enough to do."""
    started, outcomes, size = time.perf_counter(), [], 0
    for item in pickle.loads(items):
        outcomes.append(call_packed(function, item))
        size += len(outcomes[-1])
        if time.perf_counter() - started > seconds or size > _MOST_BUNDLED_BYTES:
            break
    return pickle.dumps((time.perf_counter() - started, outcomes))


_unpacked = lru_cache(maxsize=4)(pickle.loads)


class _WithoutCredentials(cloudpickle.Pickler):  # type: ignore[misc]
    """An fsspec file system pickles the secrets that it found in its configuration. Workers find their own."""

    def reducer_override(self, value: Any) -> Any:
        from fsspec import AbstractFileSystem, config

        if not isinstance(value, AbstractFileSystem):
            return super().reducer_override(value)
        make, (kind, arguments, options) = value.__reduce__()
        configured = config.apply_config(kind, {})
        return make, (kind, arguments, {key: given for key, given in options.items() if key not in configured})
