"""Freezes the sample jobs, with a result and a half-finished run of each: python -m tests.formats.freeze

Run it once for each new format. The archive of a released format is never made again.
"""

import shutil
import tempfile
from pathlib import Path

import pytest

import distscore as ds
from distscore.engine.results import FORMAT
from tests.contract import Watch

HERE = Path(__file__).parent

with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
    folder, watch = Path(shutil.copytree(HERE.parent / "samples", Path(scratch, "samples"))), Watch(patch)
    for job in folder.glob("*.toml"):
        ds.run(job, output=job.with_suffix(".zarr"), scheduler="synchronous")
        units = len(watch.take())
        assert units > 1, f"{job.name} cannot stop half-way"
        watch.interrupt(job, after=units // 2, output=job.with_suffix(".resumed"))
    for lease in folder.glob("*/distscore-leases/*"):
        lease.write_text('{"status": {"state": "cancelled"}}')  # it named this host
    shutil.make_archive(str(HERE / str(FORMAT)), "xztar", folder, owner="root", group="root")
