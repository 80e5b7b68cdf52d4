"""Streams the forecasts sorted by case, and lays each chunk of whole cases out as arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.verification.ensembles import Ensembles, require_weights, transformed
from distscore.verification.scoring import Batch
from distscore.verification.tabular.loading import Forecasts, as_labels, spelled

CHUNK_VALUES = 2**20


@dataclass(frozen=True)
class Order:
    """Rows are sorted by case, model, member and feature."""

    forecasts: Forecasts
    models: Sequence[str]
    cases: Sequence[str]  # the keys that identify one
    features: Sequence[str]
    transform: str | None

    def chunks(self) -> Iterator["Chunk"]:
        forecasts = self.forecasts
        cases, features = forecasts.sql(self.cases), forecasts.sql(self.features)
        order = ", ".join([*cases, *["model"] * (len(self.models) > 1), *forecasts.members, *features])
        constant = [*forecasts.unused, *["model"] * (len(self.models) == 1), *["width"] * (len(forecasts.widths) == 1)]
        columns = f"* EXCLUDE ({', '.join(sorted(constant))})" if constant else "*"  # which would only slow the sort
        rows = max(1, CHUNK_VALUES // (forecasts.width + len(self.models)))
        reader = forecasts.db.sql(f"SELECT {columns} FROM forecasts ORDER BY {order}").to_arrow_reader(rows)
        waiting: list[Any] = []
        for batch in reader:
            if last := int(np.flatnonzero(changes(batch, cases))[-1]):
                yield Chunk(self, pa.concat_batches([*waiting, batch[:last]]))
                waiting = []
            waiting.append(batch[last:])
        yield Chunk(self, pa.concat_batches(waiting))


def changes(rows: Any, columns: Sequence[str]) -> Array:
    """Whether each row differs from the one before. The first does."""
    differs = np.zeros(len(rows), bool)
    differs[0] = True
    for name in columns:
        earlier, later = rows[name][:-1], rows[name][1:]
        differs[1:] |= np.asarray(pc.coalesce(pc.not_equal(earlier, later), pc.xor(earlier.is_null(), later.is_null())))
    return differs


class Chunk:
    """A *point* is one feature of one case. `ensembles` are the first rows of each model's part of a case."""

    def __init__(self, order: Order, rows: Any) -> None:
        self.order, self.rows, forecasts = order, rows, order.forecasts
        starts_case = changes(rows, forecasts.sql(order.cases))
        starts_ensemble = starts_case | changes(rows, ["model"] * (len(order.models) > 1))
        starts_member = starts_ensemble | changes(rows, forecasts.members)
        if not (is_new := starts_member | changes(rows, forecasts.sql(order.features))).all():
            raise InputError(
                f"There are duplicate rows for {self._spelled(int(is_new.argmin()))}. Remove them, or add the column "
                "that tells them apart; if that numbers the members, name it with --member-column."
            )
        self.first_rows, self.ensembles = np.flatnonzero(starts_case), np.flatnonzero(starts_ensemble)
        self._starts_member = starts_member
        self.lengths = np.diff(self.ensembles, append=len(rows))
        self._case = np.repeat(np.arange(len(self.first_rows)), np.diff(self.first_rows, append=len(rows)))
        self._point, self.features = self._points()

    def labels(self, rows: Array | None = None) -> dict[str, Array]:
        """Each key's value in some rows; by default, in the first of each case."""
        taken = self.rows.select(self.order.forecasts.sql(names := [key.name for key in self.order.forecasts.keys]))
        taken = taken.take(self.first_rows if rows is None else rows)
        return dict(zip(names, map(as_labels, taken.columns), strict=True))

    @property
    def last_rows(self) -> Array:
        return np.append(self.first_rows[1:] - 1, len(self.rows) - 1)

    @property
    def weights(self) -> Array:
        return self._agreed("weight", self._case, "weights")

    @cached_property
    def member_weights(self) -> Array | None:
        """For each row."""
        return None if "member_weight" in self.order.forecasts.unused else self._reals("member_weight")

    @cached_property
    def values(self) -> Array:
        """As (row, column)."""
        return transformed(
            np.stack([self._reals(name) for name in self.order.forecasts.values], axis=1), self.order.transform
        )

    @cached_property
    def observed(self) -> Array:
        """For each row."""
        return transformed(self._agreed("observed", self._point, "observations"), self.order.transform)[self._point]

    def _model_numbers(self, rows: Array) -> Array:
        if len(self.order.models) == 1:
            return np.zeros(len(rows), int)
        return np.asarray(pc.index_in(self.rows["model"].take(rows), pa.array(self.order.models)))

    def batches(self, values: Array, observed: Array) -> list[Batch]:
        """Ensembles of one model and one shape go together, so that none is padded."""
        starts, cases = self.ensembles, self._case[self.ensembles]
        sizes = np.add.reduceat(self._starts_member, starts, dtype=np.int64)
        is_one_width = len(self.order.forecasts.widths) == 1
        widths = (
            np.full(len(starts), self.order.forecasts.width) if is_one_width else np.asarray(self.rows["width"])[starts]
        )
        shapes = np.stack([self._model_numbers(starts), sizes, widths, self.features[cases]])
        order = np.lexsort(shapes)
        alike = np.split(order, np.flatnonzero(np.diff(shapes[:, order]).any(axis=0)) + 1)
        return [
            Batch(int(shapes[0, one[0]]), cases[one], self._laid_out(one, shapes[1:, one[0]], values, observed))
            for one in alike
        ]

    def _laid_out(self, chosen: Array, shape: Array, values: Array, observed: Array) -> Ensembles:
        (size, width, features), lengths = shape, self.lengths[chosen]
        firsts = np.cumsum(lengths) - lengths
        rows = np.arange(lengths.sum()) + np.repeat(self.ensembles[chosen] - firsts, lengths)
        slots = np.cumsum(self._starts_member[rows]) - 1  # each is one member's row, or rows
        if features == 1:
            forecast, outcomes = values[rows, :width], observed[rows[firsts], None]
        else:
            columns = self._point[rows] - (np.cumsum(self.features) - self.features)[self._case[rows]]
            forecast, outcomes = (
                np.full((len(chosen) * size, width, features), np.nan),
                np.full((len(chosen), features), np.nan),
            )
            forecast[slots, :, columns], outcomes[slots // size, columns] = values[rows, :width], observed[rows]
        weights: Array | None = None
        if self.member_weights is not None:
            weights = np.zeros(len(chosen) * size)
            weights[slots] = self.member_weights[rows]
            weights[np.isnan(weights) & np.isnan(forecast).reshape(len(weights), -1).all(axis=1)] = 0
            require_weights(weights, "member weights")
            weights = weights.repeat(width).reshape(len(chosen), -1)
        return Ensembles(forecast.reshape(len(chosen), -1, features), outcomes, weights)

    def _points(self) -> tuple[Array, Array]:
        """Each row's point, counted through the chunk; and how many each case has."""
        points = self._case
        for name in self.order.forecasts.sql(self.order.features):
            ranks = np.asarray(pc.rank(self.rows[name], tiebreaker="dense")).astype(np.int64)
            points = np.unique(points * (ranks.max() + 1) + ranks, return_inverse=True)[1]
        return points, np.diff(np.maximum.reduceat(points, self.first_rows), prepend=-1)

    def _reals(self, name: str) -> Array:
        return np.asarray(self.rows[name].to_numpy(zero_copy_only=False))

    def _agreed(self, name: str, places: Array, noun: str) -> Array:
        """The value at each place, which all its rows that have one must share."""
        values, agreed = self._reals(name), np.full(places.max() + 1, np.nan)
        given = ~np.isnan(values) if self.rows[name].null_count else slice(None)
        agreed[places[given]] = values[given]
        with np.errstate(invalid="ignore"):  # the rules refuse an infinite value
            differs = np.abs(values - agreed[places]) > 1e-6 * np.abs(values)
        if differs.any():
            row = int(differs.argmax())
            raise InputError(
                f"The rows for {self._spelled(row)} hold different {noun}: {values[row]:g} and "
                f"{agreed[places[row]]:g}. Add the column that tells these cases apart."
            )
        return agreed

    def _spelled(self, row: int) -> str:
        keys = [key.name for key in self.order.forecasts.keys]
        model = ["model"] * (len(self.order.models) > 1)
        return spelled(
            [*model, *keys], [self.rows[name][row].as_py() for name in (*model, *self.order.forecasts.sql(keys))]
        )
