"""Times `distscore mmd` on ever larger Zarr stores, with its peak memory: python -m benchmarks.twosample_scale FOLDER

The stores are made in the folder, unless they are there. Options after the folder and sizes go to the command.
"""

import argparse
import shutil
from pathlib import Path

import dask.array as da

import distscore as ds
from benchmarks.racing import measured


def store(folder, side, rows, features):
    path = folder / f"{side}-{rows}-{features}.zarr"
    if not path.exists():
        generator = da.random.default_rng(ord(side))
        generator.normal(0.01 * (side == "y"), size=(rows, features), chunks=(500_000, features)).to_zarr(path)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=float, nargs="+", default=[1e7, 1e8])
    parser.add_argument("--features", type=int, default=3)
    parser.add_argument("--prepare", action="store_true", help="only make the stores")
    arguments, options = parser.parse_known_args()
    for rows in map(int, arguments.rows):
        stores = [store(arguments.folder, side, rows, arguments.features) for side in "xy"]
        if not arguments.prepare:
            output = arguments.folder / "result.zarr"
            seconds, megabytes = measured("mmd", *stores, "-o", output, *options)
            print(f"{rows:,} rows a side, {ds.open_results(output).method.item()}: {seconds:.1f} s, {megabytes:.0f} MB")
            shutil.rmtree(output)
