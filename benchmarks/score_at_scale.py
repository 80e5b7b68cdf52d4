"""The `score` command on inputs larger than the memory that it may use.

python -m benchmarks.score_at_scale store FOLDER [--size 21]   GB on disk
python -m benchmarks.score_at_scale table FOLDER [--size 50]   million rows, as Parquet; csv is the same as text

The input is made in FOLDER if it is not there, and is kept. With --prepare, that is all.
"""

import argparse
import os
import shutil
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import xarray as xr

from benchmarks.racing import measured, measured_python

LEADS, MEMBERS = 4, 50
GRID = {"lat": np.linspace(-90, 90, 121), "lon": np.arange(240) * 1.5}
CHUNK_GB = 0.00538  # compressed
READ = """
import sys, xarray
chunks = xarray.open_zarr(sys.argv[1], consolidated=False).t.data
chunks.map_blocks(lambda chunk: chunk[..., :1, :1, :1].copy(), chunks=(1,) * 5).compute()
"""
POLARS = """
import pathlib, sys
from benchmarks.tables import polars_crps
polars_crps(pathlib.Path(sys.argv[1]), ["station", "init", "lead"], sys.argv[2])
"""


def make_store(folder, gigabytes):
    """Every start's chunks are copies of the first one's, which is quicker to write and no quicker to read."""
    rng, starts = np.random.default_rng(0), round(gigabytes / CHUNK_GB / LEADS)
    days = pd.date_range("2020-01-01", periods=starts + LEADS)
    coords = {"time": days[:starts], "step": pd.to_timedelta(np.arange(1, LEADS + 1), "D"), "number": range(MEMBERS)}
    shape = (starts, LEADS, MEMBERS, 121, 240)
    forecast = xr.DataArray(da.zeros(shape, dtype="f4", chunks=(1, 1, *shape[2:])), coords | GRID, name="t")
    forecast.to_zarr(folder / "forecast.zarr", compute=False, consolidated=False)
    first = xr.Dataset({"t": (forecast.dims, rng.standard_normal((1, *shape[1:]), "f4"))})
    first.to_zarr(folder / "forecast.zarr", region={"time": slice(0, 1)}, consolidated=False)
    for start in range(1, starts):
        shutil.copytree(folder / "forecast.zarr/t/c/0", folder / f"forecast.zarr/t/c/{start}")
    observed = xr.DataArray(rng.standard_normal((len(days), 121, 240), "f4"), {"time": days} | GRID, name="t")
    observed.chunk(time=10).to_zarr(folder / "observed.zarr", consolidated=False)


def make_table(path, millions):
    """A long table in which the rows of a case lie far apart."""
    cases = round(millions * 10**6 / MEMBERS)
    rng, case = np.random.default_rng(0), np.arange(cases)
    keys = {
        "station": pl.Series([f"site {number}" for number in range(250)]).gather(case % 250),
        "init": np.datetime64("2020-01-01") + (case // 1000).astype("m8[D]"),
        "lead": case // 250 % 4,
        "observed": rng.random(cases).round(3),
    }
    members = [pl.LazyFrame({**keys, "member": at, "value": rng.random(cases).round(4)}) for at in range(MEMBERS)]
    pl.concat(members).sink_csv(path) if path.suffix == ".csv" else pl.concat(members).sink_parquet(path)


def evict(store):
    """So that each contender starts from the disk."""
    os.sync()
    for path in filter(Path.is_file, [store, *store.rglob("*")]):
        with open(path) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["store", "table", "csv"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=float)
    parser.add_argument("--prepare", action="store_true")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    names = {"store": ["forecast.zarr", "observed.zarr"], "table": ["long.parquet"], "csv": ["long.csv"]}
    inputs = [given.folder / name for name in names[given.kind]]
    if not inputs[-1].exists():
        make_store(given.folder, given.size or 21) if given.kind == "store" else make_table(*inputs, given.size or 50)
    if given.prepare:
        return
    by = "step" if given.kind == "store" else "lead"
    evict(inputs[0])
    seconds, megabytes = measured("score", *inputs, "--by", by, "-o", given.folder / "result.zarr", "--overwrite")
    size = sum(path.stat().st_size for path in [inputs[0], *inputs[0].rglob("*")]) / 1e9
    print(f"{size:.1f} GB scored in {seconds:.1f} s, with a peak of {megabytes:.0f} MB")
    if given.kind == "store":
        evict(inputs[0])
        reading, _ = measured_python("-c", READ, inputs[0])
        print(f"xarray reads it in {reading:.1f} s, so scoring takes {seconds / reading:.2f} times as long")
        return
    for engine in ("in-memory", "streaming"):
        evict(inputs[0])
        peer_seconds, megabytes = measured_python("-c", POLARS, inputs[0], engine)
        print(f"polars, {engine}: {peer_seconds:.1f} s and {megabytes:.0f} MB, {peer_seconds / seconds:.2f}x")


if __name__ == "__main__":
    main()
