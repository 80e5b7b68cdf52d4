"""python -m drills [DRILL ...] [--kind KIND]... [--kills N] [--seed N]"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path

from drills import faults, hosts, slurm
from drills.kills import random_kills
from drills.kinds import KINDS
from drills.rig import Rig
from drills.trial import Trial

_FOR_EVERY_KIND = [
    faults.worker_killed,
    faults.all_workers_killed,
    faults.driver_killed,
    faults.scheduler_killed,
    faults.worker_frozen,
    faults.scheduler_frozen,
    hosts.network_partition,
    faults.disk_full,
    faults.checkpoint_damaged,
    faults.s3_errors,
    faults.input_changed,
    faults.two_submissions,
    faults.two_submissions_on_s3,
    faults.unit_fails,
    faults.unit_kills_workers,
]
_FOR_ONE_KIND = [hosts.several_hosts, slurm.slurm, slurm.slurm_wall_time]
DRILLS = {drill.__name__.replace("_", "-"): drill for drill in [*_FOR_EVERY_KIND, *_FOR_ONE_KIND]}

_ISOLATED = "DRILLS_ARE_ISOLATED"


def isolate():
    """Move into namespaces of our own, so that nothing listens on the real network, and no mount outlives us."""
    if _ISOLATED not in os.environ:
        command = ["unshare", "--mount", "--net"]
        if os.geteuid() != 0:
            command.append("--map-root-user")
        os.execvpe("unshare", [*command, *sys.orig_argv], {**os.environ, _ISOLATED: "1"})
    for command in ("link set lo up", "address add 127.0.0.2/8 dev lo"):  # SLURM wants a second address
        subprocess.run(["ip", *command.split()], check=True)


def passes(title, action):
    """Run one drill, print a line about it, and return whether it passed."""
    started = time.monotonic()
    try:
        outcome = action()
        has_passed = True
    except Exception:
        traceback.print_exc()
        outcome = "FAILED"
        has_passed = False
    print(f"{title:40} {time.monotonic() - started:4.0f} s  {outcome}", flush=True)
    return has_passed


def run(rig, names, kinds, kills, seed):
    def drilled(drill, kind):
        with Trial(rig, kind) as trial:
            return drill(trial) or "same bits"

    def killed():
        counts, jobs = random_kills(rig, kinds, kills, seed)
        return f"same bits in {jobs} jobs, after kills of: {dict(counts)}"

    for name in names:
        if name == "kills":
            yield passes(f"{kills} kills", killed)
            continue
        for kind in kinds if DRILLS[name] in _FOR_EVERY_KIND else kinds[:1]:
            yield passes(f"{name:24} {kind}", partial(drilled, DRILLS[name], kind))


def main():
    every = [*DRILLS, "kills"]
    parser = argparse.ArgumentParser(prog="python -m drills", description="Runs fault drills on real processes.")
    parser.add_argument("drills", nargs="*", metavar="DRILL", help=f"by default all of: {', '.join(every)}")
    parser.add_argument("--kind", action="append", choices=KINDS, help="by default every kind of job")
    parser.add_argument("--kills", type=int, default=100, help="how many kills at random moments")
    parser.add_argument("--seed", type=int, default=0, help="of those moments")
    given = parser.parse_args()
    unknown = set(given.drills) - set(every)
    if unknown:
        parser.error(f"unknown drill {min(unknown)}")
    isolate()
    folder = Path(tempfile.mkdtemp(prefix="drills-"))
    with Rig.at(folder) as rig:
        outcomes = list(run(rig, given.drills or every, given.kind or list(KINDS), given.kills, given.seed))
    print(f"{sum(outcomes)} passed, {outcomes.count(False)} failed")
    if not all(outcomes):
        sys.exit(f"The logs are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
