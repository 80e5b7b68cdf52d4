"""What a re-run needs in order to reuse a unit: it keeps its rows as the input grows, and declares all it reads."""

from functools import reduce

import dask.array as da
import numpy as np
import pytest

import distscore as ds
from distscore.gram import samples
from distscore.gram.arguments import make_side
from distscore.gram.devices import Cpu
from distscore.gram.plan import SumOptions
from distscore.gram.splits import split_by_labels
from distscore.twosample.analysis import PermutationOptions, plan_analysis
from distscore.twosample.approximate import plan_approximate_mmd
from distscore.twosample.matrix import plan_mmd_matrix
from distscore.twosample.mmd import plan_mmd
from distscore.twosample.witness import plan_witness
from tests.gram.test_linear import prefer_fast_methods

GAUSSIAN = SumOptions(ds.Gaussian(1.0))


def zeros(name, *shape, **options):
    return make_side(name, da.zeros(shape, chunks=-1), **options)


def two_sides(rows, features):
    return zeros("x", rows, features), zeros("y", rows, features)


PLANS = {
    "pairs": lambda rows: plan_mmd(*two_sides(rows, 32), GAUSSIAN, {}),
    "median": lambda rows: plan_mmd(*two_sides(rows, 32), SumOptions(ds.Gaussian()), {}),
    "sketches": lambda rows: plan_mmd(*two_sides(10 * rows, 3), GAUSSIAN, {}),
    "counts": lambda rows: plan_mmd(*two_sides(rows, 32), SumOptions(ds.Delta()), {}),
    "many sets": lambda rows: plan_mmd(zeros("x", rows // 100, 100, 32, set_dim=0), zeros("y", 500, 32), GAUSSIAN, {}),
    "bins": lambda rows: plan_analysis(*two_sides(rows, 32), GAUSSIAN, PermutationOptions(99), witness_rows=1000),
    "groups": lambda rows: plan_mmd_matrix(split_by_labels(zeros("x", rows, 32), np.arange(rows) % 7), GAUSSIAN),
    "witness": lambda rows: plan_witness(*two_sides(5000, 32), zeros("at", rows, 32), GAUSSIAN),
    "features": lambda rows: plan_approximate_mmd(*two_sides(rows, 32), GAUSSIAN, "features", 1024, 1),
}


def reads_by_unit(stage):
    return {repr(list(stage.reads(unit))) for unit in range(stage.units)}


@pytest.mark.parametrize("name", PLANS)
def test_appending_rows_keeps_the_spans_of_nearly_all_units(name):
    """Only a unit that reads the last rows of an input may change."""
    before, after = (PLANS[name](rows).plan for rows in (1_000_000, 1_010_000))
    ends = {name: source.shape[0] for name, source in before.inputs.items()}
    grown = {name for name, source in after.inputs.items() if source.shape[0] > ends[name]}
    kept = 0
    for old, new in zip(before.stages, after.stages, strict=True):
        new_reads = reads_by_unit(new)
        for unit in range(old.units):
            reads = list(old.reads(unit))
            if repr(reads) in new_reads:
                kept += 1
            else:
                assert any(box[0].stop == ends[source] for source, box in reads if source in grown), (old.name, unit)
    assert kept > 0.75 * sum(stage.units for stage in before.stages)


def test_the_length_of_panels_seldom_changes():
    sizes = (100_000 * 1.01 ** np.arange(300)).astype(int)  # up to twenty times as many rows
    first_units = set()
    for rows in sizes.tolist():
        stages = {stage.name: stage for stage in PLANS["pairs"](rows).plan.stages}
        first_units.add(repr([stages[name].spans(0) for name in ("x with y", "x with x")]))
    assert len(first_units) <= 8


@pytest.mark.parametrize("rows", [1100, 1500, 2100, 3000, 4200, 6000, 8300, 12_000, 16_500])
def test_small_inputs_keep_two_cores_busy(rows):
    finished = [0, 0]
    for stage in PLANS["pairs"](rows).plan.stages[2:]:
        for unit in range(stage.units):
            x, y = stage.spans(unit)
            pairs = (x.stop - x.start) * (y.stop - y.start)
            if stage.x is stage.y and x == y:
                pairs /= 2
            finished[np.argmin(finished)] += pairs
    assert max(finished) < 0.55 * sum(finished)


class DeclaredBoxes:
    """An input that can be read only within some boxes."""

    def __init__(self, values, boxes):
        self._values = values
        self._boxes = boxes

    def __getitem__(self, box):
        def holds(outer):
            return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(outer, box, strict=True))

        assert any(holds(outer) for outer in self._boxes), f"{box} is not within {self._boxes}"
        return self._values[box]


def run_within_declared_reads(plan):
    known = {}
    for stage in plan.stages:
        given = {name: known[name] for name in stage.needs}
        known[stage.name] = {}
        if not stage.wanted(given):
            continue
        results = []
        for unit in range(stage.units):
            boxes = {}
            for name, box in stage.reads(unit):
                boxes.setdefault(name, []).append(box)
            inputs = {name: DeclaredBoxes(plan.inputs[name], boxes[name]) for name in boxes}
            results.append(stage.run(unit, inputs, given))
        known[stage.name] = stage.conclude(reduce(stage.merge, results), given)
    return plan.finish(known)


@pytest.fixture
def sides(rng, monkeypatch):
    """Three sides of many panels, with rows along two axes, of which some do not count."""
    monkeypatch.setattr(samples, "BLOCK_BYTES", 24 * 100)
    monkeypatch.setattr(Cpu, "most_block_rows", 90)
    monkeypatch.setattr(Cpu, "fewest_panel_rows", 100)
    monkeypatch.setattr("distscore.gram.pairs.unit_seconds", lambda total: 0)
    values = rng.normal(size=(3, 9, 100)).round(1)
    values[:, ::2, ::7] = np.nan
    options = {"sample_dim": (0, 1), "nan_policy": "omit"}
    x = make_side("x", values[0], weights=rng.uniform(size=(9, 100)), **options)
    return x, make_side("y", values[1], **options), make_side("at", values[2], **options)


@pytest.mark.parametrize(
    ("kernel", "method"),
    [
        (ds.Matern(), "direct"),
        (ds.Gaussian(), "fourier"),
        (ds.Laplace(), "sorted"),
        (ds.Polynomial(), "moments"),
        (ds.Delta(), "counts"),
    ],
)
def test_exact_units_read_only_what_they_declare(rng, monkeypatch, sides, kernel, method):
    prefer_fast_methods(monkeypatch, block_rows=150)
    x, y, at = sides
    options = SumOptions(kernel)
    for computation in [
        plan_analysis(x, y, options, None, witness_rows=50),
        plan_analysis(x, y, options, PermutationOptions(0, bins=4)),
        plan_witness(x, y, at, options),
        plan_mmd_matrix(split_by_labels(x, rng.integers(3, size=(9, 100))), options),
    ]:
        assert run_within_declared_reads(computation.plan)["method"] == method


@pytest.mark.parametrize("estimator", ["pairs", "features"])
def test_approximate_units_read_only_what_they_declare(sides, estimator):
    x, y, _ = sides
    computation = plan_approximate_mmd(x, y, SumOptions(ds.Gaussian()), estimator, 16, 2)
    assert np.isfinite(run_within_declared_reads(computation.plan)["mmd2"]).all()
