"""The parts of a job file that describe sample sets and how to sum a kernel over them."""

import logging
from dataclasses import asdict
from typing import Any, Literal, Self

from pydantic import NonNegativeInt, model_serializer, model_validator

from distscore.data.catalog import Catalog, MissingChunks
from distscore.data.formats import open_store
from distscore.data.labelled import chosen
from distscore.errors import InputError, listed, require_choice
from distscore.gram.arguments import Dims, NanPolicy, Side, side
from distscore.gram.sums import Method, Summing
from distscore.kernels.kernels import KERNELS, Kernel, parameters
from distscore.kernels.pairwise import Precision
from distscore.spec import Job, Place, Spec

log = logging.getLogger(__name__)


class KernelSpec(Spec):
    name: str = "gaussian"
    bandwidth: float | list[float] | Literal["median"] | None = None
    nu: float | None = None
    exponent: float | None = None
    degree: int | None = None
    scale: float | None = None
    offset: float | None = None

    def build(self) -> Kernel:
        require_choice("kernel", self.name, KERNELS)
        given = {key: value for key, value in self if key != "name" and value is not None}
        known = parameters(KERNELS[self.name])
        if stray := [key for key in given if key not in known]:
            raise InputError(f"The {self.name} kernel has no {stray[0]}. It takes: {listed(known)}.")
        return KERNELS[self.name](**given)

    @model_validator(mode="after")
    def _is_a_kernel(self) -> Self:
        self.build()
        return self

    @model_serializer
    def _with_defaults(self) -> dict[str, Any]:
        kernel: Any = self.build()
        return {"name": self.name, **{key: value for key, value in asdict(kernel).items() if value is not None}}


class SamplesSpec(Spec):
    path: Place
    variable: str | None = None
    sample_dim: str | int | list[str] | None = None
    weights: str | None = None  # a variable of the same store
    missing_chunks: MissingChunks = "error"

    def open(self, role: str, catalog: Catalog, nan_policy: NanPolicy, set_dim: Dims = None) -> Side:
        store, name = open_store(self.path, self.variable)
        data = catalog.array(role, store, chosen(store, name, besides=(self.weights,)), self.missing_chunks)
        weights = None
        if self.weights is not None:
            if list(store.variables) == [""]:
                raise InputError(f"{self.path} holds a single array, so it has no variable {self.weights!r}.")
            weights = catalog.array(f"{role} weights", store, chosen(store, self.weights), self.missing_chunks)
        opened = side(role, data, weights=weights, sample_dim=self.sample_dim, set_dim=set_dim, nan_policy=nan_policy)
        log.info("%s", opened)
        return opened


class GramJob(Job):
    kernel: KernelSpec = KernelSpec()
    method: Method = "auto"
    precision: Precision = "float64"
    nan_policy: NanPolicy = "raise"
    seed: NonNegativeInt = 0

    @property
    def summing(self) -> Summing:
        return Summing(self.kernel.build(), self.method, self.precision, self.seed)
