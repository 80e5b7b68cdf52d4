"""Distributions as job files and commands write them. The text is parsed, and never evaluated.

gamma(2, scale=1.5)                      any of SciPy's, by its name
choice([0, 3], weights=[0.5, 0.5])       these values and no others
measured([0.2, 1.4, 0.9])                a sample from the population
"""

import ast
from functools import cache
from typing import Any

import numpy as np

from distscore.core.arrays import Array
from distscore.core.errors import InputError, require_choice

MOST_CHARACTERS = 100_000


def parse_distribution(text: str) -> Any:
    """Return a SciPy distribution, or a pair of values and weights, in which measured values have no weights."""
    name, arguments, keywords = _parse_call(text)
    build: Any
    if name == "choice":
        build = _choice
        usage = "[values], weights=[weights]"
    elif name == "measured":
        build = _measured
        usage = "[values]"
    else:
        require_choice("distribution", name, ["choice", "measured", *_scipy_families()])
        build = _scipy_families()[name]
        usage = f"{build.shapes}, loc=0, scale=1" if build.shapes else "loc=0, scale=1"
    try:
        return build(*arguments, **keywords)
    except (TypeError, ValueError) as error:
        raise InputError(f"Write {text[:80]!r} as {name}({usage}).") from error


def _parse_call(text: str) -> tuple[str, list[Array], dict[str, Array]]:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"A distribution may have {MOST_CHARACTERS:,} characters, and this has {len(text):,}.")
    try:
        match ast.parse(" ".join(text.split()), mode="eval").body:
            case ast.Call(ast.Name(name), arguments, keywords):
                named = {str(keyword.arg): _parse_numbers(keyword.value) for keyword in keywords}
                return name, [_parse_numbers(argument) for argument in arguments], named
            case ast.Name(name):
                return name, [], {}
            case lone:
                return "measured", [_parse_numbers(lone)], {}
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise InputError(
            f"Cannot read the distribution {text[:80]!r}. Write a number, or a name with plain numbers, "
            'such as "gamma(2, scale=1.5)" or "choice([0, 3])".'
        ) from None


def _parse_numbers(node: ast.expr) -> Any:
    return np.array(ast.literal_eval(node)).astype(float, casting="same_kind")[()]


def _measured(values: Array) -> tuple[Array, None]:
    return np.ravel(values), None


def _choice(values: Array, weights: Array | None = None) -> tuple[Array, Array]:
    weights = np.ones(np.size(values)) if weights is None else np.ravel(weights)
    if len(weights) != np.size(values) or not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
        raise ValueError("one weight for each value, and none negative")
    return np.ravel(values), weights


@cache
def _scipy_families() -> dict[str, Any]:
    from scipy import stats

    return {
        name: family
        for name, family in vars(stats).items()
        if isinstance(family, stats.rv_continuous | stats.rv_discrete)
    }
