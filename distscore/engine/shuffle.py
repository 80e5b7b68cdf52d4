"""Brings rows with equal keys together, when they are more than memory holds.

Each unit of one stage sorts its rows, and spills them as a *run*, with marks that say which keys lie where. The marks
of all the runs then cut the keys into *ranges* of about equal size, and a unit of a later stage reads its ranges from
every run. Ranges ascend, and rows that were nearly in order are read from few runs.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil

import numpy as np

from distscore.core.arrays import Array, even_slice
from distscore.core.coded import Coded, distinct_rows
from distscore.core.rows import Rows, concatenate_rows
from distscore.core.totals import with_prefix
from distscore.engine.plan import Inputs, PartialResult
from distscore.engine.spilled_arrays import pack, unpack
from distscore.engine.store.spills import read_spill, spill

RANGE_BYTES = 2**27  # that the work on one range should take

_WORKING_BYTES_OF_A_ROW = 80  # besides two copies of the row itself
_FEWEST_ROWS_OF_A_RANGE = 2**15
_MOST_CODED_LABELS = 4096  # every range reads all of a run's labels, so more than these are stored in the rows
_FEWEST_MARKS, _MARKS_FOR_EACH_RUN, _FEWEST_ROWS_BETWEEN_MARKS = 256, 4, 64


def spill_run(inputs: Inputs, stream: str, name: str, rows: Rows, by: Sequence[str], runs: int) -> PartialResult:
    """What a unit returns for some rows that are in order of the keys `by`. Such results merge as dictionaries do.

    Args:
        stream: One word, shared by the runs whose rows have the same keys and arrays.
        name: The run's own. Rows with equal keys are read in the order of their runs' names.
        runs: About how many there will be.
    """
    keys = {key: coded.compacted() for key, coded in rows.keys.items()}
    labels = [values if len(values) <= _MOST_CODED_LABELS else values[:0] for _, values in keys.values()]
    columns = [key.codes if len(own) else key.labels for key, own in zip(keys.values(), labels, strict=True)]
    columns += rows.arrays.values()
    header = pack([np.array(list(keys), str), np.array(list(rows.arrays), str), *labels, *(one[:0] for one in columns)])
    content = np.empty(len(header) + len(rows) * _row_type(columns).itemsize, np.uint8)
    content[: len(header)] = np.frombuffer(header, np.uint8)
    table = content[len(header) :].view(_row_type(columns))
    for at, column in enumerate(columns):
        table[str(at)] = column

    step = max(_FEWEST_ROWS_BETWEEN_MARKS, len(rows) // max(_FEWEST_MARKS, _MARKS_FOR_EACH_RUN * runs))
    marks, run = np.append(np.arange(0, len(rows), step), len(rows) - 1), f"{stream} {name}"
    return {
        f"spill {run}": spill(inputs, content.data),
        f"run {run}": np.array([len(header), table.itemsize, len(rows), step]),
        **{f"marks {at} {run}": keys[key].take(marks).labels for at, key in enumerate(by)},
    }


def cut_into_ranges(merged: PartialResult, by: Sequence[str], units: int) -> PartialResult:
    """From the merged results of `spill_run`, what `ranges_of` and `read_range` need. Equal keys share a range."""
    runs = dict(sorted(with_prefix(merged, "run ").items()))
    sizes = np.array(list(runs.values())).reshape(-1, 4)
    _, row_bytes, counts, steps = sizes.T
    starts = [np.append(np.arange(0, count, step), count) for count, step in zip(counts, steps, strict=True)]
    result = {f"spill {run}": merged[f"spill {run}"] for run in runs} | {
        "runs": np.array(list(runs), str),
        "sizes": sizes,
    }
    if not (runs and by):
        return result | {"firsts": np.zeros((len(runs), 1), int), "lasts": counts[:, None]}

    ranks, marked = distinct_rows(
        [Coded.of(np.concatenate([merged[f"marks {at} {run}"] for run in runs])) for at in range(len(by))]
    )
    costs = [
        np.diff(own, append=own[-1]) * (2 * size + _WORKING_BYTES_OF_A_ROW)
        for own, size in zip(starts, row_bytes, strict=True)
    ]
    through = np.bincount(ranks, np.concatenate(costs)).cumsum()
    ranges = max(ceil(through[-1] / RANGE_BYTES), min(units, counts.sum() // _FEWEST_ROWS_OF_A_RANGE))
    edges = np.unique(through.searchsorted(through[-1] * np.arange(1, ranges) / ranges, "right"))
    edges = edges[(edges > 0) & (edges < len(through))]

    firsts, lasts = [], []
    for own, own_ranks in zip(starts, np.split(ranks, np.cumsum(list(map(len, starts)))[:-1]), strict=True):
        marks_before = own_ranks.searchsorted(edges)  # the last mark is on the last row, and starts nothing
        firsts.append(np.append(0, own[np.maximum(marks_before - 1, 0)]))
        lasts.append(np.append(own[np.minimum(marks_before, len(own) - 1)], own[-1]))
    result |= {f"edges {at}": key.take(edges).labels for at, key in enumerate(marked)}
    return result | {"firsts": np.array(firsts), "lasts": np.array(lasts)}


def ranges_of(result: PartialResult, unit: int, units: int) -> range:
    """One unit's share, which may be none."""
    span = even_slice(result["firsts"].shape[1], units, unit)
    return range(span.start, span.stop)


