"""Operations that move values between lanes, or between precisions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from distscore._compat.numba import counted_loop, flat_pointer, stack_variable
from distscore.kernels.simd import VECTOR_BYTES, VectorType, operation

SQUARE_BYTES = 64  # of a row of the square that `transpose` moves

_HAS_32_REGISTERS = VECTOR_BYTES == 256
REGISTER_LANES = 8 if _HAS_32_REGISTERS else 4
BLOCK_SIDE = 4 if _HAS_32_REGISTERS else 3  # so that side² totals and their operands stay in registers

_LANE = ir.IntType(32)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any, target: Any) -> Any:
    """The address of a C-ordered array's value at a flat offset."""
    return builder.bitcast(flat_pointer(context, builder, kind, array, offset), target.as_pointer())


def _shuffled(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_LANE, len(lanes)), lanes))


def _total(builder: Any, vector: Any) -> Any:
    while vector.type.count > 1:
        half = vector.type.count // 2
        halves = (_shuffled(builder, vector, vector, range(start, start + half)) for start in (0, half))
        vector = builder.fadd(*halves)
    return builder.extract_element(vector, _LANE(0))


@intrinsic  # type: ignore[untyped-decorator]
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return vector.dtype(vector), lambda context, builder, signature, values: _total(builder, values[0])


@operation
def magnitude(builder: Any, vector: VectorType, a: Any) -> Any:
    all_but_sign = vector.bits(2 ** (vector.dtype.bitwidth - 1) - 1)
    return builder.bitcast(builder.and_(builder.bitcast(a, vector.bits), all_but_sign), a.type)


@operation
def where_number(builder: Any, vector: VectorType, a: Any, value: Any) -> Any:
    """`value` where `a` is not NaN, and zero elsewhere."""
    return builder.select(builder.fcmp_ordered("ord", a, a), value, vector.reals(None))


@intrinsic  # type: ignore[untyped-decorator]
def swapped_where_less(_: Any, a: Any, b: Any, first: Any, second: Any) -> Any:
    """(second, first) where a < b, and (first, second) elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        less = builder.fcmp_ordered("<", *values[:2])
        pair = [builder.select(less, values[3], values[2]), builder.select(less, values[2], values[3])]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(first, 2)(a, b, first, second), emit


@intrinsic  # type: ignore[untyped-decorator]
def load_wide(_: Any, array: Any, offset: Any) -> Any:
    """A float64 vector from a flat offset in a C-ordered array of either precision."""
    wide = VectorType(types.float64)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        narrow = wide.of(context.get_value_type(array.dtype))
        loaded = builder.load(_pointer(context, builder, array, values[0], values[1], narrow), align=1)
        return loaded if array.dtype == types.float64 else builder.fpext(loaded, wide.reals)

    return wide(array, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def transpose(_: Any, source: Any, start: Any, step: Any, target: Any, corner: Any, width: Any) -> Any:
    """Copy a square, transposed. Its rows start at `start`, `step` apart, and go to `corner`, `width` apart."""
    side = 8 * SQUARE_BYTES // source.dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        row = ir.VectorType(context.get_value_type(source.dtype), side)

        def rows_of(kind: Any, array: Any, first: Any, apart: Any) -> list[Any]:
            offsets = (builder.add(first, builder.mul(apart, apart.type(number))) for number in range(side))
            return [_pointer(context, builder, kind, array, offset, row) for offset in offsets]

        rows = [builder.load(address, align=1) for address in rows_of(source, *values[:3])]
        zipped = [lane + other for lane in range(side) for other in (0, side)]
        for _ in range(side.bit_length() - 1):  # a perfect shuffle, log2(side) times, is a transposition
            pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
            rows = [_shuffled(builder, *pair, lanes) for pair in pairs for lanes in (zipped[:side], zipped[side:])]
        for address, column in zip(rows_of(target, *values[3:]), rows, strict=True):
            builder.store(column, address, align=1)

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def block_distances(_: Any, tile: Any, first: Any, second: Any, width: Any, registers: Any) -> Any:
    """The squared distances between `BLOCK_SIDE` rows from each of two offsets of a float64 tile, row by row."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, first, second, width, registers = values
        register = ir.VectorType(ir.DoubleType(), REGISTER_LANES)
        totals = [stack_variable(builder, register) for _ in range(BLOCK_SIDE**2)]
        for running in totals:
            builder.store(register(None), running)

        def loaded(start: Any, row: int, index: Any) -> Any:
            offset = builder.add(start, builder.mul(width, width.type(row)))
            return builder.load(
                builder.gep(_pointer(context, builder, tile, array, offset, register), [index]), align=1
            )

        with counted_loop(builder, registers) as index:
            left = [loaded(first, row, index) for row in range(BLOCK_SIDE)]
            right = [loaded(second, row, index) for row in range(BLOCK_SIDE)]
            for number, running in enumerate(totals):
                difference = builder.fsub(left[number // BLOCK_SIDE], right[number % BLOCK_SIDE])
                square = builder.fmul(difference, difference, flags=["contract"])
                builder.store(builder.fadd(builder.load(running), square, flags=["contract"]), running)
        sums = [_total(builder, builder.load(running)) for running in totals]
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.float64, BLOCK_SIDE**2)(tile, *[types.intp] * 4), emit
