"""What the specs of all job files share: strict keys, paths relative to the file, and errors in plain words."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import xarray as xr
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from distscore.core.errors import InputError, unknown
from distscore.core.paths import place
from distscore.engine.layout import Computation
from distscore.engine.plan import Plan
from distscore.io.catalog import Catalog
from distscore.io.tables.listing import table_files
from distscore.io.tables.parts import Decimal, TableOptions
from distscore.io.tables.table import Table
from distscore.labels.dates import DateOrder
from distscore.labels.selection import Filter


def _resolved(given: str, info: ValidationInfo) -> str:
    return place(given, (info.context or {}).get("base"))


def _written(location: str, info: SerializationInfo) -> str:
    return "" if (info.context or {}).get("without_places") else location


Place = Annotated[str, AfterValidator(_resolved), PlainSerializer(_written)]


class Spec(BaseModel):
    """A table of a job file."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return given

    @classmethod
    def parse(cls, given: Mapping[str, Any], base: Path | None = None) -> Self:
        try:
            return cls.model_validate(given, context={"base": base})
        except ValidationError as error:
            raise InputError(_explained(error.errors(), given)) from None


class TableSpec(Spec):
    """The keys for an input that may be a table. All but the path and filters settle what a file leaves unclear."""

    path: Place
    where: list[str] | None = None
    sheet: str | None = None
    header: bool | None = None
    decimal: Decimal | None = None
    dates: DateOrder | None = None

    def table(self, role: str, catalog: Catalog) -> Table:
        """The table at `path`, as one of the job's inputs."""
        return self.unfiltered_table(role, catalog).where(list(map(Filter.parse, self.where or ())))

    def unfiltered_table(self, role: str, catalog: Catalog) -> Table:
        table = Table.of(self.path, table_files(self.path), self.table_options)
        locations = [file.location for file in table.files]
        if locations == [self.path]:
            catalog.watch_place(role, self.path)
        else:
            catalog.watch_files(role, locations)
        return table

    @property
    def table_options(self) -> TableOptions:
        return TableOptions(self.sheet, self.header, self.decimal, self.dates)


class Job(Spec, ABC):
    """A kind of job: its keys, and the plan that they describe."""

    kind: str
    output: Place | None = None

    @abstractmethod
    def plan(self, catalog: Catalog) -> Plan[xr.Dataset]:
        """Open the inputs through the catalog, check them, and plan the work."""

    def resolved(self) -> dict[str, Any]:
        """The job with its defaults, as a job file's keys."""
        return self.model_dump(mode="json", exclude_none=True)

    def settings(self) -> dict[str, Any]:
        """What decides the result. Where the files lie does not."""
        return self.model_dump(mode="json", exclude_none=True, exclude={"output"}, context={"without_places": True})


class ComputedJob(Job, ABC):
    """One whose result has a layout that is known before it runs, as that of a Python function is."""

    @abstractmethod
    def computation(self, catalog: Catalog) -> Computation: ...

    def plan(self, catalog: Catalog) -> Plan[xr.Dataset]:
        return self.computation(catalog).as_job()


def _explained(errors: list[ErrorDetails], given: Mapping[str, Any]) -> str:
    """One sentence for each key. A key that takes several types has an error for each."""
    by_key: dict[str, list[ErrorDetails]] = {}
    for error in errors:
        by_key.setdefault(_key(error, given), []).append(error)
    return " ".join(_sentence(key, group) for key, group in by_key.items())


def _key(error: ErrorDetails, given: Any) -> str:
    """The dotted key, without the names of types that pydantic puts among its parts."""
    parts = []
    for part in error["loc"]:
        if (isinstance(given, Mapping) and part in given) or (isinstance(given, list) and isinstance(part, int)):
            given = given[part]  # type: ignore[index]
            parts.append(part)
    if error["type"] == "missing":
        parts.append(error["loc"][-1])
    return ".".join(map(str, parts))


def _sentence(key: str, errors: list[ErrorDetails]) -> str:
    for error in errors:
        if error["type"] == "missing":
            return f"The key {key} is missing."
        if error["type"] == "value_error":
            return f"In {key}: {error['ctx']['error']}" if key else str(error["ctx"]["error"])
    wanted = (
        "a table" if error["type"] == "model_type" else error["msg"].removeprefix("Input should be ")
        for error in errors
    )
    # What was given for a table may be a URL with a password in it.
    given = "" if "://" in repr(errors[0]["input"]) else f", not {errors[0]['input']!r:.80}"
    return f"The key {key} must be {' or '.join(dict.fromkeys(wanted))}{given}."
