"""The `mmd` job."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from distscore.core.errors import InputError
from distscore.engine.layout import Computation
from distscore.gram.spec import GramJob, SamplesSpec
from distscore.io.catalog import Catalog
from distscore.twosample.analysis import Testing, examine
from distscore.twosample.approximate import USUAL_FREQUENCIES, USUAL_PAIRS_PER_ROW, Approximation, approximate
from distscore.twosample.matrix import compare_groups

USUAL_WITNESS_ROWS, MOST_WITNESS_ROWS = 1000, 10**6

_EXACT_PAIR = ("permutations", "standard_error", "aggregate", "bins", "block_length", "witness_rows")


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
    def _aggregates_without_a_kernel(cls, given: Any) -> Any:
        """Recorded as a key, since the recorded job always has a kernel."""
        is_default_test = isinstance(given, dict) and given.get("permutations") and "kernel" not in given
        return {"aggregate": True, **given} if is_default_test else given

    @model_validator(mode="after")
    def _asks_for_one_thing(self) -> Self:
        if (self.y is None) == (self.by is None):
            raise InputError("Give either y, to compare it with x, or by, to compare the groups of x.")
        for key in ("by", "approximate"):
            if getattr(self, key) and (stray := [other for other in _EXACT_PAIR if getattr(self, other)]):
                raise InputError(f"{stray[0]} needs the exact sums of one x and one y, so it cannot go with {key}.")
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
        if self.y is None:
            return compare_groups(self.x.split("x", self.intake(catalog), str(self.by)), self.summing)
        x, y = self.x.open("x", self.intake(catalog)), self.y.open("y", self.intake(catalog))
        if self.approximate:
            frequencies = USUAL_FREQUENCIES if self.frequencies is None else self.frequencies
            pairs = USUAL_PAIRS_PER_ROW if self.pairs_per_row is None else self.pairs_per_row
            return approximate(x, y, self.summing, self.approximate, frequencies, pairs)
        testing = None
        if self.permutations or self.standard_error:
            testing = Testing(self.permutations or 0, bool(self.aggregate), self.bins, self.block_length)
        return examine(
            x, y, self.summing, testing, USUAL_WITNESS_ROWS if self.witness_rows is None else self.witness_rows
        )
