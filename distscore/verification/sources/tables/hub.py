"""Hubverse directories: a folder of files for each model, and the observations beside them."""

import glob
import json
from typing import Any, NamedTuple

from distscore.core.errors import InputError
from distscore.core.paths import file_system
from distscore.io.catalog import Catalog
from distscore.io.tables.listing import has_table_suffix, table_file
from distscore.io.tables.parts import TableOptions
from distscore.io.tables.table import Table

_TARGETS = ("time-series", "oracle-output")


class Hub(NamedTuple):
    location: str

    @classmethod
    def at(cls, location: str) -> "Hub | None":
        system, path = file_system(location)
        return cls(location) if system.isdir(f"{path}/model-output") else None

    def forecasts(self, role: str, catalog: Catalog, options: TableOptions) -> Table:
        """All the submissions as one table, with a column `model` from the names of their folders."""
        system, path = file_system(self.location)
        found = sorted(system.glob(f"{glob.escape(path)}/model-output/*/*", detail=True).items())
        files = [
            table_file(self.location + name.removeprefix(path), about["size"], {"model": name.split("/")[-2]})
            for name, about in found
            if has_table_suffix(name) and not name.endswith(".txt")
        ]
        if not files:
            raise InputError(f"{self.location}/model-output has no folder of CSV or Parquet files.")
        catalog.watch_files(role, [file.location for file in files] + ([self.tasks] if self.tasks else []))
        return Table.of(self.location, files, options)

    @property
    def observations(self) -> str:
        for name in _TARGETS:
            if found := self._matching(f"target-data/{name}*"):
                return found[0]
        raise InputError(
            f"{self.location}/target-data has no time-series or oracle-output. Give the observations' table."
        )

    @property
    def tasks(self) -> str | None:
        return next(iter(self._matching("hub-config/tasks.json")), None)

    def joint_columns(self) -> list[str]:
        """The task ids that a sample holds fixed, if the hub states one such set. A sample spans the others."""
        if self.tasks is None:
            return []
        system, path = file_system(self.tasks)
        try:
            tasks: Any = [task for one in json.loads(system.cat_file(path))["rounds"] for task in one["model_tasks"]]
            samples = [task["output_type"]["sample"] for task in tasks if "sample" in task["output_type"]]
            sets = {tuple(sorted(one["output_type_id_params"].get("compound_taskid_set", ()))) for one in samples}
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read the tasks in {self.tasks}: {error!r}.") from error
        return list(sets.pop()) if len(sets) == 1 else []

    def _matching(self, pattern: str) -> list[str]:
        system, path = file_system(self.location)
        return [
            self.location + name.removeprefix(path) for name in sorted(system.glob(f"{glob.escape(path)}/{pattern}"))
        ]
