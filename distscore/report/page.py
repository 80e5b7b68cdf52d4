"""A result's plots, and the self-contained HTML page that holds them."""

import base64
import glob
import io
import json
import os
import threading
import warnings
from collections.abc import Iterator
from importlib import import_module, resources
from pathlib import Path
from typing import Any, TypeAlias

import jinja2
import matplotlib
import pandas as pd
import tomli_w
import xarray as xr
from matplotlib.figure import Figure

from distscore.core.errors import InputError
from distscore.core.paths import OutputGuard
from distscore.engine.store.results import open_results
from distscore.report.records import by_dimensions, cells
from distscore.report.select import headline
from distscore.report.table import RowOrder, cell_text

ResultLike: TypeAlias = xr.Dataset | str | os.PathLike[str]

_MOST_ROWS = 40
_CONVENTIONS = ("orientation", "estimator", "kernel", "weighting")
_SIGNATURE = '<meta name="generator" content="distscore">'

# Matplotlib's settings and the warning filters belong to the process. Two threads that each changed and restored them
# at once could leave them changed.
_global_settings_lock = threading.Lock()


def plots(result: ResultLike) -> dict[str, Figure]:
    """The plots that suit a job's result, or the store at a path, as Matplotlib figures by name."""
    result = _as_result(result)
    return dict(_kind_module(result).plots(result))


def write_report(result: ResultLike, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write one HTML page that needs no network: the finding, the conventions, the plots and the main values.

    An earlier report is replaced. Any other file is replaced only with `overwrite`, and never if it is a link or one of
    the job's inputs.
    """
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is an HTML page, so {path} must end in .html.")
    try:
        result = _as_result(result)
        if path.is_file() and not _is_a_report(path):
            _require_not_an_input(path, result)
            if not overwrite:
                raise InputError(f"{path} exists and is not a report. Choose another name, or use --overwrite.")
        content = _render_page(result).encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _is_a_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE.encode() in file.read(1000)


def _require_not_an_input(path: Path, result: xr.Dataset) -> None:
    # A link may lead to a file that the result does not name, such as its job file or a cluster profile.
    if path.is_symlink() or path.stat().st_nlink > 1:
        raise InputError(f"{path} is a link to a file that is not a report and may be an input. Choose another name.")
    guard = OutputGuard(str(path))
    for pattern in _paths_in(json.loads(result.attrs["job"])):
        for location in (pattern, *glob.glob(pattern, recursive=True)):
            guard.require_apart(location)


def _paths_in(keys: Any) -> Iterator[str]:
    """Yield every `path` among a job's keys, however deeply it is nested."""
    if isinstance(keys, dict):
        if isinstance(keys.get("path"), str):
            yield keys["path"]
        yield from _paths_in(list(keys.values()))
    elif isinstance(keys, list):
        for table in keys:
            yield from _paths_in(table)


def _as_result(result: ResultLike) -> xr.Dataset:
    if not isinstance(result, xr.Dataset):
        return open_results(result)
    if "job" not in result.attrs:
        raise InputError("This Dataset is not the result of a job. Pass what ds.run or ds.open_results returns.")
    return result


def _kind_module(result: xr.Dataset) -> Any:
    """Import the module of `report.kinds` that describes this result."""
    job = json.loads(result.attrs["job"])
    return import_module(f"distscore.report.kinds.{job.get('experiment', job['kind']).replace('-', '_')}")


def _render_page(result: xr.Dataset) -> str:
    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    main = result[headline(result)]
    template: jinja2.Template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return template.render(
        attrs=result.attrs,
        finding=_kind_module(result).finding(result),
        notes=result.attrs.get("notes", "").splitlines(),
        conventions={name: _conventions(variable) for name, variable in main.data_vars.items()},
        figures=[(figure.get_suptitle(), _encode_figure(figure)) for figure in plots(result).values()],
        tables=[_table(part) for part in by_dimensions(main)],
        job=tomli_w.dumps(json.loads(result.attrs["job"])),
    )


def _conventions(variable: xr.DataArray) -> tuple[str, str]:
    """Return what a variable means, and a line that says how it was computed and which way is better."""
    attrs = variable.attrs
    stated = [
        f"{key}: {attrs[key]}".removeprefix("orientation: ") for key in _CONVENTIONS if attrs.get(key, "none") != "none"
    ]
    return attrs.get("long_name", ""), "; ".join(stated)


def _table(part: xr.Dataset) -> dict[str, Any]:
    frame = pd.concat(RowOrder().applied(part, _MOST_ROWS))
    return {
        "columns": [(name, dtype.kind in "iuf") for name, dtype in frame.dtypes.items()],
        "rows": [[cell_text(value, digits=4) for value in row] for row in frame.itertuples(index=False)],
        "hidden": cells(part) - len(frame),
    }


def _encode_figure(figure: Figure) -> str:
    """Encode a figure as SVG in base64. The browser sets its text, since it has fonts that Matplotlib lacks."""
    image = io.BytesIO()
    with _global_settings_lock, matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    return base64.b64encode(image.getvalue()).decode()
