"""The options for reading a table, which every command that takes one shares."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option


@dataclass(frozen=True)
class Reading:
    """Add these to a command with `with_options(reading=Reading)`."""

    where: Annotated[
        list[str] | None, Option(metavar="FILTER", help="Keep a table's rows with model=a,b or model!=c or lead<=2.")
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook that has several.")] = None
    header: Annotated[bool | None, Option(help="Whether a first row of numbers names the columns.")] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="A table's decimal mark.")] = None
    dates: Annotated[str | None, Option(metavar="ORDER", help="day-first or month-first, for 01/02/2024.")] = None

    def keys(self) -> dict[str, Any]:
        """The keys of a `TableSpec`, besides its path."""
        return {**vars(self), "where": self.where or None}
