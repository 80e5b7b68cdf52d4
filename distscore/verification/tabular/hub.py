"""Hubverse directories: a folder of files for each model, and the observations beside them."""

import glob
import json
from typing import Any, NamedTuple

from distscore.core.errors import InputError
from distscore.core.paths import file_system
from distscore.io.tables.table import is_table

_TARGETS = ("time-series", "oracle-output")


class Hub(NamedTuple):
    location: str

    @property
    def exists(self) -> bool:
        system, path = file_system(self.location)
        return bool(system.isdir(f"{path}/model-output"))

    @property
    def files(self) -> list[str]:
        """Each is in a folder that is named after its model."""
        if not (
            files := [
                name for name in self._matching("model-output/*/*") if is_table(name) and not name.endswith(".txt")
            ]
        ):
            raise InputError(f"{self.location}/model-output has no folder of CSV or Parquet files.")
        return files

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


def model_of(file: str) -> str:
    return file.split("/")[-2]
