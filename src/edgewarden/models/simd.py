"""64 floats as one Numba value, which LLVM keeps in whatever SIMD registers the machine has.

Left to vectorise plain loops, LLVM sends each running sum through memory, and treats the last
few rows differently from the rest. With lanes a row's answer never depends on its neighbours.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 64  # eight AVX2 registers: enough independent sums to hide a multiply-add's latency

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _operation(result: Any, build: Callable[..., Any], arity: int) -> Any:
    """An intrinsic over lanes, in which a plain number stands for itself in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = []
        for value, kind in zip(values, signature.args, strict=True):
            if kind != _lanes:
                number = context.cast(builder, value, kind, types.float32)
                first = builder.insert_element(_VECTOR(None), number, cgutils.int32_t(0))
                everywhere = ir.VectorType(cgutils.int32_t, LANES)(None)
                value = builder.shuffle_vector(first, first, everywhere)
            vectors.append(value)
        return build(builder, *vectors)

    signatures: dict[int, Callable[..., Any]] = {
        1: lambda _, a: (result(a), generate),
        2: lambda _, a, b: (result(a, b), generate),
        4: lambda _, a, b, c, d: (result(a, b, c, d), generate),
    }
    return intrinsic(signatures[arity])


def _arithmetic(symbol: Callable[..., Any], instruction: str) -> None:
    apply = _operation(
        _lanes, lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]), 2
    )
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _lanes in (a, b) else None)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


def _sum_lanes(builder: Any, vector: Any) -> Any:
    kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
    name = f"llvm.vector.reduce.fadd.v{LANES}f32"
    reduce = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(reduce, [ir.FloatType()(-0.0), vector], fastmath=["reassoc", "contract"])


def _select_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


splat = _operation(_lanes, lambda _, a: a, 1)
total = _operation(types.float32, _sum_lanes, 1)
if_greater = _operation(_lanes, _select_greater, 4)  # (a, b, then, otherwise)
maximum = _operation(_lanes, lambda builder, a, b: _select_greater(builder, a, b, a, b), 2)


def _row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [values[1]])


def _load(_: Any, block: Any, row: Any) -> Any:
    """block[row], of a C-contiguous float32 array of shape (rows, LANES)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, values), align=4)

    return _lanes(block, types.intp), generate


def _store(_: Any, block: Any, row: Any, lanes: Any) -> Any:
    """block[row] = lanes"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row_pointer(context, builder, signature, values), align=4)

    return types.void(block, types.intp, _lanes), generate


def _prefetch(_: Any, table: Any, place: Any) -> Any:
    """Start to bring table.flat[place], of a C-contiguous array, into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(fetch, [address, *map(cgutils.int32_t, (0, 2, 1))])  # read, level 2, data

    return types.void(table, types.intp), generate


prefetch: Any = intrinsic(_prefetch)
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
