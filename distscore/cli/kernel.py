"""The options that choose a kernel."""

from typing import Annotated, Any

from typer import Option

from distscore.errors import InputError

KernelOption = Annotated[
    str | None,
    Option(
        metavar="NAME", help="gaussian (default), laplace, matern, inverse-multiquadric, energy, polynomial or delta."
    ),
]
BandwidthOption = Annotated[
    list[str] | None, Option(metavar="H", help="A number, or median. Repeat the option for several bandwidths.")
]
NuOption = Annotated[float | None, Option(help="Of the matern kernel: 1.5 or 2.5.")]
ExponentOption = Annotated[float | None, Option(help="Of the energy kernel: above 0 and below 2.")]
DegreeOption = Annotated[int | None, Option(help="Of the polynomial kernel.")]


def bandwidth_key(given: list[str] | None) -> Any:
    if not given or given == ["median"]:
        return given[0] if given else None
    try:
        values = [float(text) for text in given]
    except ValueError:
        raise InputError(
            f"The bandwidth must be median or a number such as 1.5, not {' '.join(given)!r}. "
            "Repeat --bandwidth for several numbers."
        ) from None
    return values if len(values) > 1 else values[0]
