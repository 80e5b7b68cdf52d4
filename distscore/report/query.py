"""Answers a query on one result store, or on several side by side."""

import logging
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import xarray as xr

from distscore.core.errors import InputError, listed, printable
from distscore.report.reduce import averaged, can_pool, extreme
from distscore.report.select import headline, selected
from distscore.report.table import Format, RowOrder, aligned, cell_text, pieces

log = logging.getLogger(__name__)

_CELLS_IN_MEMORY = 2**22
_LABELS_SHOWN = 6


@dataclass(frozen=True)
class Query:
    names: Sequence[str] = ()
    selections: Sequence[str] = ()
    mean: Sequence[str] = ()
    least: Sequence[str] = ()
    most: Sequence[str] = ()

    def answer(self, result: xr.Dataset) -> xr.Dataset:
        result = selected(result, self.selections)
        is_large = max(variable.size for variable in result.data_vars.values()) > _CELLS_IN_MEMORY
        if is_large and (self.mean or self.least or self.most):
            result = result.assign(
                {name: one.variable.chunk("auto") for name, one in result.items() if one.dtype.kind in "biuf"}
            )
        names = self.names or [name for name in headline(result) if can_pool(result[name], self.mean)]
        if (self.least or self.most) and not self.names:
            raise InputError(
                "--min and --max reduce each variable apart, so name it with --var. "
                "For the best row, use --sort with --limit 1."
            )
        if left_out := [name for name in headline(result) if not self.names and name not in names]:
            log.info("Left out, since their means would mislead: %s.", listed(left_out))
        if not names:
            raise InputError(f"No headline variable has a mean over {listed(self.mean)}. Name one with --var.")
        answer = extreme(extreme(averaged(result, names, self.mean), "min", self.least), "max", self.most)
        return answer.compute() if answer.chunks else answer


def answered(results: Mapping[str, xr.Dataset], query: Query, form: Format, order: RowOrder) -> Iterator[str]:
    """`results` are by the name to show. A table of one store, with nothing asked of it, starts with a summary."""
    answers = {}
    for store, result in results.items():
        try:
            answers[store] = query.answer(result)
        except InputError as error:
            raise InputError(f"In {store}: {error}" if len(results) > 1 else str(error)) from None
    if len(answers) == 1:
        if (query, form, order) == (Query(), "table", RowOrder()):
            yield summary(*results.values())
        yield from pieces(list(answers.values()), form, order)
    elif form == "table":
        yield from pieces([_side_by_side(answers)], form, order)
    else:
        yield from pieces([answer.assign_coords(store=store) for store, answer in answers.items()], form, order)


def summary(result: xr.Dataset) -> str:
    about = "A result of kind {kind}, made on {created:.10} by distscore {distscore_version}".format(**result.attrs)
    dims = [
        (dim, size, listed(map(cell_text, result[dim].to_index()), _LABELS_SHOWN)) for dim, size in result.sizes.items()
    ]
    main = headline(result)
    variables = [(name, listed(result[name].dims), result[name].attrs.get("long_name", "")) for name in main]
    others = ", ".join(printable(str(name)) for name in result.data_vars if name not in main)
    notes = "\n".join(map(printable, result.attrs.get("notes", "").splitlines()))
    tables = [
        aligned([("dimension", "size", "labels"), *dims], [False, True, False]) if dims else "",
        aligned([("variable", "dimensions", "meaning"), *variables], [False] * 3),
        textwrap.fill(f"Also stored: {others}.", 100, break_long_words=False) if others else "",
    ]
    return "".join(f"{text}\n\n" for text in (about, notes, *tables) if text)


def _side_by_side(answers: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """A column for each variable of each store, matched by label."""
    plain = {store: answer.reset_coords() for store, answer in answers.items()}
    names = dict.fromkeys(name for answer in answers.values() for name in answer.data_vars)
    try:
        found = {f"{name} ({store})": one[name] for name in names for store, one in plain.items() if name in one}
        return xr.merge([found], join="outer")
    except (ValueError, TypeError) as error:
        raise InputError(f"The stores' labels cannot be matched ({error}). --format csv lists them in turn.") from error
