"""Writes inputs for tests."""

import xarray as xr


def save(path, values, dims=("sample", "feature"), name="data", chunks=None, coords=None, **options):
    dataset = xr.Dataset({name: (dims[: values.ndim], values)}, coords)
    encoding = {name: {"chunks": chunks}} if chunks else None
    dataset.to_zarr(path, mode="w", consolidated=False, encoding=encoding, **options)
    return str(path)


def mmd_job(folder, x, y, **keys):
    sides = {name: {"path": save(folder / f"{name}.zarr", values)} for name, values in {"x": x, "y": y}.items()}
    return {"kind": "mmd", "output": str(folder / "out.zarr"), **sides, **keys}
