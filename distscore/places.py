"""Where data lives: a place is an absolute local path or an fsspec URL."""

import os
import re
from pathlib import Path
from typing import Any

from distscore.errors import InputError

# A user name alone is an address on some file systems (abfs://container@account), and a token on these.
_CREDENTIALS = re.compile(r"(?:https?|s3a?|gc?s)://[^/]*@|://[^/@:]*:(?![0-9]+/)[^@]*@|://[^?]*\?.*=", re.IGNORECASE)


def place(given: str | os.PathLike[str], base: Path | None = None) -> str:
    """The one spelling of a path or URL. A relative path starts at `base`, or in the working directory."""
    text = os.fspath(given)
    if not text.strip():
        raise InputError("The path is empty.")
    if _CREDENTIALS.search(text):
        raise InputError(
            "A URL holds a password, token or query, which would reach workers, logs and the result. "
            "Leave it out, and give credentials through the environment or fsspec's configuration."
        )
    text = re.sub(r"^(file|local)://", "", text)
    return text.rstrip("/") if is_remote(text) else os.path.abspath((base or Path()) / os.path.expanduser(text))


def is_remote(place: str) -> bool:
    return "://" in place


def contains(outer: str, inner: str) -> bool:
    outer, inner = (end if is_remote(end) else os.path.realpath(end) for end in (outer, inner))
    return Path(inner).is_relative_to(outer)


def file_system(place: str) -> tuple[Any, str]:
    """The fsspec file system of a place, and the place's path in it. Listings are never cached: they go stale."""
    import fsspec

    try:
        system, path = fsspec.url_to_fs(place, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        extra = ' Install it with pip install "distscore[s3]".' if place.startswith("s3") else ""
        raise InputError(f"Cannot open {place}: {str(error).rstrip('.')}.{extra}") from error
    return system, path
