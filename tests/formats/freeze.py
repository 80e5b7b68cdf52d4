"""Freezes the sample jobs, with a result of each: python -m tests.formats.freeze

Run it once for each new format. The archive of a released format is never made again.
"""

import shutil
import tempfile
from pathlib import Path

import distscore as ds
from distscore.engine.store.results import FORMAT

HERE = Path(__file__).parent

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(shutil.copytree(HERE.parent / "samples", Path(scratch, "samples")))
    for job in folder.glob("*.toml"):
        ds.run(job, output=job.with_suffix(".zarr"), scheduler="synchronous")
    shutil.make_archive(str(HERE / str(FORMAT)), "xztar", folder, owner="root", group="root")
