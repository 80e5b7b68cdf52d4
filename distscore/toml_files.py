"""Reads the keys of a job or a cluster profile, from a TOML file or a mapping."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from pydantic_core import to_jsonable_python

from distscore.core.errors import InputError
from distscore.core.paths import refuse_credentials

FileOrKeys: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

MOST_BYTES = 2**20


def keys_of(given: FileOrKeys, noun: str) -> tuple[dict[str, Any], Path | None]:
    """The keys, and the folder at which their relative paths start. `noun` says what they describe."""
    if isinstance(given, Mapping):
        return plain(given, noun), None
    refuse_credentials(os.fspath(given))
    return _read(given, noun), Path(given).absolute().parent


def plain(keys: Mapping[str, Any], noun: str) -> dict[str, Any]:
    """A copy in which paths, dates, tuples and NumPy values are the text, lists and numbers of a file."""
    try:
        return dict(to_jsonable_python(dict(keys), fallback=lambda value: value.tolist()))
    except (AttributeError, ValueError) as error:
        raise InputError(f"A {noun} holds only text, numbers, lists and tables: {error}") from error


def _read(path: str | os.PathLike[str], noun: str) -> dict[str, Any]:
    title = f"{noun} file {path}"
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
        if len(text) <= MOST_BYTES:
            return plain(tomllib.loads(text), noun)
    except OSError as error:
        raise InputError(f"Cannot read the {title}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The {title} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {title} is not valid TOML: {error}.{_hint(text, str(error))}") from error
    raise InputError(f"The {title} is larger than the limit of 1 MiB.")


def _hint(text: str, complaint: str) -> str:
    """Names the character at fault, which may be invisible. Its line is not quoted, since that may hold a secret."""
    character = _character_at_fault(text, complaint)
    if not character.isascii():
        return f" There is a {unicodedata.name(character, 'special character').lower()} there; type it plainly."
    return " Put a Windows path in single quotes." if "\\" in text else ""


def _character_at_fault(text: str, complaint: str) -> str:
    """The one at the line and column that tomllib's message gives, if there is any."""
    position = re.search(r"line (\d+), column (\d+)", complaint)
    if position is None:
        return ""
    line, column = int(position[1]) - 1, int(position[2]) - 1
    lines = text.split("\n")
    return lines[line][column : column + 1] if line < len(lines) else ""
