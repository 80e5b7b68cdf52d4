"""One job in a drill, seen only as its user sees it: through submit, status, cancel and the result."""

import re
import subprocess
import threading
import time
from contextlib import suppress

import psutil

import distscore as ds
from drills.rig import DISTSCORE, family_of, kill, wait_until
from tests.contract import assert_same_bits


class Trial:
    def __init__(self, rig, kind):
        self.rig = rig
        self.case = rig.case(kind)
        self.folder = rig.new_folder()
        self.job = self.case.job
        self.output = str(self.folder / "out.zarr")
        self.profile = rig.profile
        self.revive = rig.revive  # starts whichever of the cluster's processes are dead
        self.is_detached = not rig.is_quick  # or else the driver is a thread of this process
        self._thread = None
        rig.controls.order()
        rig.controls.forget()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Leave nothing running, even after a drill that failed."""
        self.rig.s3.is_failing = False
        self.rig.controls.order()
        with suppress(ds.DistscoreError):
            if self.status.is_active and ds.cancel(self.output, timeout=10).driver_alive and self.is_detached:
                self.kill_driver()

    def move_to_s3(self):
        place = f"s3://drills/{self.folder.parent.name}-{self.folder.name}"
        self.rig.s3.upload(self.case.inputs, f"{place}/inputs")
        self.job = self.case.reading_from(f"{place}/inputs")
        self.output = f"{place}/out.zarr"

    @property
    def status(self):
        return ds.status(self.output)

    def submit_command(self):
        return [*DISTSCORE, "submit", self.rig.toml_file(self.job), "-o", self.output, "--cluster", self.profile]

    def start(self):
        self.revive()
        if self.is_detached:
            ds.submit(self.job, output=self.output, cluster=self.profile)
            return
        before = self._status_if_any()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        wait_until(lambda: self._status_if_any() != before or not self._thread.is_alive(), "the driver starts")

    def start_by_command(self, *prefix):
        self.revive()
        subprocess.run([*prefix, *self.submit_command()], check=True, capture_output=True)

    def hold_half_way(self, start=None):
        """Start, and return when half of the units are saved and the workers are held inside others."""
        half = self.case.units // 2
        self.rig.controls.order(hold_after=half)
        (start or self.start)()
        unheld_at = time.monotonic()

        def is_held():
            nonlocal unheld_at
            self.revive()
            status = self.status
            begun = len(self.rig.controls.begun())
            assert status.is_active, status
            if begun <= half:
                unheld_at = time.monotonic()
            elif status.units_done >= max(1, half - 1):
                return True
            elif time.monotonic() - unheld_at > 5:  # finished units share their tasks with the held ones
                self.rig.controls.order(hold_after=begun)
                unheld_at = time.monotonic()
            return False

        wait_until(is_held, "the job is half done")

    def release(self):
        self.rig.controls.order()

    def kill_driver(self):
        """Kill it with its keeper, so that nothing starts it again. Returns whether there was one."""
        with suppress(psutil.NoSuchProcess, TypeError):
            process = psutil.Process(int(self.status.pid))
            if "distscore.cluster.detached" in process.cmdline():
                process = process.parent()
            if "distscore.cluster.keeper" in process.cmdline():
                kill(family_of(process.pid))
                return True
        return False

    def end(self, *, reviving=True, seconds=180):
        def has_ended():
            if reviving:
                self.revive()
            return not self.status.is_active

        wait_until(has_ended, "the job ends", seconds)
        if self._thread is not None:
            self._thread.join()
        return self.status

    def expect_same_bits(self, **options):
        status = self.end(**options)
        assert status.state == "done", status
        assert_same_bits(ds.open_results(self.output), self.case.expected)

    def expect_to_stop(self, state, error=None):
        """A clear end, with finished units kept and no result."""
        status = self.end()
        assert (status.state, status.driver_alive) == (state, False), status
        assert error is None or re.search(error, status.error), status.error
        assert status.units_done > 0, status
        with suppress(ds.InputError):
            ds.open_results(self.output)
            raise AssertionError("An unfinished result opens")

    def expect_to_resume(self, lost=0):
        """Submitting again gives the same bits, and runs no unit that was kept."""
        kept = self.status.units_done - lost
        self.release()
        self.rig.controls.forget()
        self.start()
        self.expect_same_bits()
        assert len(set(self.rig.controls.begun())) <= self.case.units - kept

    def _run(self):
        with suppress(ds.DistscoreError):  # the status has it
            ds.run(self.job, output=self.output, cluster=self.profile)

    def _status_if_any(self):
        with suppress(ds.InputError):
            return self.status
        return None
