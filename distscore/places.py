"""Where data lives: a place is an absolute local path or an fsspec URL."""

import os
import re
from pathlib import Path
from typing import Any

from distscore.errors import InputError

# A user name alone is an address on some file systems (abfs://container@account), and a token on these.
_USER_NAME = r"(?:https?|s3a?|gc?s|tcp|tls)://[^/]*@"
_PASSWORD = r"://[^/@:]*:(?![0-9]+/)[^@]*@|(?:s3a?|gc?s)://[^/]*:.*@"
_CREDENTIALS = re.compile(rf"{_USER_NAME}|{_PASSWORD}|://[^?]*\?.*=", re.IGNORECASE)
_SECRET_VARIABLE = re.compile("SECRET|TOKEN|PASSWORD|ACCESS_KEY|(ACCOUNT|FSSPEC_.*)_KEY")
_SHORTEST_SECRET = 8  # shorter values are flags, which would be found in any text


def place(given: str | os.PathLike[str], base: Path | None = None) -> str:
    """The one spelling of a path or URL. A relative path starts at `base`, or in the working directory."""
    text = os.fspath(given)
    if not text.strip():
        raise InputError("The path is empty.")
    refuse_credentials(text)
    text = re.sub(r"^(file|local)://", "", text)
    return text.rstrip("/") if is_remote(text) else os.path.abspath((base or Path()) / os.path.expanduser(text))


def refuse_credentials(text: str) -> None:
    if _CREDENTIALS.search(text):
        raise InputError(
            "A URL holds a password, token or query, which would reach workers, logs and the result. "
            "Leave it out, and give credentials through the environment or fsspec's configuration."
        )


def redacted(text: str) -> str:
    """A library's message without the credentials that it may quote, from a URL or from the environment."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and _SECRET_VARIABLE.search(name):
            text = text.replace(value, "***")
    return re.sub(r"(://[^\s?]*\?)[^\s'\"]*=[^\s'\"]*", r"\1***", re.sub(r"://[^\s@]*:[^\s@]*@", "://***@", text))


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
