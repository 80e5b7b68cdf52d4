"""Names a lazy call after its content, so that equal calls have equal Dask keys and unequal ones never do.

`dask.tokenize` will not do for our settings. It ignores the order of a dict and the attributes of a dataclass that are
not fields, and it gives a square array the token of its transpose.
"""

import io
import uuid
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np
import xxhash

import distscore
from distscore.core.arrays import is_dask

_ATOMS = (str, bytes, int, float, bool, type(None))


def token_of(*values: Any) -> str:
    """A digest of the values and of distscore's code. It is random if some value cannot be pickled."""
    stream = io.BytesIO()
    try:
        _ContentPickler(stream).dump((distscore.__source_digest__, values))
    except Exception:  # a user's kernel may hold anything, such as a lock, and may raise anything when pickled
        return uuid.uuid4().hex
    return xxhash.xxh3_128_hexdigest(stream.getbuffer())


class _ContentPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Its output is only hashed, and cannot be loaded."""

    def persistent_id(self, value: Any) -> int | None:
        """A number to write in place of the value, or None to pickle it as usual.

        A pickle shows whether equal strings, tuples or arrays are the same object, and how an array lies in memory.
        These numbers show neither.
        """
        if isinstance(value, str | bytes | tuple) and _is_plain(value):
            return _number(value)
        if type(value) in (set, frozenset) and all(map(_is_plain, value)):
            return _number(type(value), sorted(map(repr, value)))
        if type(value) is np.ndarray and not value.dtype.hasobject:
            content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return _number(np.ndarray, value.dtype, value.shape, xxhash.xxh3_128_digest(content.data))
        if isinstance(value, np.dtype):
            return _number(value)
        if is_dask(value):
            return _number(type(value), value.name, value.chunks, value.dtype)
        return None

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        is_by_name = reduced is NotImplemented and isinstance(value, FunctionType)
        if is_by_name and not str(value.__module__).startswith(("distscore.", "cloudpickle.")):
            # A module that is edited and reloaded has another function under the same name.
            return tuple, ([value.__module__, value.__qualname__, value.__code__, value.__defaults__],)
        return reduced


def _is_plain(value: Any) -> bool:
    """Whether its `repr` tells all about it."""
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return type(value) in _ATOMS


def _number(*parts: Any) -> int:
    return xxhash.xxh3_128_intdigest(repr(parts).encode())
