"""Names and axis numbers mean the same, and are refused alike, in every function that takes a dimension."""

import itertools

import numpy as np
import pytest
import xarray as xr

import distscore as ds
from distscore.core.dimensions import are_unnamed, broadcasts_to, find_axes, unnamed_dims

DIMS = ("time", "chain", "draw")


@pytest.mark.parametrize(
    ("wanted", "axes"),
    [
        ("chain", (1,)),
        (-1, (2,)),
        (np.int64(-3), (0,)),
        (["draw", 0], (2, 0)),
        (("draw", -1, 2), (2,)),
        ((), ()),
        (None, ()),
    ],
)
def test_axes_come_in_the_order_given_without_repeats(wanted, axes):
    assert find_axes("sample_dim", wanted, "x", DIMS) == axes


@pytest.mark.parametrize(
    ("wanted", "dims", "message"),
    [
        (3, DIMS, r"sample_dim is out of range: there is no axis 3 in x \(3-D\)"),
        ([0, -4], DIMS, "no axis -4"),
        (0, (), "no axis 0"),
        (["chain", "draws"], DIMS, "dimension of x for sample_dim: 'draws'. Did you mean 'draw'"),
        ("time", unnamed_dims(2), "x have no names, so sample_dim must give an axis by its number, not 'time'"),
        (1.0, unnamed_dims(2), "by its number, not 1.0"),
        (np.array([0, 1]), unnamed_dims(2), "by its number"),
    ],
)
def test_errors_name_the_argument_and_the_cause(wanted, dims, message):
    with pytest.raises(ds.InputError, match=message):
        find_axes("sample_dim", wanted, "x", dims)


def test_placeholders_are_not_names():
    assert unnamed_dims(2) == xr.DataArray(np.ones((1, 1))).dims
    assert are_unnamed(("dim_0", "phony_dim_12"))
    assert not are_unnamed(("dim_0", "time"))


def test_broadcasts_to_agrees_with_numpy():
    shapes = [shape for count in range(3) for shape in itertools.product((1, 2, 3), repeat=count)]
    for shape, target in itertools.product(shapes, shapes):
        if broadcasts_to(shape, target):
            np.broadcast_to(np.ones(shape), target)
        else:
            with pytest.raises(ValueError, match=r"broadcast|dimensions"):
                np.broadcast_to(np.ones(shape), target)


RULE = ds.risk.Quadratic()
CALLS = {
    "sample_dim": lambda data, dim: ds.mmd2(data, data, kernel=ds.Energy(), sample_dim=dim),
    "member_dim": lambda data, dim: ds.crps(data, 0.5, member_dim=dim),
    "vector_dims": lambda data, dim: ds.energy_score(data, [0.5, 0.5], member_dim=0, vector_dims=dim),
    "time_dim": lambda data, dim: ds.verification.diebold_mariano(data, time_dim=dim),
    "outcome_dim": lambda data, dim: ds.risk.payoff(data, rule=RULE, outcome_dim=dim),
    "forecaster_dim": lambda data, dim: ds.risk.mean_belief(data, rule=RULE, risk_aversion=1, forecaster_dim=dim),
}


@pytest.mark.parametrize("argument", CALLS)
def test_public_functions_take_a_name_or_a_number(argument):
    call = CALLS[argument]
    labelled = xr.DataArray([[0.2, 0.8], [0.6, 0.4], [0.3, 0.7]], dims=("row", "column"))
    xr.testing.assert_identical(call(labelled, "column"), call(labelled, np.int64(-1)))
    for data, wrong in itertools.product((labelled, labelled.values), (2, "columns")):
        with pytest.raises(ds.InputError, match=argument):
            call(data, wrong)
