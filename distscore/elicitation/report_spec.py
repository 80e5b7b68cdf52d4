"""The `[report]` table of a job: the forecasters' samples, and what else their file says about each forecaster."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from distscore.core.errors import InputError
from distscore.elicitation.entries import Entries
from distscore.gram.arguments import USUAL_SET_DIMS
from distscore.gram.spec import Intake, SamplesSpec
from distscore.io.catalog import Catalog
from distscore.io.formats import open_store
from distscore.io.labelled import chosen
from distscore.io.tables.listing import is_table


class ReportSpec(SamplesSpec):
    forecaster_dim: str | int | list[str] | None = None  # in a table, a column

    def entries(self, intake: Intake) -> Entries:
        set_dim = USUAL_SET_DIMS if self.forecaster_dim is None else self.forecaster_dim
        return Entries.of_array(self.open("report", intake, set_dim))

    def in_order_of_arrival(self, entries: Entries, catalog: Catalog) -> Entries:
        """A table's reports are read in the order of their names, and a market needs the order of the file."""
        if not is_table(self.path):
            return entries
        dim, labels = entries.dim, self._labelled_rows(entries, catalog).index
        arrivals = labels[np.append(True, labels[1:] != labels[:-1])]
        if arrivals.has_duplicates:
            raise InputError(
                f"In {self.path}, the rows of {arrivals[arrivals.duplicated()][0]} do not lie together. Put the "
                "reports in order of arrival, and if a trader reports twice, let forecaster_dim name a column that "
                "tells the reports apart."
            )
        order = entries.coords[dim].to_index().get_indexer(arrivals)
        return replace(entries, order=order, coords={dim: entries.coords[dim][order]})

    def besides(self, name: str, catalog: Catalog) -> Self:
        """With the samples chosen, where the job left that open, so that they do not include this name."""
        if self.columns or self.variable:
            return self
        if not is_table(self.path):
            store, variable = open_store(self.path, None)
            return self.model_copy(update={"variable": chosen(store, variable, besides=(self.weights, name))})
        table = self.table("report", catalog)
        taken = (name, self.weights, self.forecaster_dim, *USUAL_SET_DIMS)
        columns = table.measures([one for one in taken if isinstance(one, str) and table.has(one)])
        return self.model_copy(update={"columns": columns})

    def by_forecaster(self, name: str, entries: Entries, catalog: Catalog) -> Any:
        """A variable or column with one value for each forecaster."""
        if not is_table(self.path):
            store, _ = open_store(self.path, self.variable)
            values = catalog.array(name, store, chosen(store, name), self.missing_chunks)
            if values.dims != (entries.dim,):
                raise InputError(f"{name!r} in {self.path} must lie along {entries.dim!r} alone, not {values.dims}.")
            return values.copy(data=values.values)
        groups = self._labelled_rows(entries, catalog, name)[name].groupby(level=0)
        if (varies := groups.nunique() > 1).any():
            raise InputError(f"In {self.path}, the rows of {varies.idxmax()} differ in {name!r}. Give one value each.")
        return groups.first()

    def _labelled_rows(self, entries: Entries, catalog: Catalog, *numbers: str) -> Any:
        table = self.table("report", catalog)
        if table.kind(entries.dim) == "number":
            return table.frame([*numbers, entries.dim]).set_index(entries.dim)
        return table.frame(numbers, [entries.dim]).set_index(entries.dim)
