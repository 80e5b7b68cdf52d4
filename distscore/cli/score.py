"""The `score` command."""

import json
from dataclasses import dataclass, make_dataclass
from importlib.resources import files
from typing import Annotated, Any

from typer import Argument, Option, Typer

from distscore.cli.kernel import KernelOptions
from distscore.cli.running import MissingChunksOption, job_command, split, with_options
from distscore.cli.table import Reading
from distscore.core.errors import InputError
from distscore.verification.scores import score_names

commands = Typer()

_SCORES = f"Any of {', '.join(score_names())}. [default: crps]"
_JSON_TYPES: dict[str, Any] = {"number": float, "integer": int, "string": str, "boolean": bool}


@dataclass(frozen=True)
class LayoutOptions:
    """What the dimensions or columns of a forecast are, where their names do not say."""

    members: Annotated[str | None, Option(metavar="NAMES", help="A wide table's members: 'm*', or a,b,c.")] = None
    member_column: Annotated[list[str] | None, Option(metavar="COLUMN", help="Tells a long table's members apart.")] = (
        None
    )
    value: Annotated[str | None, Option(metavar="COLUMN", help="A long table's forecasts.")] = None
    draws: Annotated[bool, Option("--draws", help="The table has a row for each draw, a column for each case.")] = False
    ignore: Annotated[list[str] | None, Option(metavar="COLUMN", help="A column that does not identify a case.")] = None
    member_dim: Annotated[list[str] | None, Option(metavar="DIM", help="A store's dimension of members.")] = None
    member_weights: Annotated[str | None, Option(metavar="NAME", help="The members' weights.")] = None
    model: Annotated[str | None, Option(metavar="NAME", help="The dimension or column of models.")] = None
    init: Annotated[str | None, Option(metavar="NAME", help="The start time.")] = None
    lead: Annotated[str | None, Option(metavar="NAME", help="The lead time.")] = None
    lead_units: Annotated[str | None, Option(metavar="UNIT", help="hours, days, weeks, months or years.")] = None
    time: Annotated[str | None, Option(metavar="NAME", help="The forecast's valid time.")] = None


@dataclass(frozen=True)
class ScoreOptions:
    score: Annotated[list[str] | None, Option(metavar="NAME", help=_SCORES)] = None
    vector_dim: Annotated[list[str] | None, Option(metavar="DIM", help="Forms a vector. [default: the field]")] = None
    feature_weights: Annotated[str | None, Option(metavar="NAME", help="A variable, or latitude.")] = None
    almost_fair: Annotated[float | None, Option(metavar="A", help="Also give the almost fair score, as 0.95.")] = None
    transform: Annotated[str | None, Option(metavar="NAME", help="sqrt, log1p or log, applied first.")] = None
    threshold_weight: Annotated[str | None, Option(metavar="A..B", help="Attend to these thresholds, as 10..")] = None
    outcome_weight: Annotated[str | None, Option(metavar="A..B", help="Attend to these outcomes.")] = None
    anomalies: Annotated[str | None, Option(metavar="A..B", help="The baseline period, as 1991..2020.")] = None
    nan_policy: Annotated[str | None, Option(metavar="NAME", help="omit (default), propagate or raise.")] = None

    def keys(self) -> dict[str, Any]:
        same = ("feature_weights", "almost_fair", "transform", "nan_policy")
        return {
            "scores": split(self.score),
            "vector_dims": split(self.vector_dim),
            "threshold_weight": _ends(self.threshold_weight, "lower", "upper", float),
            "outcome_weight": _ends(self.outcome_weight, "lower", "upper", float),
            "anomalies": _ends(self.anomalies, "start", "end", str),
            **{key: getattr(self, key) for key in same},
        }


