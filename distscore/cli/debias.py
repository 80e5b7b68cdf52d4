"""The `debias` command."""

from typing import Annotated, Any

from typer import Argument, Option, Typer

from distscore.cli.running import MissingChunksOption, job_command, with_options
from distscore.cli.table import Reading
from distscore.core.errors import InputError

commands = Typer()


def _option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


@commands.command()
@job_command
@with_options(reading=Reading)
def debias(
    reports: Annotated[
        str, Argument(metavar="REPORTS", help="A table or a store, with one report a person and question.")
    ],
    rule: Annotated[str, _option("NAME", "quadratic, brier, logarithmic, spherical or linear.")],
    reading: Reading,
    report: Annotated[
        list[str] | None, _option("COLUMN", "The reports. Several, or 'q*', are a question each.")
    ] = None,
    by: Annotated[list[str] | None, _option("COLUMN", "Estimate for each question or group.")] = None,
    percent: Annotated[bool, Option("--percent", help="Reports run from 0 to 100.")] = False,
    stake: Annotated[
        str | None, _option("NUMBER|COLUMN", "What the rule's score is multiplied by. [default: 1]")
    ] = None,
    shift: Annotated[float | None, Option(help="What is added to the payment. [default: 0]")] = None,
    limits: Annotated[tuple[float, float] | None, _option("LOW HIGH", "The range allowed, such as 0.1 0.9.")] = None,
    utility: Annotated[str | None, _option("cara|crra", "[default: cara]")] = None,
    wealth: Annotated[str | None, _option("NUMBER|COLUMN", "Background wealth, for crra. [default: 0]")] = None,
    risk_aversion: Annotated[
        str | None, _option("DISTRIBUTION", "0.5, 'gamma(2, scale=0.1)' or measured values 0,1.2,0.4.")
    ] = None,
    measured: Annotated[tuple[str, str] | None, _option("TABLE COLUMN", "Measured coefficients, one a person.")] = None,
    known: Annotated[
        list[str] | None, _option("COLUMN|LABEL=P", "True probabilities, to fit and test against.")
    ] = None,
    known_units: Annotated[str | None, _option("proportion|percent", "[default: as the reports]")] = None,
    fit: Annotated[bool, Option("--fit", help="Scale the given risk aversion to fit the known questions.")] = False,
    method: Annotated[str | None, _option("calibrated|plug-in", "[default: calibrated]")] = None,
    moment: Annotated[int | None, Option(help="Estimate the mean of this power of the belief. [default: 1]")] = None,
    honest: Annotated[float | None, _option("SHARE", "Of people who report their belief regardless.")] = None,
    noise: Annotated[float | None, _option("SD", "Of the noise in a report's log-odds.")] = None,
    rounding: Annotated[float | None, _option("STEP", "To which reports are rounded, such as 0.05.")] = None,
    level: Annotated[float | None, Option(help="The interval's confidence. [default: 0.95]")] = None,
    missing_chunks: MissingChunksOption = None,
) -> dict[str, Any]:
    """Estimate the mean belief behind risk-averse reports."""
    return {
        "kind": "debias",
        "reports": {
            "path": reports,
            "report": report or None,
            "by": by or None,
            "units": "percent" if percent else None,
            "known": _parse_known(known),
            "known_units": known_units,
            "missing_chunks": missing_chunks,
            **reading.keys(),
        },
        "rule": rule,
        "stake": _number_or_text(stake),
        "shift": shift,
        "limits": limits,
        "utility": utility,
        "wealth": _number_or_text(wealth),
        "risk_aversion": _parse_aversion(risk_aversion),
        "measured": {"path": measured[0], "column": measured[1]} if measured else None,
        "fit": fit or None,
        "method": method,
        "moment": moment,
        "honest": honest,
        "noise": noise,
        "rounding": rounding,
        "level": level,
    }


def _number_or_text(given: str | None) -> float | str | None:
    try:
        return None if given is None else float(given)
    except ValueError:
        return given


def _parse_aversion(given: str | None) -> float | str | None:
    """Read --risk-aversion, refusing text such as "0,5" in which the comma may be a decimal mark."""
    if given and given.count(",") == 1 and given.replace(",", "").isdigit():
        raise InputError(
            f"--risk-aversion {given} may be one number or two. "
            f"Write {given.replace(',', '.')} or 'measured([{given}])'."
        )
    return _number_or_text(given)


def _parse_known(given: list[str] | None) -> str | dict[str, Any] | None:
    """Read --known as the name of a column, or as a probability for each label."""
    if not given:
        return None
    if len(given) == 1 and "=" not in given[0]:
        return given[0]
    pairs = [entry.rpartition("=") for entry in given]
    if not all(label for label, _, _ in pairs):
        raise InputError("--known takes one column, or any number of LABEL=PROBABILITY.")
    return {label.strip(): _number_or_text(value) for label, _, value in pairs}