def read_range(result: PartialResult, number: int, by: Sequence[str]) -> dict[str, Rows]:
    """The rows of each stream that has any."""
    edges, parts = list(with_prefix(result, "edges ").values()), defaultdict(list)
    firsts, lasts = result["firsts"][:, number], result["lasts"][:, number]
    for at in np.flatnonzero(firsts < lasts):
        run = str(result["runs"][at])
        rows = _read_rows(result[f"spill {run}"], result["sizes"][at], firsts[at], lasts[at])
        start, stop = 0, len(rows)
        if number > 0:
            start = _rows_before(rows, by, [labels[number - 1] for labels in edges])
        if number < result["firsts"].shape[1] - 1:
            stop = _rows_before(rows, by, [labels[number] for labels in edges])
        if start < stop:
            parts[run.partition(" ")[0]].append(rows.take(slice(start, stop)))
    return {stream: concatenate_rows(own) for stream, own in parts.items()}


def _row_type(columns: Sequence[Array]) -> np.dtype[np.void]:
    return np.dtype([(str(at), column.dtype, column.shape[1:]) for at, column in enumerate(columns)])


def _read_rows(handle: Array, sizes: Array, first: int, last: int) -> Rows:
    header_bytes, row_bytes = sizes[:2]
    key_names, array_names, *rest = unpack(read_spill(handle, 0, header_bytes))
    labels, empty_columns = rest[: len(key_names)], rest[len(key_names) :]
    content = read_spill(handle, header_bytes + first * row_bytes, header_bytes + last * row_bytes)
    table = np.frombuffer(content, _row_type(empty_columns))
    columns = [table[str(at)].copy() for at in range(len(empty_columns))]
    keys = [Coded(column, own) if len(own) else Coded.of(column) for own, column in zip(labels, columns, strict=False)]
    return Rows(
        dict(zip(key_names.tolist(), keys, strict=True)),
        dict(zip(array_names.tolist(), columns[len(keys) :], strict=True)),
    )


def _rows_before(rows: Rows, by: Sequence[str], edge: Sequence[object]) -> int:
    """How many of some sorted rows come before these labels."""
    start, stop = 0, len(rows)
    for name, label in zip(by, edge, strict=True):
        codes, values = rows.keys[name]
        equal_codes = [values.searchsorted(label, side) for side in ("left", "right")]  # type: ignore[call-overload]
        start, stop = start + codes[start:stop].searchsorted(equal_codes)
        if start == stop:
            break
    return int(start)
