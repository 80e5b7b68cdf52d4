"""The `score` job."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr
from pydantic import Field, create_model

from distscore.core.arrays import is_labelled
from distscore.core.errors import InputError
from distscore.engine.plan import Plan
from distscore.io.catalog import Catalog
from distscore.io.formats import open_store
from distscore.io.mosaic import locations
from distscore.io.tables.listing import is_table
from distscore.verification.plan import plan_scores
from distscore.verification.scores import score_classes
from distscore.verification.sources.source import Forecasts
from distscore.verification.spec import InputSpec, ScoreSpec


class _ScoreJob(ScoreSpec):
    def plan(self, catalog: Catalog) -> Plan[xr.Dataset]:
        return plan_scores(self, open_forecasts(self, catalog, {}))


def open_forecasts(job: ScoreSpec, catalog: Catalog, in_memory: Mapping[str, Any]) -> Sequence[Forecasts]:
    """One for each variable. `in_memory` has, by its role, the data of each input that is in no file."""
    specs: dict[str, InputSpec] = {**job.roles, "observed": job.observed} if job.observed else {**job.roles}
    are_tables = {
        spec.path: not is_labelled(in_memory[role]) if role in in_memory else is_table(spec.path)
        for role, spec in specs.items()
    }
    if all(are_tables.values()):
        from distscore.verification.sources.tables.forecasts import TableForecasts

        return [TableForecasts(job, catalog, in_memory)]
    if any(are_tables.values()):
        table = next(path for path, is_one in are_tables.items() if is_one)
        other = next(path for path, is_one in are_tables.items() if not is_one)
        if not in_memory:
            open_store(locations(other)[0])  # which says so if it is no store either
        raise InputError(f"{table} is a table and {other} is not. Give both in one of the two ways.")
    from distscore.verification.sources.arrays.forecasts import open_variables

    return open_variables(job, catalog, in_memory)


def _keys_of_scores() -> dict[str, Any]:
    """The schema marks them, which is how the command finds its options without importing the scores."""
    return {
        name: (
            key.annotation,
            Field(key.default, description=key.help, json_schema_extra={"option": key.option or name}),
        )
        for score in score_classes().values()
        for name, key in score.job_keys.items()
    }


ScoreJob = create_model("ScoreJob", __base__=_ScoreJob, __module__=__name__, **_keys_of_scores())
