"""Puts values into sentences."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from distscore.report.table import cell_text


def number(value: xr.DataArray | float) -> str:
    return cell_text(float(value), digits=3)


def extent(values: xr.DataArray) -> str:
    """One value, or the range of several."""
    finite = values.values[np.isfinite(values.values)]
    if not finite.size:
        return "undefined"
    low, high = number(finite.min()), number(finite.max())
    return low if low == high else f"from {low} to {high}"


def label(data: xr.DataArray, dim: Hashable, position: int) -> str:
    return cell_text(data[dim].to_index()[position])


def greatest(values: xr.DataArray) -> dict[Hashable, int]:
    """Where the greatest value is, passing over NaN."""
    at = np.unravel_index(values.fillna(-np.inf).values.argmax(), values.shape)
    return dict(zip(values.dims, map(int, at), strict=True))
