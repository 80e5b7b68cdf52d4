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
class _SideOptions:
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

    def side_keys(
        self, path: str, other_path: str | None, variable: str | None, where: list[str] | None, reading: Reading
    ) -> dict[str, Any]:
        """The job's table for one side. `where` holds the filters for this side alone."""
        from distscore.io.tables.listing import is_table

        # Where a store is compared with a table, --columns is about the table.
        are_columns_for_other = other_path and is_table(other_path) and not is_table(path)
        filters = [*(reading.where or ()), *(where or ())]
        return {
            "path": path,
            "variable": variable,
            "sample_dim": self.sample_dim or None,
            "columns": None if are_columns_for_other else split(self.columns),
            "weights": self.weights,
            "missing_chunks": self.missing_chunks,
            **reading.keys(),
            "where": filters or None,
        }


@dataclass(frozen=True)
class _AnalysisOptions:
    """What to compute. Each option is the job's key of the same name."""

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
    device: Annotated[str | None, Option(metavar="cpu|gpu", help="Where pairs are summed. [default: cpu]")] = None
    nan_policy: Annotated[str | None, Option(metavar="raise|omit", help="omit leaves out rows with a NaN.")] = None
    seed: Annotated[int | None, Option(help="For every random draw. [default: 0]")] = None


@commands.command()
@job_command
@with_options(sides=_SideOptions, kernel_options=KernelOptions, analysis=_AnalysisOptions, reading=Reading)
def mmd(
    sides: _SideOptions,
    kernel_options: KernelOptions,
    analysis: _AnalysisOptions,
    reading: Reading,
    x: Annotated[str, Argument(metavar="X", help="A Zarr store, NetCDF or .npy file, or a table; a path or URL.")],
    y: Annotated[str | None, Argument(metavar="[Y]", help="The samples to compare with X.")] = None,
) -> dict[str, Any]:
    """Compare two sample sets, or the groups of one, by their squared MMD."""
    if y is None and ((sides.x_where and sides.y_where) or sides.y_variable):
        y = x  # two parts of one file
    if y is None and (analysis.by is None or sides.y_where):
        raise InputError("Give Y, or split X: in two with --x-where and --y-where, or into groups with --by.")
    x_keys = sides.side_keys(x, y, sides.variable, sides.x_where, reading)
    y_keys = None
    if y is not None:
        y_variable = sides.y_variable or sides.variable
        y_keys = sides.side_keys(y, x, y_variable, sides.y_where, reading)
    return {"kind": "mmd", "x": x_keys, "y": y_keys, "kernel": kernel_options.keys(), **vars(analysis)}
