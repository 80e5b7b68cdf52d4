"""Runs the paper's experiments: python -m benchmarks.experiments [full|precision]

`full` times both jobs at full scale, and leaves their results in jobs/results. `precision` runs a part of each twice
on the same draws, with the lattice and with direct sums, and prints the largest changes.
"""

import sys
from pathlib import Path

from benchmarks.racing import measured
from distscore.jobfile import load

JOBS = Path(__file__).parent.parent / "jobs"
PARTS = {
    "convergence": (["mixtures=2", "instances=50"], ["slope_by_mixture", "error_by_mixture"]),
    "incentives": (["truths=4"], ["auuc", "kendall_tau", "example_score"]),
}


def full():
    for name in PARTS:
        seconds, megabytes = measured("run", JOBS / f"{name}.toml", "--overwrite")
        print(f"{name}: {seconds:.0f} s, {megabytes:.0f} MB", flush=True)


def precision():
    for name, (settings, variables) in PARTS.items():
        lattice, direct = (
            load(JOBS / f"{name}.toml", [*settings, f"method={method}"]).computation(None).dataset()
            for method in ("auto", "direct")
        )
        for variable in variables:
            change = abs(lattice[variable] - direct[variable])
            relative = change / abs(direct[variable])
            print(f"{name}, {variable}: at most {float(change.max()):.1e}, or {float(relative.max()):.1e} of the value")


if __name__ == "__main__":
    {"full": full, "precision": precision}[sys.argv[1] if len(sys.argv) > 1 else "full"]()
