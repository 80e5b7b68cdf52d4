"""Freezes the sample jobs, with a result and a half-finished run of each: python -m tests.formats.freeze

Run it once for each new format. The archive of a released format is never made again.
"""

import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest

import distscore as ds
from distscore.engine.output import Output
from distscore.engine.results import FORMAT
from tests.contract import Watch

HERE = Path(__file__).parent

with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
    folder, watch = Path(shutil.copytree(HERE.parent / "samples", Path(scratch, "samples"))), Watch(patch)
    for job in folder.glob("*.toml"):
        ds.run(job, output=job.with_suffix(".zarr"), scheduler="synchronous")
        units = len(watch.take())
        # A job of one unit has no half-way, and stops just before its result appears.
        with mock.patch.object(Output, "publish", side_effect=KeyboardInterrupt):
            watch.interrupt(job, after=units // 2 or None, output=job.with_suffix(".resumed"))
    for lease in folder.glob("*/distscore-leases/*"):
        lease.write_text('{"status": {"state": "cancelled"}}')  # it named this host
    shutil.make_archive(str(HERE / str(FORMAT)), "xztar", folder, owner="root", group="root")
