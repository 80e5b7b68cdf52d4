"""The `mmd` job."""

from typing import Literal

from distscore.data.catalog import Catalog
from distscore.engine.layout import Computation
from distscore.gram.spec import GramJob, SamplesSpec
from distscore.twosample.mmd import compare, mmd_fields, sum_fields


class MmdJob(GramJob):
    kind: Literal["mmd"]
    x: SamplesSpec
    y: SamplesSpec

    def computation(self, catalog: Catalog) -> Computation:
        x, y = self.x.open("x", catalog, self.nan_policy), self.y.open("y", catalog, self.nan_policy)
        return compare(x, y, self.summing, mmd_fields(self.summing) | sum_fields(self.summing), fewest_rows=2)
