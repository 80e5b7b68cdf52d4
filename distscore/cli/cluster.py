"""The commands for jobs that outlive the terminal, and for the clusters that they run on."""

import json
import os
import shlex
import sys
import time
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Exit, Option, Typer

from distscore.cli.jobs import JobFile, Settings
from distscore.cli.running import Running, with_options
from distscore.core.errors import InputError, printable

if TYPE_CHECKING:
    from distscore.engine.store.status import Status
    from distscore.profiles.standing import StandingProfile

commands = Typer()
_serving = Typer(no_args_is_help=True, help="Set up a standing cluster, with mutual TLS.")
commands.add_typer(_serving, name="cluster")

Out = Annotated[str, Argument(metavar="OUT", help="The job's output.")]
AsJson = Annotated[bool, Option("--json", help="Print the status as one JSON object.")]
ProfileFile = Annotated[str, Argument(metavar="PROFILE.toml", help='A profile with manager = "standing".')]
Host = Annotated[str | None, Option(metavar="ADDRESS", help="Listen only on this address.")]


@commands.command()
@with_options(running=Running)
def submit(job: JobFile, running: Running, settings: Settings = None) -> None:
    """Start or resume a job that goes on by itself."""
    from distscore.cluster import api
    from distscore.job import specified

    spec = specified(job, running.output, settings or ())
    _show(api.submit(spec, **vars(running)), as_json=False)
    print(f"Follow it with: distscore status {shlex.quote(str(spec.output))}", file=sys.stderr)


@commands.command()
def status(
    output: Out,
    as_json: AsJson = False,
    wait: Annotated[bool, Option("--wait", help="Wait for the end, and exit with 1 unless the job is done.")] = False,
    timeout: Annotated[float | None, Option(metavar="SECONDS", min=0, help="The longest that --wait waits.")] = None,
) -> None:
    """Say how a job stands, from any machine that sees its output."""
    from distscore.cluster import api

    found = api.status(output, wait=wait, timeout=timeout)
    _show(found, as_json=as_json)
    if wait and found.state != "done":
        raise Exit(1)


@commands.command()
def cancel(output: Out, as_json: AsJson = False) -> None:
    """Stop a job, and keep its finished units."""
    from distscore.cluster import api

    _show(api.cancel(output), as_json=as_json)


@_serving.command()
def certificates(
    folder: Annotated[Path, Argument(metavar="FOLDER")],
    days: Annotated[int, Option(min=1, max=36_500, help="How long they are valid.")] = 365,
) -> None:
    """Make the certificates of one cluster."""
    from distscore.profiles.certificates import make_certificates

    make_certificates(folder, days)
    print(f"Give each machine {folder / 'ca.pem'}, and the .pem and .key of its role: scheduler, worker or client.")


@_serving.command()
def scheduler(profile: ProfileFile, host: Host = None) -> None:
    """Run the cluster's scheduler here."""
    _become(_standing(profile).scheduler_command(host))


@_serving.command()
def worker(profile: ProfileFile, host: Host = None) -> None:
    """Run workers of the cluster here."""
    _become(_standing(profile).worker_command(host))


def _standing(path: str) -> "StandingProfile":
    from distscore.profiles.reading import read_profile
    from distscore.profiles.standing import StandingProfile

    profile = read_profile(path)
    if not isinstance(profile, StandingProfile):
        raise InputError(f"A job starts the cluster of {path} by itself. Pass the profile to it with --cluster.")
    return profile


def _become(command: list[str]) -> NoReturn:
    """Replace this process with the command."""
    from distscore.profiles.profile import dask_environment

    os.execve(command[0], command, dask_environment())


def _show(found: "Status", *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(asdict(found)))
        return
    lines = {
        "state": found.state,
        "step": found.step if found.state != "done" else None,
        "units": f"{found.units_done:,} of {found.units_total:,}" if found.units_total else None,
        "rate": f"{found.units_per_second:.3g} units a second" if found.units_per_second else None,
        "time left": timedelta(seconds=round(found.seconds_left)) if found.seconds_left else None,
        "workers": None if found.workers is None else str(found.workers),
        "waiting for": found.waiting_for,
        "driver": _driver(found),
        "batch job": found.batch_job,
        "last error": found.error,
        "logs": found.log,
    }
    for name, value in lines.items():
        if value:  # it comes from a store, so it may not steer the terminal
            print(f"{name:12} {printable(str(value))}")


def _driver(found: "Status") -> str | None:
    if found.pid is None or found.updated is None:
        return None
    silence = timedelta(seconds=max(0, round(time.time() - found.updated)))
    return f"{'alive' if found.driver_alive else 'gone'}: process {found.pid} on {found.host}, last heard {silence} ago"
