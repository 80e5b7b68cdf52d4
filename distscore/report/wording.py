"""Puts values into sentences."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from distscore.report.table import cell_text


def number(value: xr.DataArray | float) -> str:
    """Format a number to three digits."""
    return cell_text(float(value), digits=3)


def extent(values: xr.DataArray) -> str:
    """Describe the finite values as one number, or as "from A to B"."""
    finite = values.values[np.isfinite(values.values)]
    if not finite.size:
        return "undefined"
    low, high = number(finite.min()), number(finite.max())
    return low if low == high else f"from {low} to {high}"


def label(data: xr.DataArray, dim: Hashable, position: int) -> str:
    """Format the label at a position along a dimension."""
    return cell_text(data[dim].to_index()[position])


def extent_by_score(values: xr.DataArray) -> str:
    """Describe an experiment's values for each of its scores in turn."""
    phrases = [
        f"{extent(values.isel(score=at))} for the {label(values, 'score', at)} score"
        for at in range(values.sizes["score"])
    ]
    return ", ".join(phrases)


def greatest(values: xr.DataArray) -> dict[Hashable, int]:
    """Find the position of the greatest value along each dimension, passing over NaN."""
    at = np.unravel_index(values.fillna(-np.inf).values.argmax(), values.shape)
    return dict(zip(values.dims, map(int, at), strict=True))
