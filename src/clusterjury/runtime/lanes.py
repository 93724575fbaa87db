"""Sixteen float32 values that a kernel treats as one number.

Numba leaves vectorizing to LLVM's guesses, which fail on short loops and on `exp` and `log`.
These operations state the vectors outright; LLVM maps them to whatever the processor has.
Lanes support `+ - * /` with each other. Nothing here checks bounds, and all of it works only
inside kernels.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.jit import helper

WIDTH = 16
Lanes = Any

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)


def padded(count: int) -> int:
    """`count` rounded up to whole lanes."""
    return -(-count // WIDTH) * WIDTH


def aligned_zeros(*shape: int) -> Floats:
    """A float32 array that starts on a cache line, so that no load straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + WIDTH, np.float32)
    start = -(spare.__array_interface__["data"][0] // 4) % WIDTH
    return spare[start : start + size].reshape(shape)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _constant(value: float, vector: Any = _FLOATS) -> Any:
    return ir.Constant(vector, [value] * WIDTH)


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v16f32")
    return builder.call(function, values)


def _shuffle(builder: Any, lanes: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(lanes, lanes, ir.Constant(_INTS, order))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    if isinstance(index_type, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
        index = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
        pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    else:
        offset = context.cast(builder, arguments[1], index_type, types.intp)
        pointer = builder.gep(array.data, [offset], inbounds=True)
    return builder.bitcast(pointer, _FLOATS.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The lanes of a C-ordered float32 array from `index`: a full tuple, or a flat offset."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_FLOATS)

    return (_LANES(array, index), emit) if _holds_lanes(array) else None


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write lanes where `load` would read them."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return (types.void(array, index, _LANES), emit) if _holds_lanes(array) else None


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = context.cast(builder, arguments[0], signature.args[0], types.float32)
        first = builder.insert_element(_constant(0.0), number, ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * WIDTH)

    return _LANES(value), emit


def _operation(arity: int, result: Any, build: Callable[..., Any]) -> Any:
    def typed(*operands: Any) -> Any:
        if any(operand != _LANES for operand in operands):
            return None
        return result(*operands), lambda context, builder, _, values: build(builder, *values)

    # Numba reads an intrinsic's arity from its Python signature.
    definitions = {
        1: lambda typing, a: typed(a),
        2: lambda typing, a, b: typed(a, b),
        3: lambda typing, a, b, c: typed(a, b, c),
        4: lambda typing, a, b, c, d: typed(a, b, c, d),
    }
    return intrinsic(definitions[arity])


def _where_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return _where_less(builder, b, a, a, b)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return _where_less(builder, a, b, a, b)


def _reduction(combine: Callable[..., Any]) -> Any:
    def build(builder: Any, lanes: Any) -> Any:
        for stride in (8, 4, 2, 1):
            partner = _shuffle(builder, lanes, [lane ^ stride for lane in range(WIDTH)])
            lanes = combine(builder, lanes, partner)
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return _operation(1, types.float32, build)


def _less_bits(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


def _first_not_less(builder: Any, a: Any, b: Any) -> Any:
    return builder.cttz(builder.not_(_less_bits(builder, a, b)), ir.IntType(1)(0))


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = _constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = _llvm(builder, "fmuladd", value, x, _constant(coefficient))
    return value


def _exp(builder: Any, x: Any) -> Any:
    # Flushing below e^-60 keeps later products clear of denormals, which are very slow.
    floor = _constant(-60.0)
    power = builder.fmul(_maximum(builder, x, floor), _constant(1 / np.log(2)))
    whole = _llvm(builder, "rint", power)
    taylor = np.cumprod([1.0, *(np.log(2) / np.arange(1, 8))]).tolist()
    fraction = _polynomial(builder, builder.fsub(power, whole), taylor)
    exponent = builder.shl(builder.fptosi(whole, _INTS), _constant(23, _INTS))
    value = builder.bitcast(builder.add(builder.bitcast(fraction, _INTS), exponent), _FLOATS)
    return _where_less(builder, x, floor, _constant(0.0), value)


def _log(builder: Any, x: Any) -> Any:
    # x = m 2^e with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh((m - 1) / (m + 1)).
    bits = builder.bitcast(x, _INTS)
    exponent = builder.ashr(builder.sub(bits, _constant(0x3F3504F3, _INTS)), _constant(23, _INTS))
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, _constant(23, _INTS))), _FLOATS)
    ratio = builder.fdiv(builder.fsub(m, _constant(1.0)), builder.fadd(m, _constant(1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2, 2 / 3, 2 / 5, 2 / 7, 2 / 9])
    whole = builder.fmul(builder.sitofp(exponent, _FLOATS), _constant(np.log(2)))
    return _llvm(builder, "fmuladd", ratio, series, whole)


def _rough_log(builder: Any, x: Any) -> Any:
    # Read as an integer, a float is linear in log2 between powers of two; a parabola adds the bow.
    bits = builder.bitcast(x, _INTS)
    m = builder.or_(builder.and_(bits, _constant(0x7FFFFF, _INTS)), _constant(0x3F800000, _INTS))
    bow = _polynomial(builder, builder.bitcast(m, _FLOATS), [-88.51012, 0.72064, -0.24021])
    whole = builder.sitofp(bits, _FLOATS)
    return _llvm(builder, "fmuladd", whole, _constant(np.log(2) / 2**23), bow)


fma = _operation(3, _LANES, lambda builder, *abc: _llvm(builder, "fmuladd", *abc))  # a * b + c
sqrt = _operation(1, _LANES, lambda builder, x: _llvm(builder, "sqrt", x))
exp = _operation(1, _LANES, _exp)  # For x up to 88.
log = _operation(1, _LANES, _log)  # For positive, finite x.
rough_log = _operation(1, _LANES, _rough_log)  # Within 0.006, at half the cost.
maximum = _operation(2, _LANES, _maximum)
minimum = _operation(2, _LANES, _minimum)
where_less = _operation(4, _LANES, _where_less)  # c where a < b, else d
less_bits = _operation(2, types.int64, _less_bits)  # Bit i is set where a < b in lane i.
first_not_less = _operation(2, types.int64, _first_not_less)  # WIDTH if a < b in every lane.
total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(_maximum)
smallest = _reduction(_minimum)


def _define_operator(symbols: tuple[Any, Any], instruction: str) -> None:
    apply = _operation(2, _LANES, lambda builder, a, b: getattr(builder, instruction)(a, b))

    def choose(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if a == b == _LANES else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(choose)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv, operator.itruediv), "fdiv")


@helper
def add_to(array: Floats, index: Any, lanes: Lanes) -> None:
    """Add lanes into an array."""
    store(array, index, load(array, index) + lanes)
