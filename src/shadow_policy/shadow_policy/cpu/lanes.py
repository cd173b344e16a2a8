"""Sixteen floats as one value in numba code. LLVM maps them to the host's vectors: AVX2, AVX-512 or NEON."""

import operator
import platform
from collections.abc import Callable
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
_FLOATS, _HALVES, _INTS = (ir.VectorType(kind, WIDTH) for kind in (ir.FloatType(), ir.HalfType(), ir.IntType(32)))


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


LANES = _Lanes()


def reads_halves() -> bool:
    """Whether this CPU widens fp16 in hardware."""
    return platform.machine() == "aarch64" or bool(llvmlite.binding.get_host_cpu_features().get("f16c"))


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: ir.Type) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), kind.as_pointer())


def _widen(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == LANES:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _loader(scalar: bool) -> Any:
    def typed(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if scalar:
                value = builder.load(_address(context, builder, signature, args, ir.FloatType()))
                return _widen(context, builder, types.float32, value)
            if array.dtype == types.uint16:
                halves = builder.load(_address(context, builder, signature, args, _HALVES), align=2)
                return builder.fpext(halves, _FLOATS)
            return builder.load(_address(context, builder, signature, args, _FLOATS), align=4)

        return LANES(array, types.int64), generate

    return intrinsic(typed)


# Indices count the elements of a contiguous array of any shape, and are not checked. uint16 holds fp16.
load = _loader(scalar=False)
broadcast = _loader(scalar=True)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, _FLOATS), align=4)

    return types.void(array, types.int64, LANES), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Harmless past the array's end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, number = _address(context, builder, signature, args, ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])

    return types.void(array, types.int64), generate


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on lanes, in which a number stands for sixteen of itself."""

    def typed(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return build(builder, *(_widen(context, builder, *pair) for pair in zip(signature.args, args, strict=True)))

        return LANES(left, right), generate

    return intrinsic(typed)


def _define(operators: tuple[Any, ...], instruction: str) -> None:
    operation = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    for symbol in operators:
        overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if LANES in (a, b) else None)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul,), "fmul")
_define((operator.truediv,), "fdiv")

# All of these pass a NaN in their first argument on, so that a diverged network stays visible.
at_least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
at_most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
where_positive = _binary(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, _FLOATS(None)), a, _FLOATS(None))
)
fill = _binary(lambda builder, a, _: a)
_round = _binary(
    lambda builder, a, _: builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(_FLOATS, [_FLOATS]), "llvm.rint.v16f32"), [a]
    )
)
_times_power_of_two = _binary(
    lambda builder, a, n: builder.fmul(
        a, builder.bitcast(builder.shl(builder.add(builder.fptosi(n, _INTS), _INTS(127)), _INTS(23)), _FLOATS)
    )
)


@njit(inline="always")
def exp(x: Any) -> Any:
    """For x from -80 to 80, to fp32's last bits: a power of two, and Taylor's series for the rest."""
    twos = _round(x * 1.4426950408889634, 0)
    r = x - twos * 0.693359375 + twos * 2.1219444005469057e-4  # ln 2 in two parts, the first with few bits
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))))))
    return _times_power_of_two(series, twos)
