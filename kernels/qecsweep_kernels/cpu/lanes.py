"""Vectors of eight reals, which hold four amplitudes.

LLVM does not vectorise loops that index by XOR, so the state-vector loops are written on these.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from qecsweep_kernels.cpu.jit import primitive

LANES = 8


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


def _indices(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), LANES), values)


def _address(context: Any, builder: Any, array_type: Any, array: Any, block: Any) -> Any:
    first = builder.gep(
        context.make_array(array_type)(context, builder, array).data, [builder.mul(block, block.type(LANES))]
    )
    return builder.bitcast(first, context.get_value_type(_Lanes(array_type.dtype)).as_pointer())


def _has_bit(builder: Any, mask: Any, bit: int) -> Any:
    return builder.icmp_unsigned("!=", builder.and_(mask, mask.type(bit)), mask.type(0))


@primitive
def load(_: Any, array: Any, block: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _address(context, builder, array, *args),
            typ=context.get_value_type(signature.return_type),
            align=4,
        )

    return _Lanes(array.dtype)(array, types.int64), build


@primitive
def store(_: Any, array: Any, block: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return types.none(array, types.int64, value), build


@primitive
def signed(_: Any, value: Any, mask: Any) -> Any:
    """`value` in each lane, negated where the lane's index has odd parity under `mask`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        result = builder.insert_element(vector(None), args[0], ir.IntType(32)(0))
        result = builder.shuffle_vector(result, result, _indices([0] * LANES))
        for bit in (1, 2, 4):
            negated = builder.fmul(result, vector([-1.0 if lane & bit else 1.0 for lane in range(LANES)]))
            result = builder.select(_has_bit(builder, args[1], bit), negated, result)
        return result

    return _Lanes(value)(value, types.int64), build


@primitive
def permuted(_: Any, value: Any, mask: Any) -> Any:
    """Lane i of the result is lane i ^ mask of `value`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = args[0]
        for bit in (1, 2, 4):
            swapped = builder.shuffle_vector(result, result, _indices([lane ^ bit for lane in range(LANES)]))
            result = builder.select(_has_bit(builder, args[1], bit), swapped, result)
        return result

    return value(value, types.int64), build


@primitive
def in_double(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(args[0], context.get_value_type(signature.return_type))

    return _Lanes(types.float64)(value), build


@primitive
def lane(_: Any, value: Any, index: Any) -> Any:
    return value.dtype(value, types.int64), lambda context, builder, signature, args: builder.extract_element(
        *args
    )


@primitive
def parity(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.and_(builder.ctpop(args[0]), args[0].type(1))

    return types.int64(types.int64), build


@primitive
def count_ones(_: Any, value: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


def _define(python_operator: Any, instruction: str) -> None:
    @primitive
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return left(left, right), build

    overload(python_operator)(
        lambda left, right: (lambda left, right: apply(left, right)) if isinstance(left, _Lanes) else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
