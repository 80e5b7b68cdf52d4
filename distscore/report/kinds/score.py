"""Verified ensemble forecasts."""

from collections.abc import Hashable
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from distscore.core.arrays import Array
from distscore.report.drawing import GUIDE, MOST_BARS, Plots, chart, curves, dot_chart, dots, each, interval, text
from distscore.report.reduce import pooled
from distscore.report.wording import extent, greatest, label
from distscore.verification.scores import score_classes

_OUTPUTS = {name: about for score in score_classes().values() for name, about in score.outputs.items()}
_GRID = (("lat", "latitude"), ("lon", "longitude"))
_SETTINGS = ("variable", "threshold", "bandwidth")  # scores that differ along these are in different units


def finding(result: xr.Dataset) -> str:
    cases = int(result["n_cases"].sum())
    titles = _titles(result)
    name = next(iter(titles), None)
    if name is None:
        return f"The rank histogram covers {cases:,} cases."
    if f"{name}_rank" in result and result.sizes["model"] > 1:
        return _winners(result[f"{name}_rank"], titles[name])
    can_pool = _OUTPUTS[name].pooling != "none"
    mean = _pooled_but(result, name, ("model", *_SETTINGS)) if can_pool else result[name]
    by = f", by {' and '.join(map(str, mean.dims))}" if mean.size > 1 else ""
    return f"Over {cases:,} cases, the {titles[name]} is {extent(mean)}{_unit(result[name], ' {}')}{by}."


def plots(result: xr.Dataset) -> Plots:
    grid = _grid(result)
    for name, title in _titles(result).items():
        if f"{name}_relative_skill" in result and not set(grid) & set(result[name].dims):
            yield f"{name}-leaderboard", _leaderboard(result, name, title)
        yield from _means(result, name, title, grid)
        mapped = next(
            (result[one] for one in (name, f"{name}_per_case") if one in result and _is_on(result[one], grid)), None
        )
        if mapped is not None:
            others = [dim for dim in mapped.dims if dim not in (*grid, *result[name].dims)]
            field = (mapped.mean(others) if others else mapped).to_dataset(name="value")
            draw = partial(
                _map, grid, np.nanpercentile(field["value"].fillna(field["value"].mean().fillna(0)), [1, 99])
            )
            yield f"{name}-map", chart(f"Map of the {title}{_unit(mapped, ' ({})')}", field, grid, draw, height=2.8)
    if "rank_histogram" in result:
        ranks = _pooled_but(result, "rank_histogram", ("rank", "model", *_SETTINGS)).to_dataset()
        yield (
            "ranks",
            chart("Rank histogram: flat is calibrated, U-shaped is overconfident", ranks, ("rank", "model"), _ranks),
        )


def _titles(result: xr.Dataset) -> dict[str, str]:
    """Of the scores to show, in the result's order. Those on which models are compared come first."""
    names = [str(name) for name in result.data_vars if name in _OUTPUTS and _OUTPUTS[str(name)].title]
    return {name: str(_OUTPUTS[name].title) for name in sorted(names, key=lambda name: not _OUTPUTS[name].is_compared)}


def _winners(rank: xr.DataArray, title: str) -> str:
    firsts = (rank == 1).stack(cell=[dim for dim in rank.dims if dim != "model"]) if rank.ndim > 1 else rank == 1
    wins = firsts.sum("cell") if rank.ndim > 1 else firsts
    cells, best = rank.size // rank.sizes["model"], greatest(wins.astype(int))["model"]
    if rank.isnull().all():
        return f"The {rank.sizes['model']} models share no case, so they cannot be ranked."
    if not wins[best]:
        return f"None of these {rank.sizes['model']} models ranks first by {title}; their ranks are {extent(rank)}."
    sentence = f"Of {rank.sizes['model']} models, {label(rank, 'model', best)} ranks first by {title} on shared cases"
    if cells == 1:
        return sentence + (", level with another." if wins.sum() > 1 else ".")
    within = " and ".join(str(dim) for dim in rank.dims if dim != "model")
    return f"{sentence} in {int(wins[best]):,} of the {cells:,} rankings by {within}."


def _unit(score: xr.DataArray, form: str) -> str:
    output = _OUTPUTS.get(str(score.name).removesuffix("_per_case"))
    has_unit = output is not None and output.in_input_units and "units_of_input" in score.attrs
    return form.format(text(score.attrs["units_of_input"])) if has_unit else ""


