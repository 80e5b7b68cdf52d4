"""The means of a baseline period, for a table: one for each model, place, lead and part of the year."""

import numpy as np
import pyarrow as pa

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.labels.times import times_of
from distscore.verification.periods import cycle_places
from distscore.verification.spec import Anomalies
from distscore.verification.tabular.chunks import Chunk, Order
from distscore.verification.tabular.clock import Clock
from distscore.verification.tabular.loading import as_labels


class Climate:
    """It gives the forecasts two more columns: `cell`, and whether the row is `in_baseline`."""

    def __init__(self, order: Order, clock: Clock, anomalies: Anomalies) -> None:
        self._sums = np.zeros((3, _number_cells(order, clock, anomalies)))
        for chunk in order.chunks():
            self._add(chunk)
        if not self._sums[2].any():
            raise InputError("The baseline period holds no case that both a forecast and the observation have.")

    def removed(self, chunk: Chunk) -> tuple[Array, Array]:
        """The anomalies of the values and of the observations."""
        sums = self._sums[:, np.asarray(chunk.rows["cell"])]
        forecast, observed = sums[:2] / np.where(sums[2] > 0, sums[2], np.nan)
        return chunk.values - forecast[:, None], chunk.observed - observed

    def _add(self, chunk: Chunk) -> None:
        """Every case counts alike, however many members it has."""
        present = ~np.isnan(chunk.values) & (np.asarray(chunk.rows["in_baseline"]) & ~np.isnan(chunk.observed))[:, None]
        given = chunk.member_weights
        weights = np.where(present, 1.0 if given is None else given[:, None], 0)
        totals = np.add.reduceat(weights.sum(axis=1), chunk.ensembles).repeat(chunk.lengths)
        weights /= np.where(totals > 0, totals, 1)[:, None]
        for sums, values in zip(self._sums, (chunk.values, chunk.observed[:, None], 1), strict=True):
            np.add.at(sums, np.asarray(chunk.rows["cell"]), np.where(present, weights * values, 0).sum(axis=1))


def _number_cells(order: Order, clock: Clock, anomalies: Anomalies) -> int:
    forecasts, timing = order.forecasts, list(clock.roles.values())
    if clock.series is None:
        raise InputError("Anomalies need a column of times. Name it with --time, or with --init and --lead.")
    moments = forecasts.distinct(timing)
    labels = {name: as_labels(moments[name]) for name in timing}
    inside = np.all([one.passes(clock.valid(labels)) for one in anomalies.filters], axis=0)
    moments = moments.rename_columns(forecasts.sql(timing)).append_column("in_baseline", pa.array(inside))
    cycle = cycle_places(times_of(labels[clock.series]), anomalies.cycle)
    forecasts.db.register("moments", moments.append_column("cycle", pa.array(cycle)))
    lead = forecasts.sql([clock.roles["lead"]]) if "lead" in clock.roles else []
    if not lead and len(timing) == 2:
        lead = [" - forecasts.".join(forecasts.sql(timing))]
    others = forecasts.sql(key.name for key in forecasts.keys if key.name not in timing)
    cell = ", ".join(["cycle", *(f"forecasts.{name}" for name in ("model", *lead, *others))])
    same = " AND ".join(f"forecasts.{name} IS NOT DISTINCT FROM moments.{name}" for name in forecasts.sql(timing))
    forecasts.db.execute(
        f"""CREATE OR REPLACE TABLE forecasts AS
            SELECT forecasts.*, in_baseline, dense_rank() OVER (ORDER BY {cell}) - 1 AS cell
            FROM forecasts JOIN moments ON {same}"""
    )
    return int(forecasts.db.sql("SELECT max(cell) + 1 FROM forecasts").fetchall()[0][0])
