"""The one place for numba's options.

Loops are serial and release the GIL: Dask owns the threads.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

from distscore._compat import numba as numba_internals

Function = TypeVar("Function", bound=Callable[..., Any])

INLINE = {"forceinline": True, "error_model": "numpy"}


def compiled(function: Function) -> Function:
    """Compile a loop that Python calls, and keep its machine code on disk where a folder is writable."""
    loop = numba.njit(nogil=True, error_model="numpy")(function)
    # A loop is made of the code in its own folder, in this one, and in the helpers that emit instructions.
    files = (function.__code__.co_filename, __file__, numba_internals.__file__)
    source_digest = "".join(_digest_of_folder(Path(file).parent) for file in files)
    with suppress(RuntimeError):
        numba_internals.enable_safe_caching(loop, source_digest)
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


@cache
def _digest_of_folder(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).hexdigest()
