"""The one place for numba's options.

Loops are serial and release the GIL: Dask owns the threads.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import IndexDataCacheFile
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

INLINE = {"forceinline": True, "error_model": "numpy"}


def compiled(function: Function) -> Function:
    """Compile a loop that Python calls, and keep its machine code on disk where a folder is writable."""
    loop = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):
        loop.enable_caching()
        loop._cache._cache_file = _FilePerSignature(function, loop._cache.cache_path)
    return cast(Function, loop)


def inlined(function: Function) -> Function:
    """A helper that becomes part of each compiled loop that calls it."""
    return cast(Function, register_jitable(**INLINE)(function))


def reordering(function: Function) -> Function:
    """A helper whose sums LLVM may reorder, so that it can vectorise them."""
    return cast(Function, register_jitable(fastmath={"reassoc", "contract"}, error_model="numpy")(function))


def polymorphic(stub: Function) -> Function:
    """In compiled code, `stub(thing, ...)` runs the method of that name of the named tuple `thing`."""

    def choose(thing: Any, *arguments: Any) -> Any:
        method = inlined(getattr(thing.instance_class, stub.__name__))
        return lambda thing, *arguments: method(thing, *arguments)

    overload(stub, jit_options=INLINE, strict=False)(choose)
    return stub


class _FilePerSignature:
    """Closes two holes in numba's cache, each of which would run the wrong code.

    It misses edits to helpers in other files, and it numbers a loop's signatures, so that two processes that compile
    at once can take the same number. Here a file's name is a digest of its signature and of all the sources.
    """

    def __init__(self, function: Callable[..., Any], folder: str) -> None:
        home = Path(function.__code__.co_filename).parent
        self.folder, self.name = folder, function.__name__
        self.sources = _digest(home) + _digest(Path(__file__).parent)

    def load(self, key: Any) -> Any:
        return self._file(key).load(key)

    def save(self, key: Any, code: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process a compilation, and no more
            self._file(key).save(key, code)

    def _file(self, key: Any) -> Any:
        digest = hashlib.sha256(f"{key}{self.sources}".encode()).hexdigest()[:16]
        return IndexDataCacheFile(self.folder, f"{self.name}-{digest}.{sys.implementation.cache_tag}", self.sources)


@cache
def _digest(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).hexdigest()
