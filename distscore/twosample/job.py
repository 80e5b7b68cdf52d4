"""The `mmd` job."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from distscore.core.errors import InputError
from distscore.engine.layout import Computation
from distscore.gram.arguments import require_sample_dims
from distscore.gram.spec import GramJob, SamplesSpec
from distscore.io.catalog import Catalog
from distscore.twosample.analysis import PermutationOptions, plan_analysis
from distscore.twosample.approximate import USUAL_FREQUENCIES, USUAL_PAIRS_PER_ROW, Approximation, plan_approximate_mmd
from distscore.twosample.matrix import plan_mmd_matrix

USUAL_WITNESS_ROWS = 1000
MOST_WITNESS_ROWS = 10**6

# These need the exact sums of one x and one y.
_KEYS_OF_EXACT_PAIR = ("permutations", "standard_error", "aggregate", "bins", "block_length", "witness_rows")


class MmdJob(GramJob):
    kind: Literal["mmd"]
    x: SamplesSpec
    y: SamplesSpec | None = None
    by: str | None = None
    permutations: int | None = None
    standard_error: bool | None = None
    aggregate: bool | None = None
    bins: int | None = None
    block_length: int | None = None
    witness_rows: int | None = Field(None, ge=0, le=MOST_WITNESS_ROWS)
    approximate: Approximation | None = None
    frequencies: int | None = None
    pairs_per_row: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _aggregate_if_no_kernel(cls, given: Any) -> Any:
        """A test aggregates by default if no kernel is named. That becomes a key, since a recorded job names one."""
        if isinstance(given, dict) and given.get("permutations") and "kernel" not in given:
            return {"aggregate": True, **given}
        return given

    @model_validator(mode="after")
    def _require_compatible_keys(self) -> Self:
        if (self.y is None) == (self.by is None):
            raise InputError("Give either y, to compare it with x, or by, to compare the groups of x.")
        exact_keys = [key for key in _KEYS_OF_EXACT_PAIR if getattr(self, key)]
        for key in ("by", "approximate"):
            if exact_keys and getattr(self, key):
                raise InputError(
                    f"{exact_keys[0]} needs the exact sums of one x and one y, so it cannot go with {key}."
                )
        if self.by and self.approximate:
            raise InputError("Groups are compared exactly, so approximate cannot go with by.")
        is_binned = bool(self.permutations or self.standard_error)
        for key, is_used, needed in [
            ("aggregate", bool(self.permutations), "permutations"),
            ("bins", is_binned, "permutations or standard_error"),
            ("block_length", is_binned, "permutations or standard_error"),
            ("frequencies", self.approximate == "features", 'approximate = "features"'),
            ("pairs_per_row", self.approximate == "pairs", 'approximate = "pairs"'),
        ]:
            if getattr(self, key) and not is_used:
                raise InputError(f"{key} has no effect without {needed}.")
        return self

    def computation(self, catalog: Catalog) -> Computation:
        options = self.sum_options
        intake = self.intake(catalog)
        if self.y is None:
            return plan_mmd_matrix(self.x.split("x", intake, str(self.by)), options)
        x = self.x.open("x", intake)
        y = self.y.open("y", intake)
        for spec in (self.x, self.y):
            require_sample_dims(spec.sample_dim, x, y)
        if self.approximate:
            frequencies = USUAL_FREQUENCIES if self.frequencies is None else self.frequencies
            pairs_per_row = USUAL_PAIRS_PER_ROW if self.pairs_per_row is None else self.pairs_per_row
            return plan_approximate_mmd(x, y, options, self.approximate, frequencies, pairs_per_row)
        test = None
        if self.permutations or self.standard_error:
            test = PermutationOptions(self.permutations or 0, bool(self.aggregate), self.bins, self.block_length)
        witness_rows = USUAL_WITNESS_ROWS if self.witness_rows is None else self.witness_rows
        return plan_analysis(x, y, options, test, witness_rows)
