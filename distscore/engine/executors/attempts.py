"""What the driver asks of any workers, how a task is tried, and how its failure is reported."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

from distscore.core.errors import DistscoreError, RunError
from distscore.core.paths import redacted
from distscore.engine.retries import RetryPolicy, describe_error

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Deliver: TypeAlias = Callable[[Sequence[tuple[Item, Outcome]]], None]


class Workers(ABC):
    @abstractmethod
    def run(self, function: Callable[[Item], Outcome], items: Sequence[Item], deliver: Deliver[Item, Outcome]) -> None:
        """Call the function on each item, roughly in order, and deliver each outcome once, in this thread.

        While it waits it may deliver nothing, which lets the driver save, or stop by raising.
        """


@dataclass(frozen=True)
class Attempt:
    """Calls a function, again after a transient error, and returns any other error in place of raising it.

    Each of Dask's schedulers would otherwise wrap, log or retry the error in its own way.
    """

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


def deliver_or_raise(outcomes: Sequence[tuple[Item, Any]], deliver: Deliver[Item, Outcome]) -> None:
    """Deliver the attempts that worked, and then raise if one did not."""
    deliver([(item, outcome) for item, outcome in outcomes if not isinstance(outcome, DistscoreError)])
    for _, outcome in outcomes:
        if isinstance(outcome, DistscoreError):
            raise outcome
