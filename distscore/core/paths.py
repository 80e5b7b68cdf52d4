"""Where data lives: a place is an absolute local path or an fsspec URL."""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from distscore.core.errors import InputError

# A user name alone is an address on some file systems (abfs://container@account), and a token on these.
_USER_NAME = r"(?:https?|s3a?|gc?s|tcp|tls)://[^/]*@"
_PASSWORD = r"://[^/@:]*:(?![0-9]+/)[^@]*@|(?:s3a?|gc?s)://[^/]*:.*@"
_CREDENTIALS = re.compile(rf"{_USER_NAME}|{_PASSWORD}|://[^?]*\?.*=", re.IGNORECASE)
_SECRET_VARIABLE = re.compile("SECRET|TOKEN|PASSWORD|ACCESS_KEY|(ACCOUNT|FSSPEC_.*)_KEY")
_SHORTEST_SECRET = 8  # shorter values are flags, which would be found in any text
_SAME_PROTOCOLS = {"s3a": "s3", "gcs": "gs", "az": "abfs"}


def place(given: str | os.PathLike[str], base: Path | None = None) -> str:
    """The one spelling of a path or URL. A relative path starts at `base`, or in the working directory."""
    text = os.fspath(given)
    if not text.strip():
        raise InputError("The path is empty.")
    refuse_credentials(text)
    text = re.sub(r"^(file|local)://", "", text)
    if is_remote(text):
        return text.rstrip("/")
    return os.path.abspath((base or Path()) / os.path.expanduser(text))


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
    text = re.sub(r"://[^\s@]*:[^\s@]*@", "://***@", text)  # a user and a password
    return re.sub(r"(://[^\s?]*\?)[^\s'\"]*=[^\s'\"]*", r"\1***", text)  # a query


def is_remote(place: str) -> bool:
    return "://" in place


class OutputGuard:
    """Refuses an output that is an input, holds one or lies in one, under any name or link."""

    def __init__(self, output: str) -> None:
        self._output = output

    def require_apart(self, location: str, files: Iterable[str] = ()) -> None:
        """`files` are those that are read within the input at `location`."""
        if contains(location, self._output) or contains(self._output, location) or self._shares_any([location, *files]):
            raise InputError(f"The output {self._output} overlaps the input {location}. Choose another output.")

    def _shares_any(self, files: Iterable[str]) -> bool:
        """Whether any of the files is a hard link to a file of the output."""
        if not self._inodes:
            return False
        return any(_inode(file) in self._inodes for file in files)

    @cached_property
    def _inodes(self) -> set[tuple[int, int]]:
        """Those of the output's files. A symbolic link within it is left out, since nothing is written through it."""
        inside = [os.path.join(folder, name) for folder, _, names in os.walk(self._output) for name in names]
        files = [self._output, *(file for file in inside if not os.path.islink(file))]
        return {inode for inode in map(_inode, files) if inode is not None}


def _inode(place: str) -> tuple[int, int] | None:
    """The device and inode of a local file. None where there is no such file, or its disk has no inodes."""
    try:
        found = os.stat(place)
    except OSError:
        return None
    return (found.st_dev, found.st_ino) if found.st_ino else None


def contains(outer: str, inner: str) -> bool:
    return Path(_real(inner)).is_relative_to(_real(outer))


def _real(place: str) -> str:
    """The place with its links resolved, or a URL with one spelling of its protocol and no chained cache."""
    if not is_remote(place):
        return os.path.realpath(place)
    protocol, _, path = place.rpartition("::")[2].partition("://")
    return f"{_SAME_PROTOCOLS.get(protocol, protocol)}://{path}"


def file_system(place: str) -> tuple[Any, str]:
    """The fsspec file system of a place, and the place's path in it. Listings are never cached: they go stale."""
    import fsspec

    refuse_credentials(place)
    try:
        system, path = fsspec.url_to_fs(place, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        extra = ' Install it with pip install "distscore[s3]".' if place.startswith("s3") else ""
        raise InputError(f"Cannot open {place}: {str(error).rstrip('.')}.{extra}") from error
    return system, path


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder, by default in TMPDIR, that is removed when the block ends.

    Use it in the main thread, where Ctrl-C, and in a command also SIGTERM, end the block by raising.
    """
    folder = Path(parent or tempfile.gettempdir(), f"distscore-{uuid.uuid4().hex}").absolute()
    try:
        folder.mkdir(0o700)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
