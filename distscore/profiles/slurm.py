"""Asks SLURM about jobs, which dask-jobqueue does not."""

import subprocess
from collections.abc import Collection

_SECONDS_TO_ANSWER = 10


def ended(jobs: Collection[str]) -> set[str]:
    """Those of the jobs that SLURM says are neither waiting nor running. If it does not answer, none."""
    command = ["squeue", "--noheader", "--all", "--format=%i", f"--jobs={','.join(jobs)}"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS_TO_ANSWER)
    except (OSError, subprocess.TimeoutExpired):
        return set()
    if answer.returncode and "Invalid job id specified" not in answer.stderr:
        return set()
    return set(jobs) - set(answer.stdout.split())
