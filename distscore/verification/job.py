"""The `score` job."""

import xarray as xr

from distscore.core.errors import InputError
from distscore.core.paths import file_system
from distscore.engine.plan import Plan
from distscore.io.catalog import Catalog
from distscore.io.formats import is_zarr
from distscore.io.mosaic import locations
from distscore.io.tables.table import is_table
from distscore.verification.spec import ScoreSpec


class ScoreJob(ScoreSpec):
    def plan(self, catalog: Catalog) -> Plan[xr.Dataset]:
        paths = [one.path for one in (*self.forecasts, self.observed) if one is not None]
        are_tables = [_holds_tables(path) for path in paths]
        if len(set(are_tables)) > 1:
            table, store = (paths[are_tables.index(kind)] for kind in (True, False))
            raise InputError(f"{table} is a table and {store} is not. Store both in one of the two ways.")
        if are_tables[0]:
            from distscore.verification.tabular.plan import planned
        else:
            from distscore.verification.gridded.plan import planned
        return planned(self, catalog)


def _holds_tables(path: str) -> bool:
    """A table, a pattern of tables, a hub, or a folder of Parquet files."""
    system, inside = file_system(path)
    if is_table(locations(path)[0]) or system.isdir(f"{inside}/model-output"):
        return True
    if not system.exists(inside) and locations(path) == [path]:
        raise InputError(f"{path} does not exist.")
    return not is_zarr(path) and system.isdir(inside) and locations(path) == [path]
