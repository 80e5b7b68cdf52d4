"""The `demo` command."""

import sys
from pathlib import Path

from typer import Typer

from distscore.cli.running import Running, with_options
from distscore.core.errors import InputError
from distscore.core.paths import scratch_folder

commands = Typer()

_FOLDER = Path("demo")
_JOB = """\
# Made by `distscore demo`: has today's data drifted from the reference?
kind = "mmd"
output = "drift.zarr"

[x]
path = "reference.zarr"

[y]
path = "today.zarr"

[kernel]
name = "gaussian"
bandwidth = [1.0, 2.0, 4.0]
"""
_NEXT = """
An mmd2 near 0 would mean that the two sets come from one distribution. Next, try:
  distscore query demo/drift.zarr --sel bandwidth=2 --format json
  distscore mmd demo/reference.zarr demo/today.zarr --kernel energy -o demo/energy.zarr"""


@commands.command()
@with_options(running=Running)
def demo(running: Running) -> None:
    """Make small sample stores in ./demo, and compare them."""
    job = _FOLDER / "drift.toml"
    if not job.exists():
        if _FOLDER.exists():
            raise InputError(f"{_FOLDER.absolute()} exists and was not made by this command. Run it somewhere else.")
        _make_files(job)
    running.run(job)
    print(_NEXT, file=sys.stderr)


def _make_files(job: Path) -> None:
    """Write the stores and the job in a scratch folder and then move them, so that no half-made demo is left."""
    import numpy as np
    import xarray as xr

    generator = np.random.default_rng(0)
    try:
        with scratch_folder(Path()) as draft:
            folder = draft / _FOLDER
            for name, shift in {"reference": 0.0, "today": 0.1}.items():
                samples = xr.Dataset({"embedding": (("sample", "feature"), generator.normal(shift, size=(20_000, 8)))})
                samples.to_zarr(folder / f"{name}.zarr", consolidated=False)
            (folder / job.name).write_text(_JOB)
            folder.rename(_FOLDER)
    except OSError as error:
        raise InputError(f"Cannot make {_FOLDER.absolute()}: {error.strerror}.") from error
