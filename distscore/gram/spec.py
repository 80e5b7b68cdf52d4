"""The parts of a job file that describe sample sets and how to sum a kernel over them."""

import logging
from dataclasses import asdict
from typing import Any, Literal, NamedTuple, Self

from pydantic import NonNegativeInt, model_serializer, model_validator

from distscore.core.arrays import as_list
from distscore.core.dimensions import Dims
from distscore.core.errors import InputError, listed, require_choice
from distscore.gram.arguments import USUAL_SET_DIMS, NanPolicy, Side, make_side
from distscore.gram.devices import DeviceName
from distscore.gram.plan import Method, SumOptions
from distscore.gram.splits import Split, split_by_dimension, split_by_labels
from distscore.io.catalog import Catalog, MissingChunks
from distscore.io.formats import open_store
from distscore.io.labelled import chosen
from distscore.io.tables.listing import is_table
from distscore.io.tables.matrix import TableMatrix
from distscore.io.tables.table import Table
from distscore.kernels.custom import Delta
from distscore.kernels.kernels import KERNELS, Kernel, parameters
from distscore.kernels.pairwise import Precision
from distscore.labels.spellings import warn_if_alike
from distscore.spec import ComputedJob, Spec, TableSpec

log = logging.getLogger(__name__)

_KERNELS: dict[str, type[Kernel]] = {**KERNELS, "delta": Delta}


class KernelSpec(Spec):
    name: str = "gaussian"
    bandwidth: float | list[float] | Literal["median"] | None = None
    nu: float | None = None
    exponent: float | None = None
    degree: int | None = None
    scale: float | None = None
    offset: float | None = None

    def build(self) -> Kernel:
        require_choice("kernel", self.name, _KERNELS)
        given = {key: value for key, value in self if key != "name" and value is not None}
        known = parameters(_KERNELS[self.name])
        if stray := [key for key in given if key not in known]:
            raise InputError(f"The {self.name} kernel has no {stray[0]}. It takes: {listed(known) or 'nothing'}.")
        return _KERNELS[self.name](**given)

    @model_validator(mode="after")
    def _is_a_kernel(self) -> Self:
        self.build()
        return self

    @model_serializer
    def _with_defaults(self) -> dict[str, Any]:
        kernel: Any = self.build()
        return {"name": self.name, **{key: value for key, value in asdict(kernel).items() if value is not None}}


class Intake(NamedTuple):
    """How a job takes in all of its sample sets."""

    catalog: Catalog
    nan_policy: NanPolicy
    are_categories: bool  # so that a table's text will do


class SamplesSpec(TableSpec):
    """A store, or a table."""

    variable: str | None = None
    sample_dim: str | int | list[str] | None = None
    columns: list[str] | None = None  # names or patterns
    weights: str | None = None  # a variable of the same store, or a column
    missing_chunks: MissingChunks = "error"

    def open(self, role: str, intake: Intake, set_dim: Dims = None) -> Side:
        """In a table, `set_dim` names the column that tells sets apart."""
        if not is_table(self.path):
            return self._side(role, *self._stored(role, intake.catalog), self.sample_dim, set_dim, intake.nan_policy)
        table = self.table(role, intake.catalog)
        names = list(map(str, as_list(set_dim)))
        names = [name for name in names if table.has(name)][:1] if set_dim is USUAL_SET_DIMS else names
        if len(names) > 1:
            raise InputError(f"One column of {self.path} must tell the sets apart, not {listed(names)}.")
        matrix = self._matrix(table, names[0] if names else None, intake)
        if matrix.label is None:
            return self._in_order(role, matrix, intake.nan_policy)
        points, weights = matrix.sets("points"), matrix.sets("weights")
        return self._side(role, points, weights, "sample", matrix.label.column, intake.nan_policy)

    def split(self, role: str, intake: Intake, by: str) -> Split:
        """`by` is a column; or in a store a dimension, a coordinate or a variable."""
        if is_table(self.path):
            matrix = self._matrix(self.table(role, intake.catalog), by, intake)
            return split_by_labels(self._in_order(role, matrix, intake.nan_policy), matrix.rows("labels"), matrix.names)
        data, weights = self._stored(role, intake.catalog, besides=by)
        if by in data.dims:
            return split_by_dimension(self._side(role, data, weights, self.sample_dim, by, intake.nan_policy))
        store, _ = open_store(self.path, self.variable)
        require_choice(f"dimension or variable of {self.path}:", by, dict.fromkeys([*data.dims, *store.variables]))
        labels = intake.catalog.array(f"{role} labels", store, by, self.missing_chunks)
        return split_by_labels(self._side(role, data, weights, self.sample_dim, None, intake.nan_policy), labels)

    def _stored(self, role: str, catalog: Catalog, besides: str | None = None) -> tuple[Any, Any]:
        if self.where:
            raise InputError(f"Only a table's rows can be filtered, and {self.path} is not a table.")
        if self.columns:
            raise InputError(f"Only a table has columns, and {self.path} is not a table.")
        store, name = open_store(self.path, self.variable)
        data = catalog.array(role, store, chosen(store, name, besides=(self.weights, besides)), self.missing_chunks)
        if self.weights is None:
            return data, None
        if list(store.variables) == [""]:
            raise InputError(f"{self.path} holds a single array, so it has no variable {self.weights!r}.")
        return data, catalog.array(f"{role} weights", store, chosen(store, self.weights), self.missing_chunks)

    def _matrix(self, table: Table, label: str | None, intake: Intake) -> TableMatrix:
        """Unless they are named, the columns that pick, weigh or label the rows are not features."""
        if self.columns:
            columns = table.matching(self.columns)
        elif self.variable:
            columns = [table.column(self.variable)]
        else:
            columns = table.measures([name for name in (self.weights, label) if name])
        log.info("The features in %s are: %s.", self.path, listed(columns))
        matrix = TableMatrix.of(table, columns, self.weights, label, are_categories=intake.are_categories)
        warn_if_alike(str(label), matrix.names.tolist())
        return matrix

    def _in_order(self, role: str, matrix: TableMatrix, nan_policy: NanPolicy) -> Side:
        weights = matrix.rows("weights") if matrix.weights else None
        return self._side(role, matrix.rows("points"), weights, "sample", None, nan_policy)

    def _side(self, role: str, data: Any, weights: Any, sample_dim: Dims, set_dim: Dims, nan_policy: NanPolicy) -> Side:
        opened = make_side(role, data, weights=weights, sample_dim=sample_dim, set_dim=set_dim, nan_policy=nan_policy)
        log.info("%s", opened)
        return opened


class GramJob(ComputedJob):
    kernel: KernelSpec = KernelSpec()
    method: Method = "auto"
    precision: Precision = "float64"
    device: DeviceName = "cpu"
    nan_policy: NanPolicy = "raise"
    seed: NonNegativeInt = 0

    @property
    def sum_options(self) -> SumOptions:
        return SumOptions(self.kernel.build(), self.method, self.precision, self.seed, self.device)

    def intake(self, catalog: Catalog) -> Intake:
        return Intake(catalog, self.nan_policy, self.kernel.name == "delta")
