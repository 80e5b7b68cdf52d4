"""The names that forecasters usually give to dimensions and columns, most specific first."""

from collections.abc import Iterable

USUAL = {
    "member": (
        *("member", "number", "realization", "realisation", "ensemble", "ensemble_member", "member_id", "ens"),
        *("sample", "sample_id", "draw", ".draw", "output_type_id"),
    ),
    "init": (
        *("init", "init_time", "init_date", "initialization_time", "initial_time", "start_date", "start_time", "sdate"),
        *("forecast_reference_time", "reference_time", "reference_date", "origin_date", "forecast_date", "issue_time"),
    ),
    "lead": ("lead", "lead_time", "leadtime", "step", "prediction_timedelta", "forecast_period", "horizon"),
    "time": ("valid_time", "valid_date", "target_end_date", "target_date", "time", "date", "datetime", "year"),
    "latitude": ("lat", "latitude"),
    "longitude": ("lon", "longitude"),
    "model": ("model", "model_id", "forecaster"),
    "target": ("target", "target_type", "target_variable", "variable"),
    "value": ("predicted", "prediction", "forecast", "value"),
    "observed": ("observed", "observation", "obs", "true_value", "truth", "oracle_value"),
}


def usual(role: str, names: Iterable[object]) -> str | None:
    """The one of the names that usually has this role."""
    plain = {"_".join(str(name).lower().replace("-", " ").split()): str(name) for name in names}
    return next((plain[name] for name in USUAL[role] if name in plain), None)


def is_plain_time(name: str | None) -> bool:
    """Whether the name leaves open which time it is. Beside a lead, such a time is the start."""
    return name is not None and not any(word in name.lower() for word in ("valid", "target"))
