"""The options that all computing commands share, and what such a command does with its job."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from distscore.jobfile import JobLike

MissingChunksOption = Annotated[
    str | None, Option(metavar="error|fill", help="Whether a chunk that was never written is read as the fill value.")
]
_CLUSTER_OPTION = Option(metavar="PROFILE.toml", help="Run on the cluster that this describes.")


@dataclass(frozen=True)
class Running:
    """How and where to run, none of which changes the result."""

    output: Annotated[str | None, Option("--output", "-o", metavar="OUT", help="The result store to write.")] = None
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing result.")] = False
    scheduler: Annotated[
        str | None, Option(metavar="NAME", help="threads, processes, synchronous or an address. [default: threads]")
    ] = None
    cluster: Annotated[str | None, _CLUSTER_OPTION] = None
    workers: Annotated[int | None, Option(metavar="N", help="Threads or processes. [default: one a core]")] = None
    memory: Annotated[str | None, Option(metavar="SIZE", help="A memory limit, such as 2GB.")] = None

    def run(self, job: "JobLike") -> None:
        """Run the job, and print its headline results."""
        from distscore.engine.store.lease import CancelledError
        from distscore.job import run
        from distscore.report.select import headline
        from distscore.report.table import written

        try:
            result = run(job, **vars(self), progress=True)
        except CancelledError:
            raise KeyboardInterrupt from None  # whose exit status tells a service manager not to start it again
        print(written(result[headline(result)], "table"))


@dataclass(frozen=True)
class Saving:
    save_job: Annotated[Path | None, Option(metavar="FILE", help="Also write the job to this TOML file.")] = None


def with_options(**groups: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command an option for each field of some dataclasses. It receives each dataclass under its keyword."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @wraps(command)
        def gathering(**given: Any) -> Any:
            gathered = {}
            for name, group in groups.items():
                gathered[name] = group(**{key: given.pop(key) for key in fields[name]})
            return command(**given, **gathered)

        own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name not in groups]
        every = [*own, *(parameter for keys in fields.values() for parameter in keys.values())]
        signature = inspect.Signature([parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in every])
        gathering.__signature__ = signature  # type: ignore[attr-defined]
        gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        return gathering

    return decorate


def job_command(build: Callable[..., dict[str, Any]]) -> Callable[..., None]:
    """Make a command of a function that turns its options into a job's keys. Keys that are None are left out."""

    @wraps(build)
    def command(running: Running, saving: Saving, **given: Any) -> None:
        from distscore import jobfile

        job = jobfile.load(_without_none({**build(**given), "output": running.output}))
        if saving.save_job:
            jobfile.save(job, saving.save_job, overwrite=running.overwrite)
        running.run(job)

    return with_options(running=Running, saving=Saving)(command)


def split(given: list[str] | None) -> list[str] | None:
    """The names in an option that may be repeated, or hold several between commas."""
    if not given:
        return None
    return [name.strip() for text in given for name in text.split(",")]


def _without_none(keys: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in keys.items() if value is not None}
    return {key: _without_none(value) if isinstance(value, dict) else value for key, value in given.items()}
