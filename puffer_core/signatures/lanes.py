"""Eight unsigned 32-bit lanes as one numba value, in portable LLVM vector IR.

A wide value has 32, which LLVM spreads over as few registers as the processor allows.
Operators work lane by lane and wrap around; an integer on the right stands for itself in every lane.
Nothing checks bounds, and a load or store touches every lane, so scratch arrays end in `SLACK` more.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

LANES, WIDE = 8, 32
BYTE_LANES = 32
SLACK = 64
ALL_LANES = (1 << LANES) - 1
LANE_NUMBERS = np.arange(LANES, dtype=np.uint32)

Lanes = Any  # exists only inside compiled code

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_INT32, LANES)
_DIGITS = 4 * np.arange(LANES)
# The hexadecimal digits of entry m list the lanes whose bit is set in m, from the lowest digit up.
_PACKING = (np.argsort(~np.arange(256)[:, None] >> np.arange(LANES) & 1, kind="stable") << _DIGITS).sum(
    axis=1
)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        super().__init__(name=f"Lanes{count}")
        self.count = count


lanes_type, wide_type = _LanesType(LANES), _LanesType(WIDE)
register_model(_LanesType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(_INT32, kind.count))
)


def aligned_words(count: int) -> NDArray[np.uint32]:
    """Zeros that start on a cache line, since a load or a store across two lines costs two."""
    words = np.zeros(count + 16, np.uint32)
    return words[-words.ctypes.data % 64 // 4 :][:count]


def instruction(returns: Any, takes: str) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that emits IR into one that kernels can call.

    `takes` has a letter for each argument. a: an array, passed as its data pointer; i: an integer, as 64
    bits; v: lanes, or an integer that is copied into each lane.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = zip(takes, signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
            count = _lanes_among(signature.args[0]).count
            result = emit(builder, *(_converted(context, builder, *one, count) for one in arguments))
            return context.get_dummy_value() if result is None else result

        def resolve(_: Any, *kinds: Any) -> Any:
            return returns(types.StarArgTuple.from_types(kinds)), generate

        resolve.__name__, resolve.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(resolve)

    return define


def _lanes_among(kinds: Any) -> _LanesType:
    return next((kind for kind in kinds if isinstance(kind, _LanesType)), lanes_type)


def _converted(context: Any, builder: Any, letter: str, kind: Any, value: Any, count: int) -> Any:
    if letter == "a":
        return context.make_array(kind)(context, builder, value).data
    if letter == "i":
        return context.cast(builder, value, kind, types.int64)
    if isinstance(kind, _LanesType):
        return value
    return repeated(builder, context.cast(builder, value, kind, types.uint32), count)


def repeated(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)(None))


def read_vector(builder: Any, data: Any, at: Any, width: int) -> Any:
    vector = ir.VectorType(data.type.pointee, width)
    return builder.load(builder.bitcast(builder.gep(data, [at]), vector.as_pointer()), align=1)


def call_llvm(builder: Any, name: str, returns: Any, vector: Any) -> Any:
    """One of LLVM's built-in functions of a vector."""
    name = f"llvm.{name}.v{vector.type.count}{vector.type.element}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(returns, [vector.type]), name)
    return builder.call(function, [vector])


def to_bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), _INT64)


def _from_scalars(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.Constant(_VECTOR, ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _INT32(lane))
    return vector


def _to_scalars(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, _INT32(lane)) for lane in range(LANES)]


def write_vector(builder: Any, data: Any, at: Any, vector: Any) -> None:
    narrow = builder.trunc(vector, ir.VectorType(data.type.pointee, vector.type.count))
    builder.store(narrow, builder.bitcast(builder.gep(data, [at]), narrow.type.as_pointer()), align=1)


@instruction(lanes_type, "v")
def spread(builder: Any, value: Any) -> Any:
    return value


@instruction(lanes_type, "ai")
def load(builder: Any, data: Any, at: Any) -> Any:
    """Eight bytes or 32-bit numbers."""
    return builder.zext(read_vector(builder, data, at, LANES), _VECTOR)


@instruction(wide_type, "i")
def spread_wide(builder: Any, value: Any) -> Any:
    return repeated(builder, builder.trunc(value, _INT32), WIDE)


@instruction(wide_type, "ai")
def load_wide(builder: Any, data: Any, at: Any) -> Any:
    return builder.zext(read_vector(builder, data, at, WIDE), ir.VectorType(_INT32, WIDE))


