"""Keeps costly tables while some plan needs them, and no longer: they hold users' distributions and functions."""

import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from cachetools import LRUCache, cached

from distscore.risk.estimators.calibration import Calibration
from distscore.risk.estimators.distributions import (
    PopulationDistribution,
    as_aversion_distribution,
    as_belief_distribution,
)
from distscore.risk.estimators.transforms import Estimator, Transform, build_transform, tabulate_plug_in

_Table = TypeVar("_Table")


class TableCache:
    """Get one from `shared_table_cache`, and keep it in the stage that uses it."""

    def __init__(self) -> None:
        self._aversion = _memoise(as_aversion_distribution, 256)
        self._beliefs = _memoise(as_belief_distribution, 256)
        build = partial(build_transform, plug_in=_memoise(tabulate_plug_in, 64), calibrate=_memoise(Calibration, 16))
        self._transform = _memoise(build, 1024)

    def aversion(self, given: float | str | PopulationDistribution, name: str) -> PopulationDistribution:
        if isinstance(given, PopulationDistribution):
            return as_aversion_distribution(given, name)
        return self._aversion(given, name)

    def beliefs(self, given: float | str | PopulationDistribution) -> PopulationDistribution:
        if isinstance(given, PopulationDistribution):
            return as_belief_distribution(given)
        return self._beliefs(given)

    def transform(self, estimator: Estimator, forecasters: int) -> Transform:
        return self._transform(estimator, estimator.calibration_size(forecasters))

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel empty, and on arrival become the cache that the worker's other tasks hold."""
        return shared_table_cache, ()


_in_use: weakref.WeakSet[TableCache] = weakref.WeakSet()  # at most one
_lock = threading.Lock()


def shared_table_cache() -> TableCache:
    """Return the cache that this process's plans and tasks hold, or a new one if none does."""
    with _lock:
        tables = next(iter(_in_use), None)
        if tables is None:
            tables = TableCache()
            _in_use.add(tables)
        return tables


def _memoise(function: Callable[..., _Table], most: int) -> Callable[..., _Table]:
    # With the condition, a thread waits for a table that another is making, and does not make it again.
    return cached(LRUCache(most), condition=threading.Condition())(function)
