"""The `score` job for data in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from distscore.core.arrays import as_list, is_labelled, is_pandas
from distscore.core.errors import InputError, unknown
from distscore.engine.layout import computed
from distscore.io.catalog import Catalog
from distscore.kernels.kernels import KERNELS, Kernel, parameters
from distscore.toml_files import plain
from distscore.verification.job import ScoreJob, open_forecasts
from distscore.verification.plan import plan_scores
from distscore.verification.spec import ForecastSpec, ScoreSpec

_FILE_KEYS = ("kind", "output", "forecast", "path", "missing_chunks", "sheet", "header")
_SHARED_KEYS = ("decimal", "dates")
_LIST_KEYS = ("scores", "by", "where", "vector_dims", "thresholds", "ignore")


def verify(
    forecast: Any,
    observed: Any = None,
    *,
    scores: str | Sequence[str] | None = None,
    by: str | Sequence[str] = (),
    where: str | Sequence[str] = (),
    **keys: Any,
) -> xr.Dataset:
    """Score forecasts against observations, and compare models: the result of the `score` job, without any files.

    Args:
        forecast: An xarray DataArray or Dataset, a data frame (pandas, polars or Arrow), or a mapping from the names
            of models to those. Dask arrays within xarray are computed on Dask's current scheduler.
        observed: The same kind of object; or the name of the forecast's column or variable that holds the
            observations, unless that is a usual name.
        scores: By default "crps".
        by: The dimensions, columns or periods whose labels each get their own means.
        where: Filters such as "lead<=48h".
        keys: Any other key of the job, such as `regions` or `per_case`, or of its `[forecast]`, such as `members` or
            `lead_units`. A key of `[observed]` starts with "observed_", as in `observed_time`.

    Returns:
        The means of the scores with their counts and intervals, and for several models their comparison. The
        attribute `notes` says what was used and what was left out.

    Example:
        >>> import pandas as pd
        >>> import distscore as ds
        >>> table = pd.DataFrame({"site": ["a", "b"], "m1": [1, 0], "m2": [3, 4], "observed": [2, 0]})
        >>> ds.verify(table, by="site").crps.values
        array([0.5, 1. ])
    """
    models = dict(forecast) if isinstance(forecast, Mapping) and not is_labelled(forecast) else {None: forecast}
    if not models:
        raise InputError("The mapping of forecasts is empty.")
    keys |= {"scores": scores, "by": by, "where": where}
    job = _job(list(models), observed, {key: value for key, value in keys.items() if value is not None})
    in_memory = dict(zip(job.roles, models.values(), strict=True))
    if job.observed:
        in_memory["observed"] = observed
    for role, data in in_memory.items():
        if not (is_labelled(data) or is_pandas(data) or hasattr(data, "__arrow_c_stream__")):
            raise InputError(
                f"The {role} must be an xarray object or a data frame, not {type(data).__name__}. For files there is "
                "ds.run, and for plain arrays ds.crps and the other functions."
            )
    return computed(plan_scores(job, open_forecasts(job, Catalog(), in_memory))).load(scheduler="threads")


def _job(names: Sequence[object], observed: Any, keys: Mapping[str, Any]) -> ScoreSpec:
    """In messages, each input's title stands where a file's path would."""
    job, of_forecast, of_observed = _sorted_keys(keys)
    if isinstance(observed, str):
        of_forecast["observed"] = observed
    elif observed is not None:
        job["observed"] = {"path": "observed", **of_observed}
    job["forecast"] = [
        {"path": "forecast", **of_forecast} | ({} if name is None else {"name": str(name)}) for name in names
    ]
    spec: ScoreSpec = ScoreJob.parse(plain(job | {"kind": "score"}, "call"))
    titles = ["the forecast" if name is None else f"the forecast {str(name)!r}" for name in names]
    titled: dict[str, Any] = {
        "forecast": [one.model_copy(update={"path": title}) for one, title in zip(spec.forecasts, titles, strict=True)]
    }
    if spec.observed:
        titled["observed"] = spec.observed.model_copy(update={"path": "the observation"})
    return spec.model_copy(update=titled)


def _sorted_keys(keys: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Those of the job, of its forecasts, and of its observation."""
    job, of_forecast, of_observed = {}, {}, {key: keys[key] for key in _SHARED_KEYS if key in keys}
    for key, given in keys.items():
        listed = given.tolist() if isinstance(given, np.ndarray) else given
        value = as_list(listed) if key in _LIST_KEYS else _as_job_value(key, listed)
        if key in _FILE_KEYS:
            raise InputError(f"{key} is for files, and ds.verify reads and writes none. Use ds.run.")
        if key in ScoreJob.model_fields:
            job[key] = value
        elif key in ForecastSpec.model_fields:
            of_forecast[key] = value
        elif key.startswith("observed_"):
            of_observed[key.removeprefix("observed_")] = value
        else:
            raise unknown("key", key, sorted({*ScoreJob.model_fields, *ForecastSpec.model_fields} - {*_FILE_KEYS}))
    return job, of_forecast, of_observed


def _as_job_value(key: str, given: Any) -> Any:
    """Kernels and ranges may be given as the other functions take them."""
    if isinstance(given, Kernel):
        name = next((name for name, kind in KERNELS.items() if type(given) is kind), None)
        if name is None:
            raise InputError(f"ds.verify takes the kernels that a job does. For {given}, use ds.kernel_score.")
        values = {parameter: getattr(given, parameter) for parameter in parameters(given)}
        return {"name": name} | {parameter: value for parameter, value in values.items() if value is not None}
    ends = {"threshold_weight": ("lower", "upper"), "outcome_weight": ("lower", "upper"), "anomalies": ("start", "end")}
    if key in ends and isinstance(given, tuple | list) and len(given) == 2:
        return {end: value for end, value in zip(ends[key], given, strict=True) if value is not None}
    return given
