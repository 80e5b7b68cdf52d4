"""A grid of parameters, in which each list is a dimension of the result."""

import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError
from distscore.engine.layout import Field, Layout

Cell: TypeAlias = Mapping[str, Any]  # one value of each parameter

MOST_CELLS = 10_000
MOST_VALUES = 2**27


@dataclass(frozen=True)
class ParameterGrid:
    """Every combination of some parameters' values, in C order.

    A number is its own label, and any other value is labelled by its `str`.
    """

    parameters: Mapping[str, Any]

    def __post_init__(self) -> None:
        if len(self) > MOST_CELLS:
            raise InputError(f"This sweep has {len(self):,} cells, and the limit is {MOST_CELLS:,}. Split it.")
        for name, labels in self.coords.items():
            if not len(labels):
                raise InputError(f"The list for {name} is empty. Give it at least one value.")
            label, times = Counter(labels.tolist()).most_common(1)[0]
            if times > 1:
                raise InputError(f"The list for {name} holds {label} more than once. Remove the repeats.")

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(name for name, value in self.parameters.items() if isinstance(value, list))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.parameters[dim]) for dim in self.dims)

    @property
    def coords(self) -> dict[str, Array]:
        return {dim: _labels(self.parameters[dim]) for dim in self.dims}

    def __len__(self) -> int:
        return min(prod(self.shape), 2**62)  # `len` overflows beyond a machine word

    def __getitem__(self, number: int) -> Cell:
        positions = zip(self.dims, np.unravel_index(number, self.shape), strict=True)
        return {**self.parameters, **{dim: self.parameters[dim][position] for dim, position in positions}}

    def __iter__(self) -> Iterator[Cell]:
        dims = self.dims
        for values in itertools.product(*(self.parameters[dim] for dim in dims)):
            yield {**self.parameters, **dict(zip(dims, values, strict=True))}

    def key(self, cell: Cell) -> str:
        """A name for the cell that follows from its labels, and so stays the same when other cells are added."""
        labels = sorted((dim, str(cell[dim])) for dim in self.dims)
        return hashlib.sha256(json.dumps(labels).encode()).hexdigest()[:24]

    def product(self, inner: "ParameterGrid") -> "ParameterGrid":
        """Return the grid that has every cell of `inner` within each cell of this one."""
        return ParameterGrid({**self.parameters, **inner.parameters})

    def layout(self, fields: Mapping[str, Field], **own: int | Sequence[Any] | Array) -> Layout:
        """The layout of results over this grid and an experiment's `own` dimensions, each a size or its labels."""
        coords = self.coords | {dim: _labels(labels) for dim, labels in own.items() if not isinstance(labels, int)}
        sizes = {dim: size for dim, size in own.items() if isinstance(size, int)}
        layout = Layout(fields, sizes | {dim: len(labels) for dim, labels in coords.items()}, coords)
        values = sum(prod(layout.shape(name)) for name in fields)
        if values > MOST_VALUES:
            raise InputError(
                f"The result of this sweep would hold {values:,} values, and the limit is {MOST_VALUES:,}. "
                "Keep fewer replications, or split the sweep."
            )
        return layout


def _labels(values: Sequence[Any] | Array) -> Array:
    if all(isinstance(value, int | float | np.number) for value in values):
        return np.array(values)
    return np.array([str(value) for value in values], object)
