"""A vector type for compiled loops, so that they use SIMD by construction and not by the optimiser's grace.

A vector is several registers wide, which gives each operation independent work to overlap. LLVM maps it onto
whatever the processor has: AVX-512, AVX2 or NEON. Arithmetic mixes vectors and scalars, and keeps the vector's
precision. Products and sums may fuse; nothing is reordered.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from distscore._compat.numba import item_pointer

Vector: TypeAlias = Any


def _has_avx512() -> bool:
    """Whether numba compiles for AVX-512. Its settings can override the processor."""
    if config.CPU_FEATURES is not None:
        return "+avx512f" in config.CPU_FEATURES.split(",")
    try:
        return bool(config.ENABLE_AVX and get_host_cpu_features().get("avx512f"))
    except RuntimeError:  # LLVM cannot tell on this platform
        return False


# The widest vector of which four running totals, and their operands, stay in registers.
VECTOR_BYTES = 256 if _has_avx512() else 64


def lanes(dtype: np.dtype[Any]) -> int:
    """How many values of this type a vector holds."""
    return VECTOR_BYTES // dtype.itemsize


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        self.mantissa_bits = np.finfo(dtype.name).nmant
        super().__init__(f"Vector({dtype} x {self.lanes})")

    def of(self, element: Any) -> Any:
        """LLVM's type for a vector of as many lanes, with another type of element."""
        return ir.VectorType(element, self.lanes)

    @property
    def reals(self) -> Any:
        return self.of(ir.DoubleType() if self.dtype == types.float64 else ir.FloatType())

    @property
    def bits(self) -> Any:
        return self.of(ir.IntType(self.dtype.bitwidth))


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.reals)


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> Any:
    if given == vector:
        return value
    index = ir.IntType(32)
    first = builder.insert_element(vector.reals(None), context.cast(builder, value, given, vector.dtype), index(0))
    return builder.shuffle_vector(first, first, vector.of(index)(None))


def _lanewise(function: Any, emit: Callable[..., Any]) -> None:
    """Define `function` on any mix of vectors and scalars. `emit` gets the builder, the type and vectors."""

    def result_type(*given: Any) -> VectorType | None:
        vectors = {kind for kind in given if isinstance(kind, VectorType)}
        return vectors.pop() if len(vectors) == 1 else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type
        operands = (_broadcast(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True))
        return emit(builder, vector, *operands)

    typers = {1: lambda a: result_type(a), 2: lambda a, b: result_type(a, b), 3: lambda a, b, c: result_type(a, b, c)}
    arity = emit.__code__.co_argcount - 2
    type_callable(function)(lambda context: typers[arity])
    for operands in np.ndindex((2,) * arity):
        if any(operands):
            lower_builtin(function, *(VectorType if is_vector else types.Number for is_vector in operands))(lower)


def operation(emit: Callable[..., Any]) -> Callable[..., Vector]:
    """Turn a function that emits LLVM instructions into one that compiled code calls on vectors."""

    def stub(*operands: Vector) -> Vector:
        raise TypeError(f"{emit.__name__} exists in compiled code only")

    _lanewise(stub, emit)
    return stub


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lanewise(getattr(operator, _name), _arithmetic(_instruction))
    _lanewise(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
_lanewise(operator.neg, lambda builder, vector, a: builder.fneg(a))


@operation
def sqrt(builder: Any, vector: VectorType, a: Any) -> Any:
    name = f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
    function = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(a.type, [a.type]))
    return builder.call(function, [a])


@operation
def maximum(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@operation
def minimum(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@operation
def where_less(builder: Any, vector: VectorType, a: Any, b: Any, value: Any) -> Any:
    """`value` where a < b, and zero elsewhere."""
    return builder.select(builder.fcmp_ordered("<", a, b), value, vector.reals(None))


@operation
def low_bits_to_exponent(builder: Any, vector: VectorType, a: Any) -> Any:
    """The power of two whose biased exponent is the lowest bits of `a`."""
    return builder.bitcast(builder.shl(builder.bitcast(a, vector.bits), vector.bits(vector.mantissa_bits)), a.type)


@operation
def exponent_to_low_bits(builder: Any, vector: VectorType, a: Any, onto: Any) -> Any:
    """`onto`, with the biased exponent of `a` in its lowest bits."""
    exponent = builder.lshr(builder.bitcast(a, vector.bits), vector.bits(vector.mantissa_bits))
    return builder.bitcast(builder.or_(exponent, builder.bitcast(onto, vector.bits)), a.type)


@intrinsic  # type: ignore[untyped-decorator]
def any_less(_: Any, a: Any, b: Any) -> Any:
    """Whether a < b in any lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.bitcast(builder.fcmp_ordered("<", *values), ir.IntType(a.lanes))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(a, b), emit


@intrinsic  # type: ignore[untyped-decorator]
def zeros(_: Any, like: Any) -> Any:
    """A vector of zeros with the precision of an array or vector."""
    vector = VectorType(like.dtype)
    return vector(like), lambda *_: vector.reals(None)


def _address(context: Any, builder: Any, signature: Any, values: Any, target: Any) -> Any:
    """For an intrinsic whose first arguments are an array and a tuple: a pointer to a `target` at that index."""
    array_type, index_type = signature.args[:2]
    index = [
        context.cast(builder, builder.extract_value(values[1], axis), axis_type, types.intp)
        for axis, axis_type in enumerate(index_type)
    ]
    return builder.bitcast(item_pointer(context, builder, array_type, values[0], index), target.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def element(_: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, context.get_value_type(array.dtype)))

    return array.dtype(array, index), emit


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at the tuple `index` of a C-ordered array. Bounds are not checked."""
    vector = VectorType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector.reals), align=1)

    return (vector(array, index), emit) if array.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector.reals), align=1)

    return (types.none(array, index, vector), emit) if array.layout == "C" and array.dtype == vector.dtype else None


@intrinsic  # type: ignore[untyped-decorator]
def add_to(_: Any, totals: Any, index: Any, vector: Any) -> Any:
    """Add a vector of either precision to the float64 values that start at `index`."""
    wide = vector.of(ir.DoubleType())

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, wide)
        addend = values[2] if vector.dtype == types.float64 else builder.fpext(values[2], wide)
        builder.store(builder.fadd(builder.load(address, align=1), addend), address, align=1)

    return (types.none(totals, index, vector), emit) if totals.layout == "C" and totals.dtype == types.float64 else None


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """Zeros that start on a cache line: a vector that straddles two lines takes twice as long to move."""
    size = dtype.itemsize * prod(shape)
    raw = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)