@instruction(types.none, "aiv")
def store(builder: Any, data: Any, at: Any, values: Any) -> None:
    write_vector(builder, data, at, values)


@instruction(types.int64, "aivi")
def append(builder: Any, data: Any, at: Any, values: Any, chosen: Any) -> Any:
    """Store the lanes whose bit is set in `chosen` side by side, and return where they end."""
    packing = ir.Constant(ir.ArrayType(_INT32, len(_PACKING)), _PACKING.tolist())
    table = builder.module.globals.get("packing") or cgutils.global_constant(builder, "packing", packing)
    digits = repeated(builder, builder.load(builder.gep(table, [_INT64(0), chosen])), LANES)
    order = builder.and_(builder.lshr(digits, _VECTOR(_DIGITS.tolist())), _VECTOR([LANES - 1] * LANES))
    # LLVM turns this into a single permutation where the processor has one.
    packed = [builder.extract_element(values, lane) for lane in _to_scalars(builder, order)]
    write_vector(builder, data, at, _from_scalars(builder, packed))
    return builder.add(at, builder.ctpop(chosen))


@instruction(lanes_type, "vv")
def minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", left, right), left, right)


@instruction(lanes_type, "vvvv")
def where_below(builder: Any, values: Any, limit: Any, below: Any, otherwise: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", values, limit), below, otherwise)


@instruction(types.int64, "vv")
def lanes_below(builder: Any, values: Any, limit: Any) -> Any:
    """A bit for each lane, the first lane lowest."""
    return to_bits(builder, builder.icmp_unsigned("<", values, limit))


@instruction(types.int64, "vv")
def lanes_equal(builder: Any, left: Any, right: Any) -> Any:
    return to_bits(builder, builder.icmp_unsigned("==", left, right))


@instruction(types.int64, "i")
def first_lanes(builder: Any, count: Any) -> Any:
    """The bits of the first `count` lanes, or of all eight."""
    count = builder.select(builder.icmp_signed("<", count, _INT64(LANES)), count, _INT64(LANES))
    return builder.sub(builder.shl(_INT64(1), count), _INT64(1))


@instruction(types.int64, "ai")
def get(builder: Any, data: Any, at: Any) -> Any:
    """data[at] of an unsigned array, without numba's check for a negative index."""
    return builder.zext(builder.load(builder.gep(data, [at])), _INT64)


@instruction(types.none, "aii")
def put(builder: Any, data: Any, at: Any, value: Any) -> None:
    builder.store(builder.trunc(value, data.type.pointee), builder.gep(data, [at]))


@instruction(types.int64, "iii")
def choose(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Without a branch, for a condition that the processor could not guess."""
    chosen = builder.select(builder.icmp_unsigned("!=", condition, _INT64(0)), if_true, if_false)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


@instruction(types.none, "aiaii")
def copy(builder: Any, target: Any, target_at: Any, source: Any, source_at: Any, count: Any) -> None:
    """The two ranges may overlap."""
    pointers = builder.gep(target, [target_at]), builder.gep(source, [source_at])
    cgutils.raw_memmove(builder, *pointers, count, source.type.pointee.width // 8)


@instruction(types.none, "ai")
def prefetch(builder: Any, data: Any, at: Any) -> None:
    """Only a hint, so `at` may lie past the end."""
    kind = ir.FunctionType(ir.VoidType(), [data.type, _INT32, _INT32, _INT32])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    read, second_level, data_cache = _INT32(0), _INT32(2), _INT32(1)
    builder.call(hint, [builder.gep(data, [at]), read, second_level, data_cache])


def _define_operator(operations: tuple[Any, ...], opcode: str) -> None:
    def typer(left, right):  # type: ignore[no-untyped-def]
        return left if isinstance(left, _LanesType) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        right = _converted(context, builder, "v", signature.args[1], values[1], signature.args[0].count)
        return getattr(builder, opcode)(values[0], right)

    for operation in operations:
        type_callable(operation)(lambda _: typer)
        lower_builtin(operation, _LanesType, types.Any)(generate)


_define_operator((operator.add, operator.iadd), "add")
_define_operator((operator.sub, operator.isub), "sub")
_define_operator((operator.mul, operator.imul), "mul")
_define_operator((operator.and_, operator.iand), "and_")
_define_operator((operator.or_, operator.ior), "or_")
_define_operator((operator.xor, operator.ixor), "xor")
_define_operator((operator.lshift, operator.ilshift), "shl")
_define_operator((operator.rshift, operator.irshift), "lshr")
