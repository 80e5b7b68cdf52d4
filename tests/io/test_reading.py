"""Views, grids and the direct reader of Zarr chunks, each against plain indexing."""

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from distscore.core.blocks import Grid
from distscore.io.zarr_chunks import LocalChunks, fastest_reader
from distscore.labels.views import Lookup, View


@given(
    st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=4), max_size=3), st.integers(1, 50), st.integers(0, 50)
)
def test_a_resized_grid_covers_each_value_once(chunks, wanted, spare):
    grid = Grid(chunks).resized(wanted, wanted + spare)
    covered = np.zeros(Grid(chunks).shape)
    for number, box in enumerate(grid):
        assert grid.numbered(number) == box
        covered[box] += 1
    assert (covered == 1).all()
    assert grid.largest_block <= wanted + spare


@given(st.integers(0, 999), st.sampled_from([None, ((7,) * 10, (2, 2))]))
def test_a_view_reads_what_indexing_would(seed, chunks):
    rng = np.random.default_rng(seed)
    values, times, places = rng.integers(99, size=(70, 4)), rng.integers(-1, 70, (5, 3)), rng.permutation(4)
    view = View("x", (Lookup((0, 2), times), Lookup((1,), places)), chunks)
    expected = np.where(times[:, None] < 0, np.nan, values[times[:, None], places[:, None]])
    box = tuple(slice(start := rng.integers(size), rng.integers(start, size) + 1) for size in expected.shape)
    readable = np.zeros_like(values)
    for _, read in view.reads(box):
        readable[read] = values[read]
    np.testing.assert_array_equal(np.broadcast_to(view.read({"x": readable}, box), expected[box].shape), expected[box])


@pytest.mark.parametrize(
    ("options", "is_direct"),
    [
        ({}, True),
        ({"compressors": None}, True),
        ({"compressors": zarr.codecs.BloscCodec()}, True),
        ({"zarr_format": 2, "compressors": {"id": "blosc"}}, True),
        ({"zarr_format": 2, "order": "F"}, False),
        ({"compressors": zarr.codecs.GzipCodec()}, False),
        ({"shards": (200, 300)}, False),
        ({"serializer": zarr.codecs.BytesCodec(endian="big")}, False),
    ],
)
def test_chunks_are_read_directly_only_where_that_is_right(tmp_path, rng, options, is_direct):
    values = rng.normal(size=(250, 300))
    values[100:200] = 7
    source = fastest_reader(zarr.create_array(tmp_path, data=values, chunks=(100, 300), fill_value=7, **options))
    assert isinstance(source, LocalChunks) == is_direct
    for box in [np.s_[0:250, 0:300], np.s_[99:201, 5:9]]:
        np.testing.assert_array_equal(source[box], values[box])


@pytest.mark.parametrize("compressor", [zarr.codecs.ZstdCodec(), zarr.codecs.BloscCodec(), None])
def test_a_chunk_of_the_wrong_size_is_never_read(tmp_path, rng, compressor):
    for name, size in {"long": 20_000, "short": 15_000}.items():
        array = zarr.create_array(tmp_path / name, data=rng.normal(size=size), chunks=(size,), compressors=compressor)
    for damaged in [(tmp_path / "short/c/0").read_bytes(), (tmp_path / "long/c/0").read_bytes()[:-80], b""]:
        (tmp_path / "long/c/0").write_bytes(damaged)
        array = zarr.open_array(tmp_path / "long")
        with pytest.raises((ValueError, RuntimeError)):
            fastest_reader(array)[(slice(0, 20_000),)]
