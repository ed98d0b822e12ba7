"""Vectors of eight numbers: four amplitudes, or words of a signature.

LLVM does not vectorise loops that index by XOR, so the state-vector loops are written on these.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from qecsweep_kernels.hardware.jit import primitive

LANES = 8


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


def _address(context: Any, builder: Any, array_type: Any, array: Any, block: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    first = builder.gep(data, [builder.mul(block, block.type(LANES))])
    return builder.bitcast(first, context.get_value_type(_Vector(array_type.dtype)).as_pointer())


def _splat(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANES)([0] * LANES))


def _as_lane_integer(builder: Any, value: Any, dtype: Any) -> Any:
    return builder.trunc(value, ir.IntType(32)) if dtype.bitwidth == 32 else value


def _lane_numbers(integers: Any) -> Any:
    return integers.type(list(range(LANES)))


def _negated_if_odd(builder: Any, value: Any, counts: Any) -> Any:
    """By XOR on the sign bit: a select between vectors becomes a branch, which is often mispredicted."""
    sign_bits = builder.shl(counts, counts.type([counts.type.element.width - 1] * LANES))
    return builder.bitcast(builder.xor(builder.bitcast(value, counts.type), sign_bits), value.type)


@primitive
def load(_: Any, array: Any, block: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, array, *args), typ=vector, align=4)

    return _Vector(array.dtype)(array, types.int64), build


@primitive
def store(_: Any, array: Any, block: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return types.none(array, types.int64, value), build


@primitive
def everywhere(_: Any, value: Any) -> Any:
    return _Vector(value)(value), lambda context, builder, signature, args: _splat(builder, args[0])


@primitive
def signed(_: Any, value: Any, mask: Any) -> Any:
    """`value` in each lane, negated where the lane's index has odd parity under `mask`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        masks = _splat(builder, _as_lane_integer(builder, args[1], value))
        bits = builder.and_(masks, _lane_numbers(masks))
        for shift in (1, 2):
            bits = builder.xor(bits, builder.lshr(bits, bits.type([shift] * LANES)))
        return _negated_if_odd(builder, _splat(builder, args[0]), bits)

    return _Vector(value)(value, types.int64), build


@primitive
def with_parity(_: Any, value: Any, bits: Any) -> Any:
    """`value`, negated if an odd number of `bits` are set."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = _as_lane_integer(builder, builder.ctpop(args[1]), value.dtype)
        return _negated_if_odd(builder, args[0], _splat(builder, count))

    return value(value, types.int64), build


@primitive
def permuted(_: Any, value: Any, mask: Any) -> Any:
    """Lane i of the result is lane i ^ mask of `value`. With a constant mask, it is one instruction."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        masks = _splat(builder, _as_lane_integer(builder, args[1], value.dtype))
        sources, result = builder.xor(masks, _lane_numbers(masks)), args[0]
        for index in map(ir.IntType(32), range(LANES)):
            moved = builder.extract_element(args[0], builder.extract_element(sources, index))
            result = builder.insert_element(result, moved, index)
        return result

    return value(value, types.int64), build


@primitive
def in_double(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(args[0], context.get_value_type(signature.return_type))

    return _Vector(types.float64)(value), build


@primitive
def lane(_: Any, value: Any, index: Any) -> Any:
    return value.dtype(value, types.int64), lambda _, builder, __, args: builder.extract_element(*args)


def _define(python_operator: Any, instruction: str, flags: list[str]) -> None:
    @primitive
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=flags)

        return left(left, right), build

    overload(python_operator)(
        lambda left, right: (lambda left, right: apply(left, right)) if isinstance(left, _Vector) else None
    )


_define(operator.and_, "and_", [])
_define(operator.xor, "xor", [])
_define(operator.add, "fadd", ["contract"])
_define(operator.sub, "fsub", ["contract"])
_define(operator.mul, "fmul", ["contract"])
