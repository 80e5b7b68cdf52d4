"""The names, dimensions and labels of a plan's results, known before it runs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from distscore.core.arrays import is_lazy
from distscore.engine import eager
from distscore.engine.plan import Inputs, PartialResult, Plan, Result
from distscore.engine.tiled import TiledStage

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Field:
    """One variable of a result."""

    dims: tuple[str, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    dtype: str = "float64"
    is_coordinate: bool = False
    is_detail: bool = False  # stored, but printed only on request

    @property
    def stored_attrs(self) -> dict[str, Any]:
        return {**self.attrs, "detail": 1} if self.is_detail else dict(self.attrs)


@dataclass(frozen=True)
class Layout:
    """The variables of a result, the sizes of their dimensions, and their labels."""

    fields: Mapping[str, Field]
    sizes: Mapping[str, int]
    coords: Mapping[str, Any] = field(default_factory=dict)

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.sizes[dim] for dim in self.fields[name].dims)

    def shaped(self, values: Mapping[str, Any]) -> PartialResult:
        """The values of the fields, each with its own type and shape."""
        return {name: values[name].astype(about.dtype).reshape(self.shape(name)) for name, about in self.fields.items()}

    def dataset(self, values: Mapping[str, Any]) -> "xr.Dataset":
        import xarray as xr

        variables = {name: (about.dims, values[name], about.stored_attrs) for name, about in self.fields.items()}
        coordinates = [name for name, about in self.fields.items() if about.is_coordinate]
        return xr.Dataset(variables, self.coords).set_coords(coordinates)


@dataclass(frozen=True)
class Computation:
    """A plan and the layout of its results: the one thing behind both a Python function and a job."""

    plan: Plan[PartialResult]
    layout: Layout

    def values(self) -> dict[str, Any]:
        """Dask arrays if any input is lazy, and otherwise NumPy arrays, computed now."""
        layout = self.layout
        plan = self.plan.then(layout.shaped)
        if not any(map(is_lazy, plan.inputs.values())):
            return eager.compute(plan)
        from distscore.engine import lazy

        return lazy.arrays(plan, {name: (layout.shape(name), about.dtype) for name, about in layout.fields.items()})

    def dataset(self) -> "xr.Dataset":
        return self.layout.dataset(self.values())

    def variable(self, name: str, *, labelled: bool) -> Any:
        """One result: a DataArray if `labelled`, and otherwise a Dask array, a NumPy array or a NumPy number."""
        if labelled:
            return self.dataset()[name]
        value = self.values()[name]
        return value if is_lazy(value) else value[()]

    def as_job(self) -> "Plan[xr.Dataset]":
        return self.plan.then(self.layout.shaped).then(self.layout.dataset)


def tiled_values(stage: TiledStage, inputs: Inputs, read_once: Collection[str] = ()) -> dict[str, Any]:
    """Dask arrays if any input is lazy, and otherwise NumPy arrays, computed now."""
    if not any(map(is_lazy, inputs.values())):
        return eager.compute_tiles(stage, inputs)
    from distscore.engine import lazy

    return lazy.tiled_arrays(stage, inputs, read_once)


def computed(plan: Plan[Result]) -> Result:
    """The result now. If any input is lazy, Dask's current scheduler does the work."""
    if not any(map(is_lazy, plan.inputs.values())):
        return eager.compute(plan)
    from distscore.engine import lazy

    result: Result = lazy.delayed(plan).compute()
    return result
