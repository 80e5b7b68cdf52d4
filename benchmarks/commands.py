"""Times whole commands on files of about 1 MB: python -m benchmarks.commands

It gives the least and the median of seven runs, taken in turns, and the first run with nothing compiled.
"""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

import numpy as np
import pandas as pd
import xarray as xr

DEBIAS = "debias reports.csv --report answer --percent --by question --rule quadratic"
JOBS = [
    "mmd x.zarr y.zarr",
    "mmd x.csv y.csv",
    "mmd x.zarr y.zarr --permutations 999",
    "score forecast.nc observed.nc",
    "score wide.csv",
    f"{DEBIAS} --risk-aversion 0.5",
    f"{DEBIAS} --risk-aversion gamma(2,scale=0.1)",
    f"{DEBIAS} --known truth",
]
OTHERS = ["--help", "status out", "query out", "report out"]


def make_files(rng):
    for name in "xy":
        rows = rng.normal(size=(8000, 8))
        xr.Dataset({"rows": (("sample", "feature"), rows)}).to_zarr(f"{name}.zarr", consolidated=False)
        pd.DataFrame(rows.round(5)).add_prefix("f").to_csv(f"{name}.csv", index=False)
    grid = {"time": pd.date_range("2020", periods=30), "lat": np.linspace(-80, 80, 20), "lon": np.arange(20) * 18.0}
    forecast = xr.DataArray(rng.standard_normal((30, 20, 20, 20), "f4"), {**grid, "member": range(20)}, name="t")
    forecast.to_netcdf("forecast.nc", engine="h5netcdf")
    forecast.mean("member").to_netcdf("observed.nc", engine="h5netcdf")
    wide = pd.DataFrame(rng.normal(size=(5000, 21)).round(5), pd.date_range("2000", periods=5000, name="date"))
    wide.add_prefix("m").rename(columns={"m20": "observed"}).to_csv("wide.csv")
    truth = 10 * (question := np.arange(120_000) % 10) + 5
    answer = np.rint(25 + truth / 2 + rng.uniform(-9, 9, len(truth))).astype(int)
    pd.DataFrame({"question": question, "truth": truth, "answer": answer}).to_csv("reports.csv", index=False)


def seconds(command, **environment):
    words = command.split() + ["-o", "out", "--overwrite"] * (command in JOBS)
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "distscore", *words], check=True, capture_output=True, env=os.environ | environment
    )
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make_files(np.random.default_rng(0))
        first = {job: seconds(job, NUMBA_CACHE_DIR=f"{folder}/cache {number}") for number, job in enumerate(JOBS)}
        rounds = [{command: seconds(command) for command in JOBS + OTHERS} for _ in range(7)]
    for command in JOBS + OTHERS:
        times = [one[command] for one in rounds]
        compiling = f"{first[command]:5.1f}" if command in first else ""
        print(f"{min(times):5.2f} {median(times):5.2f} {compiling:5}  {command}")
