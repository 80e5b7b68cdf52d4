"""The `mmd` command."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option, Typer

from distscore.cli.kernel import KernelOptions
from distscore.cli.running import MissingChunksOption, job_command, split, with_options
from distscore.cli.table import Reading
from distscore.core.errors import InputError

commands = Typer()


@dataclass(frozen=True)
class _Choosing:
    """Which values and rows make up each side."""

    variable: Annotated[str | None, Option(metavar="NAME", help="Needed where a store holds several.")] = None
    y_variable: Annotated[str | None, Option(metavar="NAME", help="Y's variable, if it differs from X's.")] = None
    sample_dim: Annotated[list[str] | None, Option(metavar="DIM", help="The dimension of the rows.")] = None
    columns: Annotated[
        list[str] | None, Option(metavar="NAMES", help="A table's features: a,b or 'p*'. [default: all numbers]")
    ] = None
    x_where: Annotated[list[str] | None, Option(metavar="FILTER", help="Like --where, for X alone.")] = None
    y_where: Annotated[list[str] | None, Option(metavar="FILTER", help="Like --where, for Y alone.")] = None
    weights: Annotated[str | None, Option(metavar="NAME", help="The variable or column of the rows' weights.")] = None
    missing_chunks: MissingChunksOption = None

    def side(
        self, path: str, other: str | None, variable: str | None, where: list[str] | None, reading: Reading
    ) -> dict[str, Any]:
        from distscore.io.tables.table import is_table

        are_for_other = other and is_table(other) and not is_table(path)
        return {
            "path": path,
            "variable": variable,
            "sample_dim": self.sample_dim or None,
            "columns": None if are_for_other else split(self.columns),
            "weights": self.weights,
            "missing_chunks": self.missing_chunks,
            **reading.keys(),
            "where": [*(reading.where or ()), *(where or ())] or None,
        }


@dataclass(frozen=True)
class _Asking:
    """Each option is the job's key of the same name."""

    by: Annotated[str | None, Option(metavar="NAME", help="Compare X's groups by this label or dimension.")] = None
    permutations: Annotated[int | None, Option(metavar="N", help="Test for a difference; 999 is usual.")] = None
    standard_error: Annotated[bool | None, Option("--standard-error", help="Estimate it without a test.")] = None
    aggregate: Annotated[
        bool | None, Option(help="Test over a range of bandwidths. [default: if no kernel is given]")
    ] = None
    bins: Annotated[int | None, Option(metavar="N", help="Permuted bins of the smaller side. [default: 32]")] = None
    block_length: Annotated[int | None, Option(metavar="N", help="Keep N consecutive rows together.")] = None
    witness_rows: Annotated[int | None, Option(metavar="N", help="Rows of each side to rank. [default: 1000]")] = None
    approximate: Annotated[str | None, Option(metavar="features|pairs", help="Estimate in linear time.")] = None
    frequencies: Annotated[int | None, Option(metavar="N", help="Of random features. [default: 1024]")] = None
    pairs_per_row: Annotated[float | None, Option(metavar="N", help="Of sampled pairs. [default: 32]")] = None
    method: Annotated[str | None, Option(metavar="auto|direct", help="direct always visits every pair.")] = None
    precision: Annotated[str | None, Option(metavar="float64|float32", help="Of each pair's arithmetic.")] = None
    nan_policy: Annotated[str | None, Option(metavar="raise|omit", help="omit leaves out rows with a NaN.")] = None
    seed: Annotated[int | None, Option(help="For every random draw. [default: 0]")] = None


@commands.command()
@job_command
@with_options(choosing=_Choosing, kernel_options=KernelOptions, asking=_Asking, reading=Reading)
def mmd(
    choosing: _Choosing,
    kernel_options: KernelOptions,
    asking: _Asking,
    reading: Reading,
    x: Annotated[str, Argument(metavar="X", help="A Zarr store, NetCDF or .npy file, or a table; a path or URL.")],
    y: Annotated[str | None, Argument(metavar="[Y]", help="The samples to compare with X.")] = None,
) -> dict[str, Any]:
    """Compare two sample sets, or the groups of one, by their squared MMD."""
    if y is None and ((choosing.x_where and choosing.y_where) or choosing.y_variable):
        y = x
    if y is None and (asking.by is None or choosing.y_where):
        raise InputError("Give Y, or split X: in two with --x-where and --y-where, or into groups with --by.")
    return {
        "kind": "mmd",
        "x": choosing.side(x, y, choosing.variable, choosing.x_where, reading),
        "y": y and choosing.side(y, x, choosing.y_variable or choosing.variable, choosing.y_where, reading),
        "kernel": kernel_options.keys(),
        **vars(asking),
    }
