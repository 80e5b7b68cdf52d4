"""Gathers the commands, and turns errors into messages and exit statuses."""

import atexit
import gc
import logging
import os
import sys
import threading
from contextlib import suppress
from typing import Annotated

import typer

import distscore
from distscore.cli import cluster, debias, demo, jobs, mmd, query, score
from distscore.cluster.sigterm import stopping_on_sigterm
from distscore.core.errors import DistscoreError, InputError
from distscore.core.paths import redacted

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for module in (demo, mmd, score, debias, jobs, cluster, query):
    app.add_typer(module.commands)

_INTERRUPTED = 130  # as a shell reports SIGINT
_READER_GONE = 141  # as a shell reports SIGPIPE
_SECONDS_OF_IMPORTING = 3


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"distscore {distscore.__version__}")
        raise typer.Exit


@app.callback()
def _distscore(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Kernel scores, Gram sums and MMD, blockwise on Dask."""


def main() -> None:
    """The `distscore` command.

    Importing the libraries makes a million lasting objects. Searching them for garbage, and freeing them one by one at
    the end, would take a fifth of a small job's time. So the collector starts late, and the process ends abruptly.
    """
    status = 1  # if the command ends in an error that nothing expects

    def leave() -> None:
        with suppress(OSError):
            sys.stderr.flush()
            sys.stdout.flush()
        os._exit(status)

    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    gc.disable()
    collecting = threading.Timer(_SECONDS_OF_IMPORTING, gc.enable)
    collecting.daemon = True
    collecting.start()
    atexit.register(leave)  # first, so that it follows the libraries' own handlers
    status = exit_status(sys.argv[1:])
    if status != 0:
        leave()  # units that are still running may take a minute


def exit_status(arguments: list[str]) -> int:
    """Run a command, print any error that it ends in, and return its exit status."""
    log = logging.getLogger("distscore")
    level = log.level
    handler = _ToStandardError()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        try:
            with stopping_on_sigterm():
                app(arguments, prog_name="distscore")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        return _READER_GONE
    except (DistscoreError, OSError) as error:
        print(f"Error: {redacted(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            print("Interrupted. Finished units are kept; the same command resumes.", file=sys.stderr)
        return _READER_GONE if isinstance(ending.__context__, BrokenPipeError) else int(ending.code or 0)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    return 0


class _ToStandardError(logging.Handler):
    """Looks the stream up for each message, so that a progress bar can keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)
