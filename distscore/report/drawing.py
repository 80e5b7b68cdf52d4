"""The few kinds of chart from which every plot is made. Figures are built without pyplot, so they need no display."""

from collections.abc import Callable, Collection, Hashable, Iterator
from math import ceil, prod
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import XAxis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from distscore.core.errors import printable
from distscore.report.select import spelled
from distscore.report.table import cell_text

Draw: TypeAlias = Callable[[Axes, xr.Dataset], object]
Plots: TypeAlias = Iterator[tuple[str, Figure]]

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
GUIDE: dict[str, Any] = {"color": "#777777", "linewidth": 0.8, "linestyle": "--", "zorder": 0}

MOST_BARS = 40
_MOST_PANELS = 6
_MOST_CURVES = 12
_MOST_MARKERS = 30
_MOST_TICKS = 12
_LONGEST_LABEL = 40


def text(value: Any) -> str:
    """Format a label for Matplotlib, in which a pair of dollar signs would otherwise start a formula."""
    plain = printable(cell_text(value, digits=4))
    if len(plain) > _LONGEST_LABEL:
        plain = f"{plain[: _LONGEST_LABEL - 1]}…"
    return plain.replace("$", r"\$")


def labels(data: xr.Dataset | xr.DataArray, dim: Hashable) -> list[str]:
    """Format a dimension's labels for Matplotlib."""
    values = data[dim].values
    return [text(label) for label in (spelled(values) if values.dtype.kind == "m" else data[dim].to_index())]


def chart(
    title: str, data: xr.Dataset, own: Collection[Hashable], draw: Draw, height: float = 3.2, most_columns: int = 3
) -> Figure:
    """Make a figure whose panels `draw` fills, each with the data along the dimensions `own`.

    Any other dimension gets a panel for each label. If those would be too many, only its first label is shown, and the
    title says so.
    """
    across: list[Hashable] = []
    for dim in dict.fromkeys(dim for variable in data.data_vars.values() for dim in variable.dims):
        if dim not in own and data.sizes[dim] > 1 and prod(data.sizes[one] for one in (*across, dim)) <= _MOST_PANELS:
            across.append(dim)
    fixed = [dim for dim in data.dims if dim not in (*own, *across)]
    shown = [f"{text(dim)} = {labels(data, dim)[0]}" for dim in fixed if data.sizes[dim] > 1]
    if shown:
        title += f"\nonly at {', '.join(shown)}"
    data = data.isel(dict.fromkeys(fixed, 0)).load()
    panels = [dict(zip(across, at, strict=True)) for at in np.ndindex(*(data.sizes[dim] for dim in across))]
    columns = 2 if len(panels) == 4 else min(len(panels), most_columns)
    rows = ceil(len(panels) / columns)
    figure = Figure((6.4 if columns == 1 else 9, 0.4 + height * rows), layout="constrained")
    figure.suptitle(title, fontsize=11)
    for number, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, number + 1)
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
        axes.set_title(", ".join(f"{text(dim)} = {labels(data, dim)[at]}" for dim, at in panel.items()), fontsize=9)
        draw(axes, data.isel(panel))
        if number % columns:
            axes.set_ylabel("")
    return figure


def interval(result: xr.Dataset, name: str) -> xr.Dataset:
    """A variable as `value`, with its stored interval, or two standard errors, as `lower` and `upper`."""
    value = result[name]
    if f"{name}_lower" in result:
        return xr.Dataset({"value": value, "lower": result[f"{name}_lower"], "upper": result[f"{name}_upper"]})
    return with_error(value, result.get(f"{name}_se"))


def with_error(value: xr.DataArray, error: xr.DataArray | None) -> xr.Dataset:
    """An `interval` of two standard errors to either side, whose ends are NaN if there is no error."""
    reach = np.nan if error is None else 2 * error
    return xr.Dataset({"value": value, "lower": value - reach, "upper": value + reach})


def each(axes: Axes, data: xr.Dataset, hue: Hashable | None, draw: Callable[[xr.Dataset, Any], Any]) -> None:
    """Call `draw` with each label's data and colour, and put what it returns in a legend."""
    if hue is None:
        draw(data, COLOURS[0])
        return
    count = data.sizes[hue]
    picked = np.unique(np.linspace(0, count - 1, min(count, _MOST_CURVES)).round().astype(int))
    colours = COLOURS if len(picked) <= len(COLOURS) else colormaps["viridis"](np.linspace(0, 0.9, len(picked)))
    handles = [draw(data.isel({hue: at}), colour) for at, colour in zip(picked, colours, strict=False)]
    title = text(hue)
    if len(picked) < count:
        title += f" ({len(picked)} of {count})"
    if axes is axes.figure.axes[0]:  # the panels share one legend
        names = labels(data, hue)
        options: dict[str, Any] = {"frameon": False, "fontsize": 9, "title_fontsize": 9, "loc": "outside right center"}
        axes.figure.legend(handles, [names[at] for at in picked], title=title, **options)


def curves(axes: Axes, data: xr.Dataset, x: Hashable, hue: Hashable | None, label: str) -> None:
    """Draw an `interval` along `x` as a line with a band, one for each label of `hue`."""
    is_number = data[x].dtype.kind in "iufM"
    data = data.sortby(x) if is_number else data
    places = data[x].values if is_number else np.arange(data.sizes[x])

    def draw(one: xr.Dataset, colour: Any) -> Any:
        axes.fill_between(places, one["lower"], one["upper"], color=colour, alpha=0.18, linewidth=0)
        return axes.plot(places, one["value"], color=colour, marker="." if len(places) <= _MOST_MARKERS else "")[0]

    each(axes, data, hue, draw)
    axes.set(xlabel=text(x), ylabel=label)
    if not is_number:
        label_ticks(axes.xaxis, labels(data, x))
    elif data[x].dtype.kind == "M":
        axes.tick_params("x", labelrotation=30)
    elif places[0] > 0 and places[-1] >= 30 * places[0] and np.median(places) < places[-1] / 4:
        axes.set_xscale("log")
    elif data[x].dtype.kind in "iu":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def dots(axes: Axes, data: xr.Dataset, dim: Hashable, label: str) -> None:
    """Draw an `interval` as a dot and a bar for each label, from the top down."""
    places = np.arange(data.sizes[dim])
    axes.hlines(places, data["lower"], data["upper"], color=COLOURS[0], alpha=0.45, linewidth=3)
    axes.plot(data["value"], places, "o", color=COLOURS[0])
    axes.set_yticks(places, labels(data, dim))
    axes.set(xlabel=label, ylim=(len(places) - 0.5, -0.5))
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)


def dot_chart(title: str, data: xr.Dataset, dim: Hashable, draw: Draw) -> Figure:
    """A `chart` with room for a row of dots for each label."""
    return chart(title, data, [dim], draw, 1.1 + 0.26 * min(data.sizes[dim], MOST_BARS), most_columns=2)


def label_ticks(axis: Any, names: list[str]) -> None:
    """Label the positions 0, 1, ... of an axis, skipping some if they are many and slanting them if they are long."""
    step = ceil(len(names) / _MOST_TICKS)
    shown = names[::step]
    is_crowded = isinstance(axis, XAxis) and sum(map(len, shown)) > 30
    style = {"rotation": 30, "ha": "right"} if is_crowded else {}
    axis.set_ticks(range(0, len(names), step), shown, **style)
