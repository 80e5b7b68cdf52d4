"""Internals of numba: its cache files, and its helpers for emitting LLVM instructions."""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from numba.core import cgutils
from numba.core.caching import IndexDataCacheFile


def enable_safe_caching(dispatcher: Any, source_digest: str) -> None:
    """Keep a jitted function's machine code on disk. Raises RuntimeError if no folder for that is writable.

    numba's own cache can run the wrong code in two ways. It misses edits to helpers in other files, and it numbers a
    function's signatures, so that two processes that compile at once can take the same number. Here a file's name is
    a digest of its signature and of `source_digest`, which must cover all the code that the function calls.
    """
    dispatcher.enable_caching()
    cache = dispatcher._cache
    cache._cache_file = _FilePerSignature(cache.cache_path, dispatcher.__name__, source_digest)


class _FilePerSignature:
    def __init__(self, folder: str, function_name: str, source_digest: str) -> None:
        self._folder = folder
        self._function_name = function_name
        self._source_digest = source_digest

    def load(self, key: Any) -> Any:
        return self._file(key).load(key)

    def save(self, key: Any, code: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process a compilation, and no more
            self._file(key).save(key, code)

    def _file(self, key: Any) -> Any:
        digest = hashlib.sha256(f"{key}{self._source_digest}".encode()).hexdigest()[:16]
        name = f"{self._function_name}-{digest}.{sys.implementation.cache_tag}"
        return IndexDataCacheFile(self._folder, name, self._source_digest)


def item_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Sequence[Any]) -> Any:
    """Emit the address of `array[index]`, with no checks of bounds or sign."""
    structure = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, structure, index)


def flat_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """Emit the address of the value at a flat offset in a C-ordered array."""
    start = context.make_array(array_type)(context, builder, array).data
    return builder.gep(start, [offset])


def stack_variable(builder: Any, llvm_type: Any) -> Any:
    """Emit the address of a variable in the function's entry block, which LLVM can keep in a register."""
    return cgutils.alloca_once(builder, llvm_type)


@contextmanager
def counted_loop(builder: Any, count: Any) -> Iterator[Any]:
    """Emit `for index in range(count)` around the instructions that the block emits. Yields the index."""
    with cgutils.for_range(builder, count) as loop:
        yield loop.index
