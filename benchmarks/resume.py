"""Runs 200,000 x 200,000 x 32 in memory, from Zarr on threads, and on a cluster where it is killed half-way.

python -m benchmarks.resume
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from distributed import Client, LocalCluster

import distscore as ds
from benchmarks.racing import measured, seconds


def peak_megabytes():
    import resource

    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1.024e-3)


def is_half_done(output):
    try:
        status = ds.status(output)
    except ds.InputError:  # not started yet
        return False
    return 2 * status.units_done > (status.units_total or float("inf"))


def main(folder):
    x, y = np.random.default_rng(0).normal(size=(2, 200_000, 32))
    for name, values in {"x": x, "y": y}.items():
        zarr.create_array(folder / f"{name}.zarr", data=values, chunks=(10_000, 32))
    mmd = ["mmd", folder / "x.zarr", folder / "y.zarr", "--bandwidth", "5.6", "-o"]
    ds.mmd2(x[:9], y[:9], kernel=ds.Gaussian(5.6))
    print(f"in memory: {seconds(lambda: ds.mmd2(x, y, kernel=ds.Gaussian(5.6))):.1f} s")
    threaded = measured(*mmd, folder / "threads.zarr")
    print("from Zarr on threads: {:.1f} s, {:.0f} MB".format(*threaded))

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        on_cluster, start = (
            [*mmd, folder / "cluster.zarr", "--scheduler", cluster.scheduler_address],
            time.perf_counter(),
        )
        with subprocess.Popen([sys.executable, "-m", "distscore", *on_cluster]) as driver:
            while driver.poll() is None and not is_half_done(folder / "cluster.zarr"):
                time.sleep(0.2)
            driver.kill()
        print(f"on the cluster: killed after {time.perf_counter() - start:.1f} s")
        print("resumed: {:.1f} s, {:.0f} MB in the driver".format(*measured(*on_cluster)))
        print("MB in the workers:", *client.run(peak_megabytes).values())
    print(
        "equal to the bit:", ds.open_results(folder / "threads.zarr").equals(ds.open_results(folder / "cluster.zarr"))
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