@dataclass(frozen=True)
class Means:
    by: Annotated[list[str] | None, Option(metavar="DIM", help="A dimension, a column, season or region.")] = None
    region: Annotated[list[str] | None, Option(metavar="NAME:FILTERS", help="As 'north:lat>=40 lat<=60'.")] = None
    weights: Annotated[str | None, Option(metavar="NAME", help="Of cases: a variable, column, latitude or none.")] = (
        None
    )
    per_case: Annotated[bool, Option("--per-case", help="Also store the score of every case.")] = False
    baseline: Annotated[str | None, Option(metavar="MODEL", help="The model against which skill is measured.")] = None
    target: Annotated[str | None, Option(metavar="COLUMN", help="Within which to rank, if coverage differs.")] = None
    horizon: Annotated[int | None, Option(metavar="N", help="Over how many times scores are correlated.")] = None
    seed: Annotated[int | None, Option(help="For the bootstrap. [default: 0]")] = None

    def keys(self) -> dict[str, Any]:
        regions = {name: filters.split() for name, _, filters in (text.partition(":") for text in self.region or ())}
        same = {key: value for key, value in vars(self).items() if key != "region"}
        return {**same, "by": split(self.by), "regions": regions or None}


def _parameter_options() -> type:
    """An option for each key that a score declares. The schema lists them, which spares importing the scores."""
    keys = json.loads(files("distscore").joinpath("job.schema.json").read_bytes())["$defs"]["ScoreJob"]["properties"]
    fields = []
    for key, about in keys.items():
        if "option" in about:
            schema = about.get("anyOf", [about])[0]
            is_list = schema["type"] == "array"
            kind = _JSON_TYPES[schema["items"]["type"] if is_list else schema["type"]]
            default = "" if about.get("default") in (None, []) else f" [default: {about['default']}]"
            option = Option(f"--{about['option'].replace('_', '-')}", help=about["description"] + default)
            fields.append((key, Annotated[(list[kind] if is_list else kind) | None, option], None))  # type: ignore[valid-type]
    return make_dataclass("ParameterOptions", fields, frozen=True)


@commands.command()
@job_command
@with_options(
    layout=LayoutOptions,
    reading=Reading,
    scores=ScoreOptions,
    parameters=_parameter_options(),
    kernel_options=KernelOptions,
    means=Means,
)
def score(
    forecast: Annotated[
        str, Argument(metavar="FORECAST", help="A store, a table, a quoted pattern of files or a hub.")
    ],
    layout: LayoutOptions,
    reading: Reading,
    scores: ScoreOptions,
    parameters: Any,
    kernel_options: KernelOptions,
    means: Means,
    observations: Annotated[str | None, Argument(metavar="[OBSERVED]", help="Unless FORECAST holds them.")] = None,
    variable: Annotated[list[str] | None, Option(metavar="NAME", help="Needed where a store holds several.")] = None,
    observed: Annotated[str | None, Option(metavar="NAME", help="The observations' column or variable.")] = None,
    observed_time: Annotated[str | None, Option(metavar="NAME", help="The time of OBSERVED.")] = None,
    against: Annotated[list[str] | None, Option(metavar="[NAME=]PATH", help="Another model's forecast.")] = None,
    name: Annotated[str | None, Option(metavar="MODEL", help="FORECAST's name. [default: its file's]")] = None,
    missing_chunks: MissingChunksOption = None,
) -> dict[str, Any]:
    """Score ensemble forecasts against observations, and compare models."""
    both = {**reading.keys(), "where": None, "missing_chunks": missing_chunks}
    shared = {**both, **{key: value or None for key, value in vars(layout).items()}, "variable": split(variable)}
    shared |= {"members": split([layout.members] if layout.members else None), "observed": observed}
    forecasts = [{"path": forecast, "name": name, **shared}, *({**_named(text), **shared} for text in against or ())]
    forecasts = [{key: value for key, value in keys.items() if value is not None} for keys in forecasts]
    return {
        "kind": "score",
        "forecast": forecasts if against else forecasts[0],
        "observed": observations and {"path": observations, "time": observed_time, **both},
        "where": reading.where or None,
        "kernel": kernel_options.keys(),
        **scores.keys(),
        **{key: None if value == [] else value for key, value in vars(parameters).items()},
        **means.keys(),
    }


def _named(text: str) -> dict[str, str]:
    name, equals, path = text.partition("=")
    return {"name": name, "path": path} if equals and "/" not in name else {"path": text}


def _ends(text: str | None, first: str, last: str, convert: Any) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        return {key: convert(end) for key, end in zip((first, last), text.split(".."), strict=True) if end}
    except ValueError:
        raise InputError(f"A range is written like 1991..2020, 10.. or ..0, and {text!r} is not.") from None
