"""Scores ensembles. A *record* is one ensemble's keys, its scores, and what is counted of it."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from distscore.core.arrays import Array
from distscore.core.coded import Coded, distinct_rows, positions_in, ranked
from distscore.core.rows import Rows
from distscore.engine.plan import StageResults
from distscore.forecasts.ensembles import Ensembles
from distscore.forecasts.form import require_weights
from distscore.verification.scorer import CaseScores, ModelBatch
from distscore.verification.sources.tables.ensembles import EnsembleRows, agreed, spread_out, starts_of_equal
from distscore.verification.sources.tables.rows import MODEL
from distscore.verification.sources.tables.setup import TableSetup


class Outcomes(NamedTuple):
    """For each ensemble of numbers, or each feature of a case of vectors."""

    observed: Array
    weights: Array | None


def outcomes_of_numbers(ensembles: EnsembleRows, setup: TableSetup, known: StageResults) -> Outcomes:
    ensembles.require_distinct_rows()
    return _outcomes(ensembles, ensembles.keys.keys, None, setup, known)


def score_numbers(ensembles: EnsembleRows, outcomes: Outcomes, setup: TableSetup, known: StageResults) -> Rows:
    """Each ensemble is scored as a case of its own, so the models need not be together."""
    climate = _climate(ensembles.keys.keys, np.arange(len(ensembles)), ensembles.keys.keys[MODEL], setup, known)
    batches = []
    for chosen in _alike(ensembles.lengths, _widths(ensembles)):
        rows = _rows_of(ensembles, chosen)
        values = ensembles.rows.arrays["values"][rows, : _widths(ensembles)[chosen[0]]]
        weights = _member_weights(ensembles.rows.arrays, rows, values)
        forecasts = Ensembles(
            values.reshape(len(chosen), -1, 1),
            outcomes.observed[chosen, None],
            None if weights is None else weights.repeat(values.shape[1]).reshape(len(chosen), -1),
        )
        batches.append(ModelBatch(0, chosen, forecasts, None if climate is None else climate[:, chosen, None]))
    scores = setup.scorer.score_block([partial(iter, batches)], 1, np.ones(len(ensembles)))
    arrays = _arrays(scores, 0, slice(None)) | {"rows": ensembles.lengths}
    if setup.observations is None:  # so that the models' rows can be checked against each other
        arrays["observed"] = outcomes.observed
    if outcomes.weights is not None:
        arrays["weight"] = outcomes.weights
    return Rows(ensembles.keys.keys, arrays)


def score_vectors(ensembles: EnsembleRows, setup: TableSetup, known: StageResults) -> Rows:
    """These must be all the models of each case, since they are compared on the features that they share."""
    ensembles.require_distinct_rows()
    cases, case_keys = _ranks(ensembles.keys, setup.case_keys(known))
    models = ensembles.keys.keys[MODEL].compacted()
    row_cases = cases[ensembles.of_rows]
    # A point is one feature of one case, and a slot is one member of one ensemble.
    points, (of_points, *features) = distinct_rows([_coded(row_cases), *ensembles.rows.keys.values()])
    point_keys = {name: key.take(of_points.labels) for name, key in case_keys.items()}
    point_keys |= dict(zip(ensembles.rows.keys, features, strict=True))
    setup.require_no_stray(Rows(point_keys, {}))
    slots, (of_slots, _) = distinct_rows([_coded(ensembles.of_rows), Coded.of(ensembles.rows.arrays["member"])])
    feature_counts, sizes = np.bincount(of_points.labels), np.bincount(of_slots.labels)
    observed, weights = _outcomes(ensembles, point_keys, points, setup, known)
    layout = _VectorLayout(
        ensembles,
        observed[points],
        _climate(point_keys, points, models.take(ensembles.of_rows), setup, known),
        columns=points - (feature_counts.cumsum() - feature_counts)[row_cases],
        members=slots - (sizes.cumsum() - sizes)[ensembles.of_rows],
    )
    batches = [
        layout.batch(chosen, int(models.codes[chosen[0]]), cases, sizes[chosen[0]], feature_counts[cases[chosen[0]]])
        for chosen in _alike(models.codes, sizes, _widths(ensembles), feature_counts[cases])
    ]
    scores = setup.scorer.score_block([partial(iter, batches)], len(models.values), feature_counts)
    arrays = _arrays(scores, models.codes, cases) | {"rows": ensembles.lengths}
    arrays |= {"comparable": scores.comparable[models.codes, :, cases], "dropped": scores.dropped[models.codes, cases]}
    if weights is not None:
        arrays["weight"] = agreed(weights, of_points.labels, case_keys, "weights")[cases]
    return Rows({**ensembles.keys.keys, **_latest_times(ensembles, setup)}, arrays)


class _VectorLayout(NamedTuple):
    """Arrays with a value for each row."""

    ensembles: EnsembleRows
    observed: Array
    climate: Array | None
    columns: Array  # each row's feature, among those of its case
    members: Array  # and its member, among those of its ensemble

    def batch(self, chosen: Array, model: int, cases: Array, size: int, features: int) -> ModelBatch:
        ensembles = self.ensembles
        rows, width = _rows_of(ensembles, chosen), _widths(ensembles)[chosen[0]]
        own = np.arange(len(chosen)).repeat(ensembles.lengths[chosen])
        members, columns = self.members[rows], self.columns[rows]
        forecast = np.full((len(chosen), size, width, features), np.nan)
        forecast[own, members, :, columns] = ensembles.rows.arrays["values"][rows, :width]
        observed = np.full((len(chosen), features), np.nan)
        observed[own, columns] = self.observed[rows]
        weights = climate = None
        if "member_weight" in ensembles.rows.arrays:
            by_member = np.zeros((len(chosen), size))
            by_member[own, members] = ensembles.rows.arrays["member_weight"][rows]
            arrays, values = {"member_weight": by_member.ravel()}, forecast.reshape(by_member.size, -1)
            weights = np.repeat(_member_weights(arrays, slice(None), values), width).reshape(len(chosen), -1)  # type: ignore[arg-type]
        if self.climate is not None:
            climate = np.full((2, len(chosen), features), np.nan)
            climate[:, own, columns] = self.climate[:, rows]
        forecasts = Ensembles(forecast.reshape(len(chosen), -1, features), observed, weights)
        return ModelBatch(model, cases[chosen], forecasts, climate)


def _outcomes(
    ensembles: EnsembleRows, keys: Mapping[str, Coded], points: Array | None, setup: TableSetup, known: StageResults
) -> Outcomes:
    """At the points that have these keys. `points` says which each row is at, unless they are the ensembles."""
    arrays, weights = ensembles.rows.arrays, None
    if setup.observations is not None:
        observed, weights = setup.observations.find(setup.labels(keys, known), known)
    else:
        observed = agreed(arrays["observed"], ensembles.of_rows if points is None else points, keys, "observations")
    if "weight" in arrays:
        weights = agreed(arrays["weight"], ensembles.of_rows if points is None else points, keys, "weights")
    return Outcomes(observed, weights)


def _climate(
    keys: Mapping[str, Coded], points: Array, models: Coded, setup: TableSetup, known: StageResults
) -> Array | None:
    """The means of the forecast and of the observation, for some models at some of the points that have these keys."""
    if setup.climate is None:
        return None
    found = setup.climate.find(setup.labels(keys, known), known)
    order = found.models.argsort()
    places = positions_in(found.models[order], models.values)[models.codes]
    cells = np.where(places < 0, -1, np.broadcast_to(found.cells, points.max() + 1)[points])
    return np.asarray(found.means[order[places], :, cells].T)


def _arrays(scores: CaseScores, models: int | Array, cases: slice | Array) -> dict[str, Array]:
    return {
        "scores": scores.values.transpose(0, 2, 1)[models, cases],
        "members": scores.members[models, cases].astype(np.int32),
        "features": scores.features[models, cases].astype(np.int32),
        "is_unobserved": scores.is_unobserved[models, cases],
    }


def _latest_times(ensembles: EnsembleRows, setup: TableSetup) -> dict[str, Coded]:
    """A vector is verified when its last feature is."""
    timing = {setup.schema.roles.get(role) for role in ("init", "lead", "time")}
    features = {name: key for name, key in ensembles.rows.keys.items() if name in timing}
    return {
        name: Coded(np.maximum.reduceat(codes, ensembles.starts), values) for name, (codes, values) in features.items()
    }


def _member_weights(arrays: Mapping[str, Array], rows: Array | slice, values: Array) -> Array | None:
    """One that is missing is zero, if the member is missing too."""
    if "member_weight" not in arrays:
        return None
    weights = arrays["member_weight"][rows]
    weights = np.where(np.isnan(weights) & np.isnan(values).all(axis=1), 0, weights)
    require_weights(weights, "member weights")
    return weights


def _widths(ensembles: EnsembleRows) -> Array:
    """How many values each row of an ensemble has. The rest of the array is padding."""
    arrays = ensembles.rows.arrays
    return (
        arrays["width"][ensembles.starts]
        if "width" in arrays
        else np.broadcast_to(arrays["values"].shape[1], len(ensembles))
    )


def _alike(*shapes: Array) -> Iterator[Array]:
    """Ensembles of one shape go together, so that none is padded."""
    if all(shape.min() == shape.max() for shape in shapes):
        return iter([np.arange(len(shapes[0]))])
    kinds, _ = distinct_rows([Coded.of(shape) for shape in shapes])
    order = kinds.argsort(kind="stable")
    return iter(np.split(order, starts_of_equal(kinds[order])[1:]))


def _rows_of(ensembles: EnsembleRows, chosen: Array) -> Array | slice:
    return (
        slice(None)
        if len(chosen) == len(ensembles)
        else spread_out(ensembles.starts[chosen], ensembles.lengths[chosen])
    )


def _ranks(rows: Rows, names: list[str]) -> tuple[Array, dict[str, Coded]]:
    """Each row's rank among the distinct values of some keys, and those values."""
    ranks, examples = ranked(rows.numbers(names))
    return ranks, {name: rows.keys[name].take(examples) for name in names}


def _coded(numbers: Array) -> Coded:
    return Coded(numbers, np.arange(numbers.max() + 1))
