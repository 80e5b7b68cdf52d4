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
        keys = {**vars(self), "name": self.kernel, "kernel": None, "bandwidth": _bandwidth(self.bandwidth)}
        return keys if any(value is not None for value in keys.values()) else None


def _bandwidth(given: list[str] | None) -> Any:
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
