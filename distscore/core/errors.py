"""The errors that distscore raises on purpose, and help with wording them."""

from collections.abc import Iterable
from difflib import get_close_matches


class DistscoreError(Exception):
    """Base of every error that distscore raises on purpose."""


class InputError(DistscoreError, ValueError):
    """The data, job or arguments are wrong. Commands exit with status 2."""


class RunError(DistscoreError):
    """A valid job could not finish. Commands exit with status 1."""


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, suggesting the nearest one."""
    choices = [str(choice) for choice in known]
    nearest = get_close_matches(str(name), choices, n=1) or get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {listed(choices) or 'nothing'}.")


def require_choice(what: str, value: object, choices: Iterable[object]) -> None:
    choices = list(choices)
    if value not in choices:
        raise unknown(what, value, choices)


def listed(items: Iterable[object], most: int = 20) -> str:
    """The first few items between commas, and how many more there are."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def printable(text: str) -> str:
    """Text that cannot move the cursor or recolour the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
