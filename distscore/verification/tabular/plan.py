"""Plans and runs a `score` job on tables. It is one unit, since a case's rows may lie anywhere in the files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from distscore.core.arrays import as_text
from distscore.core.errors import InputError, listed, unknown
from distscore.engine.plan import Inputs, PartialResult, Plan, Stage, StageResults
from distscore.io.catalog import Catalog
from distscore.io.tables.sql import database
from distscore.labels.matching import plain
from distscore.labels.spellings import folded
from distscore.labels.usual_names import usual
from distscore.verification import totals
from distscore.verification.result import Counted, of_variables, summarised
from distscore.verification.scoring import Scoring
from distscore.verification.spec import ScoreSpec
from distscore.verification.tabular.chunks import Order
from distscore.verification.tabular.climate import Climate
from distscore.verification.tabular.hub import Hub
from distscore.verification.tabular.inputs import Tables
from distscore.verification.tabular.loading import Forecasts
from distscore.verification.tabular.placing import Placing
from distscore.verification.tally import Tally

_NAME = "scores"
_MEMORY = 900 * 2**20  # the database's share, and a few chunks
_SECONDS_PER_BYTE = 3e-8


def planned(job: ScoreSpec, catalog: Catalog) -> Plan[xr.Dataset]:
    if job.feature_weights:
        raise InputError("feature_weights are for stores. For a table, scale the values, or use ds.energy_score.")
    tables = Tables.of(job, catalog)
    features = _features(job, tables) if job.scorings[-1].are_vectors else []
    size = sum(stamp.size for stamps in catalog.files() for stamp in stamps.values())
    return Plan({}, [TableScores(job, tables, tuple(features), size)], _finish)


def _finish(known: StageResults) -> xr.Dataset:
    state = dict(known[_NAME])
    about = json.loads(str(state.pop("about")))
    variables = {
        name: (dims, values.astype(object) if values.dtype.kind == "U" else values, attrs)
        for (name, dims, attrs), values in zip(
            about["variables"], (state[str(at)] for at in range(len(state))), strict=True
        )
    }
    return of_variables({"": xr.Dataset(variables, attrs=about["attrs"]).set_coords(about["coords"])})


def _as_state(result: xr.Dataset) -> PartialResult:
    variables = [(name, one.dims, one.attrs) for name, one in result.variables.items()]
    about = json.dumps({"variables": variables, "coords": list(result.coords), "attrs": result.attrs})
    arrays = (as_text(one.values) if one.dtype.kind in "OT" else one.values for one in result.variables.values())
    return {"about": np.array(about), **{str(at): values for at, values in enumerate(arrays)}}


def _features(job: ScoreSpec, tables: Tables) -> list[str]:
    """The columns that form a vector. A hub says which its samples span."""
    names = {folded(key.name): key.name for key in tables.keys}
    given = job.vector_dims or []
    if not given and tables.firsts[0].columns.are_draws:
        given = list(names)
    if not given and tables.files[0].is_hub and (fixed := Hub(job.forecasts[0].path).joint_columns()):
        given = [name for name in names if name not in map(folded, fixed) and not usual("target", [name])]
    if not given:
        raise InputError(f"Say with --vector-dim which columns form a vector: {listed(names.values())}.")
    if any(source.columns.is_long and not source.columns.members for source in tables.firsts):
        raise InputError("A score of vectors needs to know which rows are one member. Name that with --member-column.")
    for name in given:
        if folded(name) not in names:
            raise unknown("column for vector_dims:", name, names.values())
    return list(dict.fromkeys(names[folded(name)] for name in given))


@dataclass(frozen=True, eq=False)
class TableScores(Stage):
    job: ScoreSpec
    tables: Tables
    features: tuple[str, ...]
    size: int

    @property
    def name(self) -> str:
        return _NAME

    @property
    def units(self) -> int:
        return 1

    @property
    def seconds(self) -> float:
        return self.size * _SECONDS_PER_BYTE

    @property
    def memory(self) -> int:
        return min(_MEMORY, 2**25 + 200 * self.size)

    def run(self, unit: int, inputs: Inputs, known: StageResults) -> PartialResult:
        job, climate = self.job, None
        with database() as db:
            forecasts, models = self.tables.loaded(db)
            orders = [self._order(forecasts, models, scoring.are_vectors) for scoring in job.scorings]
            if job.anomalies:
                climate = Climate(self._order(forecasts, models, False), self.tables.clock, job.anomalies)
            kinds = [
                self._counted(order, scoring, climate) for order, scoring in zip(orders, job.scorings, strict=True)
            ]
        return _as_state(summarised(kinds, job.inference, [*forecasts.notes, *job.notes]))

    def _order(self, forecasts: Forecasts, models: Sequence[str], are_vectors: bool) -> Order:
        features = self._vector_columns(forecasts) if are_vectors else []
        cases = [key.name for key in forecasts.keys if key.name not in features]
        return Order(forecasts, models, cases, features, self.job.transform)

    def _vector_columns(self, forecasts: Forecasts) -> list[str]:
        """With those that follow from them: a valid time from its lead, or a place's name from its code."""
        roles, features = self.tables.clock.roles, list(self.features)
        ahead = [roles[role] for role in ("lead", "time") if role in roles and "init" in roles]
        places = [name for name in features if name not in roles.values()]
        if set(ahead) & set(features):
            features += ahead
        apart = {*features, *roles.values(), *map(forecasts.name_of, self.job.by)}
        for name in (key.name for key in forecasts.keys if places and key.name not in apart):
            if forecasts.count([*places, name]) == forecasts.count(places) and forecasts.count([name]) > 1:
                features += [name] * (not usual("target", [name]))
        return list(dict.fromkeys(features))

    def _counted(self, order: Order, scoring: Scoring, climate: Climate | None) -> Counted:
        job, (tally, placing) = self.job, self._tally(order, scoring)
        state: PartialResult = {}
        labels, count, most_members = [], 0, 0.0
        for chunk in order.chunks():
            batches = chunk.batches(*(climate.removed(chunk) if climate else (chunk.values, chunk.observed)))
            scored = scoring.scored([partial(iter, batches)], len(order.models), chunk.features)
            weights = chunk.weights if tally.attrs["weighting"] != "none" else None
            state = totals.merged(
                state, tally.state(scored, placing.placed(chunk, weights, count if job.per_case else None))
            )
            count, most_members = count + len(chunk.features), max(most_members, chunk.lengths.max())
            labels += [chunk.labels()] if job.per_case else []
        self._require_ensembles(order, most_members)
        dim = "vector" if order.features else "case"
        coords = {
            f"{dim}_{name}": (dim, plain(np.concatenate([one[name] for one in labels])))
            for name in order.cases
            if labels
        }
        return Counted(tally, state, (dim,), coords)

    def _tally(self, order: Order, scoring: Scoring) -> tuple[Tally, Placing]:
        job, forecasts, models = self.job, order.forecasts, tuple(order.models)
        regions, by = job.grouping(has_regions=forecasts.name_of("region") is not None)
        target = forecasts.name_of(job.target) if job.target else usual("target", order.cases)
        if job.target and target is None:
            raise unknown("column for target:", job.target, order.cases)
        is_apart = target in map(forecasts.name_of, by) or len(models) == 1 or target not in order.cases
        within = None if is_apart else target
        placing = Placing(forecasts, self.tables.clock, order.cases, [*by, *filter(None, [within])], regions)
        tally = Tally(
            scoring,
            models,
            placing.labels,
            times=len(placing.times),
            ranks=_largest_ensembles(order) if "rank-histogram" in scoring.diagnostics else (),
            baseline=job.baseline_among(models),
            has_regions=bool(regions),
            within=within,
            case_shape=(forecasts.count(order.cases),) if job.per_case else None,
            attrs=job.mean_attrs(job.weights or "none", order.features),
        )
        return tally, placing

    def _require_ensembles(self, order: Order, most_rows: float) -> None:
        """A column that numbers the rows makes each a case of one member, whose score is plausible and wrong."""
        if most_rows == 1 and all(source.columns.is_long for source in self.tables.firsts):
            others = [name for name in order.cases if name not in self.tables.clock.roles.values()]
            suspect = min(others, key=lambda name: order.forecasts.count([*{*order.cases} - {name}]), default="a time")
            raise InputError(
                f"Every case has a single row, perhaps because {suspect!r} tells its members apart. Name such a column "
                "with --member-column or --ignore. If the forecasts do have one member, name its column with --members."
            )


def _largest_ensembles(order: Order) -> tuple[int, ...]:
    forecasts = order.forecasts
    counted = " + ".join(f"count({name})" for name in forecasts.values)
    groups = ", ".join(["model", *forecasts.sql(order.cases)])
    cases = f"SELECT model, {counted} AS size FROM forecasts GROUP BY {groups}"
    sizes = dict(forecasts.db.sql(f"SELECT model, max(size) FROM ({cases}) GROUP BY model").fetchall())
    return tuple(int(sizes[name]) for name in order.models)
