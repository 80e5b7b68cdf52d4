"""The `query` command."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

commands = Typer()


@commands.command()
def query(
    store: Annotated[str, Argument(metavar="OUT", help="A result store.")],
    names: Annotated[list[str] | None, Option("--var", metavar="NAME", help="A variable to print.")] = None,
    selections: Annotated[list[str] | None, Option("--sel", metavar="DIM=VALUE", help="Keep one label.")] = None,
    dims: Annotated[list[str] | None, Option("--mean", metavar="DIM", help="Average over a dimension.")] = None,
    form: Annotated[Literal["table", "csv", "json"], Option("--format")] = "table",
) -> None:
    """Print values from a result store."""
    from distscore.engine.results import open_results
    from distscore.report.select import averaged, headline, selected
    from distscore.report.table import written

    result = selected(open_results(store), selections or ())
    print(written(averaged(result, names or headline(result), dims or ()), form))