def _pooled_but(result: xr.Dataset, name: str, kept: tuple[Hashable, ...]) -> xr.DataArray:
    return pooled(result, name, [str(dim) for dim in result[name].dims if dim not in kept]).rename(name)


def _grid(result: xr.Dataset) -> tuple[Hashable, ...]:
    return tuple(dim for names in _GRID for dim in result.dims if str(dim).lower() in names)


def _is_on(values: xr.DataArray, grid: tuple[Hashable, ...]) -> bool:
    return len(grid) == 2 and set(grid) <= set(values.dims)


def _means(result: xr.Dataset, name: str, title: str, grid: tuple[Hashable, ...]) -> Plots:
    """The score along its first dimension; and where the models' targets differ, within each target."""
    within = next(
        (str(one) for one in result if str(one).startswith(f"{name}_by_") and "weight" in result[one].attrs), name
    )
    data, label = interval(result, within), title + _unit(result[name], " ({})")
    if _is_on(data["value"], grid):
        return
    hue: Hashable | None = "model" if "model" in data.dims else None
    along = [dim for dim in result[name].dims if dim not in ("model", "variable") and data.sizes[dim] > 1]
    along.sort(key=lambda dim: data[dim].dtype.kind not in "iufmM")
    banded = f", with {data['lower'].confidence:.0%} intervals" if data["lower"].notnull().any() else ""
    heading = title[0].upper() + title[1:]
    if along:
        hue = hue or next((dim for dim in along[1:] if dim not in _SETTINGS), None)
        draw = partial(curves, x=along[0], hue=hue, label=label)
        yield name, chart(f"{heading} by {text(along[0])}{banded}", data, (along[0], hue), draw)
    elif f"{name}_relative_skill" not in result:
        data = data if hue else data.expand_dims(model=["forecast"])
        draw = partial(dots, dim="model", label=label)
        yield name, dot_chart(heading + banded, data, "model", draw)


def _leaderboard(result: xr.Dataset, name: str, title: str) -> Figure:
    skill = result[f"{name}_relative_skill"]
    data = xr.Dataset(
        {"value": skill, "lower": skill * np.nan, "upper": skill * np.nan, "coverage": result["coverage"]}
    )
    heading = f"Relative skill by {title}, and the share of cases that each model forecast"
    targets = [dim for dim in skill.dims if dim not in result[name].dims]  # first in line for the panels
    return dot_chart(heading, data.transpose(*targets, ...), "model", _ranking)


def _ranking(axes: Axes, data: xr.Dataset) -> None:
    data = data.sortby("value").head(model=MOST_BARS)
    dots(axes, data, "model", "relative skill (lower is better)")
    axes.axvline(1, **GUIDE)
    shares = [f"{share:.0%}" for share in data["coverage"].fillna(0).values]
    right = axes.secondary_yaxis("right")
    right.set_ticks(range(len(shares)), shares)
    right.tick_params(length=0, labelsize=9)
    right.spines["right"].set_visible(False)


def _map(grid: tuple[Hashable, ...], limits: Array, axes: Axes, data: xr.Dataset) -> None:
    lat, lon = grid
    east = data[lon] % 360
    west = (east + 180) % 360 - 180  # for a region that straddles Greenwich
    field = (
        data["value"]
        .assign_coords({lon: west if np.ptp(west.values) < np.ptp(east.values) else east})
        .sortby([lat, lon])
    )
    mesh = axes.pcolormesh(
        field[lon], field[lat], field.transpose(lat, lon), vmin=limits[0], vmax=limits[1], rasterized=True
    )
    axes.figure.colorbar(mesh, ax=axes, location="bottom", shrink=0.8, aspect=35)
    axes.set(ylabel="latitude", xlabel="longitude")


def _ranks(axes: Axes, data: xr.Dataset) -> None:
    hue = "model" if "model" in data.dims else None
    edges = np.append(data["rank"].values, data["rank"].values[-1] + 1) - 0.5
    each(axes, data, hue, lambda one, colour: axes.stairs(one["rank_histogram"], edges, color=colour, fill=not hue))
    if hue is None:
        axes.axhline(1 / data.sizes["rank"], color="black", linestyle="--", linewidth=0.8)
    axes.set(xlabel="rank of the observation among the members", ylabel="share of cases")
