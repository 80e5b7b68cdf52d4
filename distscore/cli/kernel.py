"""The options that choose a kernel."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from distscore.core.errors import InputError

_KERNELS = "gaussian (default), laplace, matern, inverse-multiquadric, energy, polynomial or delta."


@dataclass(frozen=True)
class KernelOptions:
    kernel: Annotated[str | None, Option(metavar="NAME", help=_KERNELS)] = None
    bandwidth: Annotated[
        list[str] | None, Option(metavar="H", help="A number, or median. Repeat the option for several bandwidths.")
    ] = None
    nu: Annotated[float | None, Option(help="Of the matern kernel: 1.5 or 2.5.")] = None
    exponent: Annotated[float | None, Option(help="Of the energy kernel: above 0 and below 2.")] = None
    degree: Annotated[int | None, Option(help="Of the polynomial kernel.")] = None

    def keys(self) -> dict[str, Any] | None:
        """The job's table `kernel`, if any of these options is given."""
        keys = {
            "bandwidth": _parse_bandwidth(self.bandwidth),
            "nu": self.nu,
            "exponent": self.exponent,
            "degree": self.degree,
            "name": self.kernel,
        }
        if all(value is None for value in keys.values()):
            return None
        return keys


def _parse_bandwidth(given: list[str] | None) -> str | float | list[float] | None:
    if not given:
        return None
    if given == ["median"]:
        return "median"
    try:
        values = [float(text) for text in given]
    except ValueError:
        raise InputError(
            f"The bandwidth must be median or a number such as 1.5, not {' '.join(given)!r}. "
            "Repeat --bandwidth for several numbers."
        ) from None
    return values if len(values) > 1 else values[0]
