from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distscore as ds
from distscore.engine.layout import Computation, Field
from distscore.engine.plan import Plan
from distscore.sweep.grid import ParameterGrid
from distscore.sweep.histograms import MergeableHistogram
from distscore.sweep.moments import RunningMoments
from distscore.sweep.seeds import random_stream
from distscore.sweep.spans import AnchoredSpans
from distscore.sweep.stage import Experiment, Sweep, stack_cells


@dataclass
class Draws(Experiment):
    count: int = 20

    def blocks(self, cell):
        return self.count

    def seconds(self, cell):
        return 1.0

    def memory(self, cell):
        return 100

    def run(self, cell, block):
        return {"draw": cell["scale"] * random_stream(0, {"mean": cell["mean"]}, block).normal(cell["mean"], size=2)}


def swept(**parameters):
    grid = ParameterGrid(parameters)
    sweep = Sweep(grid, Draws())
    plan = Plan({}, [sweep], lambda known: stack_cells(state for _, state in sweep.results(known)))
    return Computation(plan, grid.layout({"draw": Field((*grid.dims, "replication"))}, replication=40)).dataset().draw


def test_lists_become_dimensions_and_blocks_keep_their_order():
    draws = swept(mean=[0, 5.5], label="fixed", scale=[1, 2, 3])
    assert dict(draws.sizes) == {"mean": 2, "scale": 3, "replication": 40}
    expected = np.concatenate([random_stream(0, {"mean": 5.5}, block).normal(5.5, size=2) for block in range(20)])
    np.testing.assert_array_equal(draws.sel(mean=5.5, scale=3), 3 * expected)


def test_other_cells_change_nothing():
    np.testing.assert_array_equal(swept(mean=[7, 1.0], scale=[2, 1]).sel(mean=1, scale=1), swept(mean=1, scale=1))


@given(st.integers(1, 30_000), st.integers(0, 30_000), st.sampled_from([5e-4, 7e-3, 0.3, 250]))
def test_spans_cover_the_batches_and_more_batches_leave_them_alone(batches, added, seconds):
    spans, more = AnchoredSpans(batches, seconds), AnchoredSpans(batches + added, seconds)
    *whole, last = spans
    assert [batch for span in (*whole, last) for batch in span] == list(range(batches))
    assert len(whole) + 1 == len(spans)
    assert max(map(len, (*whole, last))) <= spans.longest
    assert whole == [more[number] for number in range(len(whole))]
    assert last.start == more[len(whole)].start


@pytest.mark.parametrize(
    ("batches", "seconds", "fewest", "most"),
    [(1, 7e-3, 1, 1), (16, 7e-3, 8, 8), (4000, 7e-3, 50, 200), (10**10, 250, 10**4, 10**6)],
)
def test_spans_are_enough_to_share_and_few_enough_to_run(batches, seconds, fewest, most):
    assert fewest <= len(AnchoredSpans(batches, seconds)) <= most


def test_streams_differ_by_seed_parameters_and_position_only():
    def first(*arguments):
        return random_stream(*arguments).random()

    assert first(0, {"a": 1, "b": [2.0]}, 3) == first(0, {"b": (np.int64(2),), "a": 1.0}, np.int32(3))
    others = [(0, {"a": 1}, 0), (1, {"a": 1}, 0), (0, {"a": 2}, 0), (0, {"a": 1}, 1), (0, {"a": 1}, 0, "noise")]
    assert len({first(*arguments) for arguments in others}) == len(others)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ParameterGrid({"a": []}), "list for a is empty"),
        (lambda: ParameterGrid({"a": [1, 2, 1.0]}), "more than once"),
        (lambda: ParameterGrid({str(name): list(range(100)) for name in range(20)}), "limit is 10,000"),
        (lambda: Sweep(ParameterGrid({"a": [1, 2]}), Draws(10**12)), "limit is 1,000,000"),
        (lambda: ParameterGrid({}).layout({"x": Field(("own",))}, own=10**10), "Keep fewer"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ds.InputError, match=message):
        build()


@given(cut=st.integers(1, 199), offset=st.sampled_from([0, 3, 1e5]))
def test_merged_moments_are_those_of_the_whole(cut, offset):
    values = offset + np.random.default_rng(cut).exponential(size=(2, 200))
    moments = RunningMoments.of(values[:, :cut]) + RunningMoments.of(values[:, cut:])

    def error(terms):
        return terms.std(axis=1, ddof=1) / np.sqrt(200)

    sd, rms = values.std(axis=1, ddof=1), np.sqrt((values**2).mean(axis=1))
    squares = (values - values.mean(axis=1, keepdims=True)) ** 2
    np.testing.assert_allclose(moments.mean(), [values.mean(axis=1), error(values)], rtol=1e-9)
    np.testing.assert_allclose(moments.standard_deviation(), [sd, error(squares) / (2 * sd)], rtol=1e-9)
    np.testing.assert_allclose(moments.root_mean_square(), [rms, error(values**2) / (2 * rms)], rtol=1e-9)


def test_one_replication_has_no_standard_error():
    moments = RunningMoments.of(np.array([-2.0]))
    np.testing.assert_array_equal([moments.mean(), moments.root_mean_square()], [[-2, np.nan], [2, np.nan]])


@given(cut=st.integers(1, 199), spread=st.sampled_from([0, 1e-9, 1, 1e6]), centre=st.sampled_from([0, -0.3, 7]))
def test_merged_histograms_are_those_of_the_whole(cut, spread, centre):
    values = centre + spread * np.sort(np.random.default_rng(cut).standard_t(2, size=(2, 200)))
    merged = MergeableHistogram.of(values[:, :cut]) + MergeableHistogram.of(values[:, cut:])
    np.testing.assert_array_equal(merged.packed, MergeableHistogram.of(values).packed)
    for row, centres, counts in zip(values, merged.centres, merged.counts, strict=True):
        width = centres[1] - centres[0]
        np.testing.assert_array_equal(counts, np.histogram(row, [*(centres - width / 2), centres[-1] + width / 2])[0])
        assert counts.sum() == 200
        assert np.ptp(row) > 30 * width or spread == 0
