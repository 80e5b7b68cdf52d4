"""Reads a job from a TOML file or a mapping, and writes one back."""

import json
import operator
import pkgutil
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias

import tomli_w
from pydantic import TypeAdapter

from distscore.core.errors import InputError, listed, require_choice
from distscore.spec import Job
from distscore.toml_files import FileOrKeys, keys_of, plain

JobLike: TypeAlias = FileOrKeys | Job

# Imported on demand, so that a job pays only for its own kind.
KINDS = {
    "mmd": "distscore.twosample.job:MmdJob",
    "sample-score": "distscore.elicitation.job:SampleScoreJob",
    "score": "distscore.verification.job:ScoreJob",
    "debias": "distscore.risk.debias_job:DebiasJob",
}
EXPERIMENTS = {  # the kind "sweep", by its key `experiment`
    "risk": "distscore.risk.sweep_job:RiskSweepJob",
    "convergence": "distscore.elicitation.experiments.jobs:ConvergenceJob",
    "incentives": "distscore.elicitation.experiments.jobs:IncentivesJob",
}


def load(job: JobLike, settings: Sequence[str] = ()) -> Job:
    """The validated job. Each of `settings` is KEY=VALUE, and replaces a key; a dot reaches into a table."""
    if isinstance(job, Job):
        return job
    keys, base = keys_of(job, "job")
    for setting in settings:
        _apply_setting(setting, keys)
    kind: type[Job] = pkgutil.resolve_name(_class_path(keys))
    return kind.parse(keys, base)


def save(job: Job, path: Path, *, overwrite: bool) -> None:
    """Write a job file. Only another job file is ever replaced, which keeps inputs safe under any name or link."""
    text = tomli_w.dumps(job.resolved())
    try:
        if path.is_file() and not _is_a_job_file(path):
            raise InputError(
                f"{path} is not a job file and may be an input, so it is never replaced. Choose another name."
            )
        if not overwrite and path.exists() and path.read_bytes() != text.encode():
            raise InputError(f"{path} exists. Choose another name for the job file, or replace it with --overwrite.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _is_a_job_file(path: Path) -> bool:
    with suppress(InputError):
        _class_path(keys_of(path, "job")[0])
        return True
    return False


def json_schema() -> str:
    """The keys of every kind of job, and their types. Checks between keys are beyond it."""
    kinds = [pkgutil.resolve_name(class_path) for class_path in (KINDS | EXPERIMENTS).values()]
    schema = TypeAdapter(reduce(operator.or_, kinds)).json_schema()
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A distscore job"}
    return json.dumps(header | schema, indent=1)


def _class_path(keys: dict[str, Any]) -> str:
    """MODULE:CLASS of the job's kind. A sweep that names no experiment is given the default."""
    kinds = [*KINDS, "sweep"]
    if "kind" not in keys:
        raise InputError(f"The key kind is missing. Choose from: {listed(kinds)}.")
    require_choice("kind", keys["kind"], kinds)
    if keys["kind"] in KINDS:
        return KINDS[keys["kind"]]
    require_choice("experiment", keys.setdefault("experiment", "risk"), EXPERIMENTS)
    return EXPERIMENTS[keys["experiment"]]


def _apply_setting(setting: str, keys: dict[str, Any]) -> None:
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError(f"A setting is KEY=VALUE, such as kernel.bandwidth=2, and {key!r} has no value.")
    *tables, name = key.strip().split(".")
    for table in tables:
        keys = keys.setdefault(table, {})
        if not isinstance(keys, dict):
            raise InputError(f"Cannot set {key}: {table} is not a table.")
    try:
        keys[name] = plain(tomllib.loads(f"value = {text}"), "job")["value"]
    except (ValueError, RecursionError):
        keys[name] = text.strip()  # a shell has removed the quotes
