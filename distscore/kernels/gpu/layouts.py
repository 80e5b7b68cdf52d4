"""Lays rows out on the GPU for each way of measuring pairs."""

from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch.nn.functional import pad

from distscore.kernels.gpu import tiles

DEVICE = "cuda"
ROW_MULTIPLE = 512  # every tile's sides divide it, so the loop needs no bounds checks
_SMALLEST_LENGTH = 1e-13  # so that rows of zeros divide by something

# Tiles as (points, sources, terms), warps and pipeline stages; found by trial on an H100.
_DIFFERENCE_SHAPES = {torch.float32: ((512, 16, 8), 4, 1), torch.float64: ((512, 4, 4), 4, 1)}
_SHORT_PRODUCT_SHAPES = {torch.float32: ((128, 64, 16), 4, 2), torch.float64: ((64, 32, 16), 4, 2)}
_LONG_PRODUCT_SHAPES = {torch.float32: ((128, 256, 64), 8, 3), torch.float64: ((128, 64, 16), 4, 3)}
_MOST_UNROLLED_TERMS = {torch.float32: 192, torch.float64: 64}


class RowLayout(NamedTuple):
    """What the loop needs to measure pairs."""

    measure: Any
    rows: Any  # `tiles.DifferenceRows` or `tiles.ProductRows`
    tile: tiles.Tile
    warps: int
    stages: int


def padded(rows: torch.Tensor) -> torch.Tensor:
    """With zeros after the last row."""
    return pad(rows, [0, 0] * (rows.ndim - 1) + [0, -len(rows) % ROW_MULTIPLE])


def for_differences(points: torch.Tensor, sources: torch.Tensor) -> RowLayout:
    features = points.shape[1]
    points, sources = (padded(rows).T.contiguous() for rows in (points, sources))
    rows = tiles.DifferenceRows(points, sources, points.shape[1], sources.shape[1], tl.constexpr(features))
    (strip, source_count, most_features), warps, stages = _DIFFERENCE_SHAPES[points.dtype]
    tile = tiles.Tile(strip, source_count, min(most_features, features), source_axis=0)
    return RowLayout(tiles.differences, rows, tile, warps, stages)


def for_measuring_again(points: torch.Tensor, sources: torch.Tensor, real: torch.dtype, first: RowLayout) -> RowLayout:
    """Differences of the rows as they were given, in the same strips as the first measurement."""
    exact = exact_type(points, sources, real)
    layout, strip = for_differences(points.to(exact), sources.to(exact)), first.tile.points
    return layout._replace(tile=layout.tile._replace(points=strip), warps=strip // 32)


def for_distances_from_products(points: torch.Tensor, sources: torch.Tensor) -> RowLayout:
    """As |p|² + |s|² - 2 p·s."""
    point_norms, source_norms = squared_norms(points), squared_norms(sources)
    if points.dtype == torch.float64:
        layout = for_products(-2 * points, sources)
        rows = layout.rows._replace(point_norms=padded(point_norms), source_norms=padded(source_norms))
    else:  # where the matrix units have time to spare, and so add the norms too
        length = torch.maximum(point_norms.max(), source_norms.max()).sqrt().clamp(min=_SMALLEST_LENGTH)
        left = [-2 * points, point_norms / length, length.expand(len(points))]
        right = [sources, length.expand(len(sources)), source_norms / length]
        layout = for_products(torch.column_stack(left), torch.column_stack(right))
        rows = layout.rows
    return layout._replace(rows=rows._replace(is_distance=tl.constexpr(True)))


def for_products(points: torch.Tensor, sources: torch.Tensor) -> RowLayout:
    real, scale = points.dtype, None
    if real == torch.float32:
        point_high, point_low, point_scale = _halves(points)
        source_high, source_low, source_scale = _halves(sources)
        # The small products come first, since the matrix units truncate each sum as they go.
        points = torch.cat([point_low, point_high, point_high], dim=1)
        sources = torch.cat([source_high, source_low, source_high], dim=1)
        scale = point_scale * source_scale

    is_short = points.shape[1] <= _MOST_UNROLLED_TERMS[real]
    tile, warps, stages = (_SHORT_PRODUCT_SHAPES if is_short else _LONG_PRODUCT_SHAPES)[real]
    points, sources = (
        pad(rows, [0, -rows.shape[1] % tile[2], 0, -len(rows) % ROW_MULTIPLE]) for rows in (points, sources)
    )
    terms = points.shape[1]
    unrolled = tl.constexpr(terms // tile[2] if is_short else 1)
    rows = tiles.ProductRows(points, sources, scale, None, None, tl.constexpr(False), tl.constexpr(terms), unrolled)
    return RowLayout(tiles.products, rows, tiles.Tile(*tile, source_axis=1), warps, stages)


def squared_norms(rows: torch.Tensor) -> torch.Tensor:
    return rows.square().sum(dim=1)


def exact_type(points: torch.Tensor, sources: torch.Tensor, real: torch.dtype) -> torch.dtype:
    return torch.promote_types(torch.result_type(points, sources), real)


def _halves(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Rows as (high + low) * scale, in float16. That keeps 22 bits, and three such products beat one in float32."""
    scale = rows.abs().max().clamp(min=_SMALLEST_LENGTH) * 2.0**-15
    scaled = rows / scale
    high = scaled.half()
    return high, (scaled - high).half(), scale
