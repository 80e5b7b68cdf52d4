"""The means of a baseline period: one for each model, place, lead and part of the year."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from distscore.core.arrays import Array
from distscore.core.coded import Coded, RowIndex, distinct_rows
from distscore.core.errors import InputError
from distscore.core.totals import with_prefix
from distscore.engine.plan import PartialResult, StageResults
from distscore.labels.cases import CaseLabels
from distscore.labels.times import DAY, MONTH, YEAR, approximate_days

Cycle: TypeAlias = Literal["month", "day", "none"]

CLOCK_AXIS = 1  # among a cell's keys


def cell_keys(labels: CaseLabels, cycle: Cycle) -> list[Coded]:
    """The part of the year, the time of day, the lead and the place."""
    schema = labels.schema
    assert schema.series is not None
    codes, times = labels.times(schema.series)
    keys = np.zeros_like(times.keys) if cycle == "none" or times.grain == "number" else times.keys
    parts = [keys % YEAR // (DAY if cycle == "day" else MONTH), keys % DAY]
    cells = [Coded(codes, times.keys).recoded(part) for part in parts]
    cells += [labels.keys(dim) for dim in schema.dims if dim not in schema.time_dims]
    if schema.series == schema.roles.get("init") and "time" in schema.roles and "lead" not in schema.roles:
        cells.append(_leads(labels))
    return cells


def _leads(labels: CaseLabels) -> Coded:
    """From the start and the valid time."""
    start, valid = (labels.times(labels.schema.roles[role]) for role in ("init", "time"))
    codes, pairs = distinct_rows([Coded(one.codes, one.times.keys) for one in (start, valid)])
    first, last = (pair.labels for pair in pairs)
    if start.times.grain == "second":
        first, last = approximate_days(first), approximate_days(last)
    return Coded(codes, first).recoded((last - first).round(6))


def no_baseline_error() -> InputError:
    return InputError("The baseline period holds no case that both a forecast and the observation have.")


def stored_means(cells: list[Coded], means: Array, *, is_sub_daily: bool) -> PartialResult:
    """As `ClimateLookup` reads them. The cells are distinct and ascend, and the means are (model, 2, cell)."""
    index = RowIndex.of(cells)
    stored = {"means": np.pad(means, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)}
    stored |= {f"values {axis}": values for axis, values in enumerate(index.values)}
    stored |= {f"prefixes {axis}": prefixes for axis, prefixes in enumerate(index.prefixes)}
    return stored | {"is_sub_daily": np.array(is_sub_daily)}


class ClimateMeans(NamedTuple):
    """For some cases."""

    models: Array
    means: Array  # (model, forecast or observation, cell), with NaN in the last cell
    cells: Array  # of each case, or -1

    def of(self, model: int) -> Array:
        """As (forecast or observation, ...)."""
        return np.asarray(self.means[model][:, self.cells])


@dataclass(frozen=True)
class ClimateLookup:
    stage: str  # which works the means out
    cycle: Cycle

    def find(self, labels: CaseLabels, known: StageResults) -> ClimateMeans:
        stored, keys = known[self.stage], cell_keys(labels, self.cycle)
        if not stored["is_sub_daily"]:
            keys[CLOCK_AXIS] = Coded(np.zeros((), np.int64), np.zeros(1))
        values, prefixes = (list(with_prefix(stored, name).values()) for name in ("values ", "prefixes "))
        return ClimateMeans(stored["models"], stored["means"], RowIndex(values, prefixes).find(keys))
