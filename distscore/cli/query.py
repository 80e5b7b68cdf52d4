"""The commands that show results: `query` and `report`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from distscore.cli.running import split

commands = Typer()

Selections = Annotated[
    list[str] | None,
    Option("--sel", metavar="DIM=VALUE", help="Keep labels: lead=3, model=a,b, lead=0..5 or, for the nearest, lat~48."),
]


@commands.command()
def query(
    stores: Annotated[list[str], Argument(metavar="OUT...", help="A result store, or several to compare.")],
    names: Annotated[list[str] | None, Option("--var", metavar="NAME", help="A variable to print.")] = None,
    selections: Selections = None,
    mean: Annotated[list[str] | None, Option(metavar="DIM", help="Average, by the stored weights.")] = None,
    least: Annotated[list[str] | None, Option("--min", metavar="DIM", help="Take the least value.")] = None,
    most: Annotated[list[str] | None, Option("--max", metavar="DIM", help="Take the greatest value.")] = None,
    sort: Annotated[str | None, Option(metavar="COLUMN", help="Sort the rows, lowest first.")] = None,
    descending: Annotated[bool, Option("--descending", help="Sort highest first.")] = False,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Print only the first rows.")] = None,
    form: Annotated[Literal["table", "csv", "json"], Option("--format")] = "table",
) -> None:
    """Print values from result stores. With no options, summarise one."""
    from distscore.engine.store.results import open_results
    from distscore.report.query import Query, answered
    from distscore.report.table import RowOrder

    asked = Query(*(tuple(given or ()) for given in (split(names), selections, mean, least, most)))
    results = {store: open_results(store) for store in stores}
    sys.stdout.writelines(answered(results, asked, form, RowOrder(sort, descending, limit)))


@commands.command()
def report(
    store: Annotated[str, Argument(metavar="OUT", help="A result store.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The page to write.")] = Path("report.html"),
    selections: Selections = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a file that is not a report.")] = False,
) -> None:
    """Write a result as one HTML page, with its plots."""
    from distscore.engine.store.results import open_results
    from distscore.report.page import write_report
    from distscore.report.select import selected

    write_report(selected(open_results(store), selections or ()), output, overwrite=overwrite)
    print(output)
