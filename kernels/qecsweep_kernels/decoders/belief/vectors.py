"""A Numba type of 16-bit integers, one for each of several shots, which LLVM keeps in SIMD registers.

Numba widens scalar arithmetic to 64 bits, and a loop over the shots is then several times slower.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_SHORTS, _INTS = (ir.VectorType(ir.IntType(bits), LANES) for bits in (16, 32))


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("ShortVector")


_VECTOR = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _SHORTS))


def _spread(builder: Any, value: Any) -> Any:
    """An integer stands for itself in every lane."""
    if value.type == _SHORTS:
        return value
    short = builder.trunc(value, _SHORTS.element) if value.type.width > 16 else value
    first = builder.insert_element(_SHORTS(None), short, _INTS.element(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    def typer(context: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return build(builder, *(_spread(builder, value) for value in values))

        return _VECTOR(a, b), generate

    return intrinsic(typer)


def _operator(symbol: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    operation = _binary(build)
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if _VECTOR in (a, b) else None)


def _rounded_product(builder: Any, a: Any, b: Any) -> Any:
    product = builder.mul(builder.sext(a, _INTS), builder.sext(b, _INTS))
    odd = builder.and_(builder.ashr(product, _INTS(8)), _INTS(1))
    return builder.trunc(builder.ashr(builder.add(builder.add(product, odd), _INTS(127)), _INTS(8)), _SHORTS)


def _high_product(builder: Any, a: Any, b: Any) -> Any:
    product = builder.mul(builder.zext(a, _INTS), builder.zext(b, _INTS))
    return builder.trunc(builder.lshr(product, _INTS(16)), _SHORTS)


_operator(operator.add, ir.IRBuilder.add)
_operator(operator.sub, ir.IRBuilder.sub)
_operator(operator.mul, ir.IRBuilder.mul)
_operator(operator.and_, ir.IRBuilder.and_)
_operator(operator.or_, ir.IRBuilder.or_)
_operator(operator.xor, ir.IRBuilder.xor)
_operator(operator.rshift, ir.IRBuilder.ashr)
lesser = _binary(lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b))
greater = _binary(lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b))
equal = _binary(lambda builder, a, b: builder.sext(builder.icmp_signed("==", a, b), _SHORTS))  # as a mask
times_fraction = _binary(_rounded_product)  # a * b / 256 to the nearest, ties to even
high_product = _binary(_high_product)  # unsigned a * b >> 16


def _row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = cgutils.create_struct_proxy(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _SHORTS.as_pointer()), [values[1]])


def _load(context: Any, array: Any, row: Any) -> Any:
    return _VECTOR(array, types.int64), lambda *call: call[1].load(_row(*call), align=2)


def _store(context: Any, array: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row(context, builder, signature, values), align=2)

    return types.void(array, types.int64, value), generate


# Of a row of a contiguous int16 array with LANES columns.
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
