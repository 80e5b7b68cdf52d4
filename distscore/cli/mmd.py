"""The `mmd` command."""

from typing import Annotated, Any

from typer import Argument, Option, Typer

from distscore.cli.kernel import BandwidthOption, DegreeOption, ExponentOption, KernelOption, NuOption, bandwidth_key
from distscore.cli.running import MissingChunksOption, job_command

commands = Typer()


@commands.command()
@job_command
def mmd(
    x: Annotated[str, Argument(metavar="X", help="A Zarr store, NetCDF file or .npy file; a path or URL.")],
    y: Annotated[str, Argument(metavar="Y", help="The samples to compare with X.")],
    variable: Annotated[str | None, Option(metavar="NAME", help="Needed where a store holds several.")] = None,
    y_variable: Annotated[str | None, Option(metavar="NAME", help="Y's variable, if it differs from X's.")] = None,
    sample_dim: Annotated[list[str] | None, Option(metavar="DIM", help="The dimension of the rows.")] = None,
    weights: Annotated[str | None, Option(metavar="NAME", help="The variable that holds the rows' weights.")] = None,
    kernel: KernelOption = None,
    bandwidth: BandwidthOption = None,
    nu: NuOption = None,
    exponent: ExponentOption = None,
    degree: DegreeOption = None,
    method: Annotated[str | None, Option(metavar="auto|direct", help="direct always visits every pair.")] = None,
    precision: Annotated[str | None, Option(metavar="float64|float32", help="Of each pair's arithmetic.")] = None,
    nan_policy: Annotated[str | None, Option(metavar="raise|omit", help="omit leaves out rows with a NaN.")] = None,
    missing_chunks: MissingChunksOption = None,
    seed: Annotated[int | None, Option(help="For every random draw. [default: 0]")] = None,
) -> dict[str, Any]:
    """Compare two sample sets by their squared MMD."""
    both = {"sample_dim": sample_dim or None, "weights": weights, "missing_chunks": missing_chunks}
    return {
        "kind": "mmd",
        "x": {"path": x, "variable": variable, **both},
        "y": {"path": y, "variable": y_variable or variable, **both},
        "kernel": {
            "name": kernel,
            "bandwidth": bandwidth_key(bandwidth),
            "nu": nu,
            "exponent": exponent,
            "degree": degree,
        },
        "method": method,
        "precision": precision,
        "nan_policy": nan_policy,
        "seed": seed,
    }
