"""Instructions and hints that Numba has no word for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from qecsweep_kernels.hardware.jit import primitive


@primitive
def parity(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.and_(builder.ctpop(args[0]), args[0].type(1))

    return types.int64(types.int64), build


@primitive
def count_ones(_: Any, value: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@primitive
def unhoisted(_: Any, value: Any) -> Any:
    """`value`, hidden from LLVM, which would otherwise do rarely needed work ahead of every loop."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.asm(ir.FunctionType(args[0].type, [args[0].type]), "", "=r,0", args, side_effect=True)

    return types.uint64(types.uint64), build


@primitive
def rarely(_: Any, condition: Any) -> Any:
    """`condition`, with the hint that what it guards should get no registers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bit = ir.IntType(1)
        expect = builder.module.declare_intrinsic("llvm.expect", [bit], ir.FunctionType(bit, [bit, bit]))
        return builder.call(expect, [args[0], bit(0)])

    return types.boolean(types.boolean), build


@primitive
def use_widest_vectors(_: Any) -> Any:
    """For the loops of the calling function. LLVM would otherwise use half of each AVX-512 register."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's `add` knows no pairs

    return types.none(), build


@primitive
def lowest_bit(_: Any, value: Any) -> Any:
    """The position. The value must not be 0."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), build


@primitive
def set_bits(_: Any, word: Any) -> Any:
    """For a loop over the positions of a word's ones, lowest first."""
    return _SET_BITS(types.uint64), lambda _, builder, __, args: cgutils.alloca_once_value(builder, args[0])


class _SetBits(types.SimpleIteratorType):  # type: ignore[misc]
    """It points to the ones that are left."""


_SET_BITS, _WORD = _SetBits("set_bits", types.uint64), ir.IntType(64)
register_model(_SetBits)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORD.as_pointer()))


def _next_set_bit(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    left = builder.load(args[0], typ=_WORD)
    result.set_valid(builder.icmp_unsigned("!=", left, _WORD(0)))
    result.yield_(builder.cttz(left, ir.IntType(1)(1)))
    builder.store(builder.and_(left, builder.sub(left, _WORD(1))), args[0])


lower_builtin("iternext", _SetBits)(iternext_impl(RefType.UNTRACKED)(_next_set_bit))


@primitive
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts to load an element of a flat array, and does not wait for it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        element = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        address, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address], kind)
        builder.call(function, [builder.bitcast(element, address), number(0), number(3), number(1)])

    return types.none(array, types.int64), build


@primitive
def bit_length(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], ir.IntType(1)(0)))

    return types.int64(types.int64), build
