"""Raw pointers and vectors for numba. LLVM picks the instructions that the CPU has."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

from weald.kernels.jit import intrinsic

Pointer: TypeAlias = Any
Vector: TypeAlias = Any
VECTOR_BYTES, WIDE_BYTES = 32, 128
LINE = 64  # bytes; a vector that lies across two lines of the cache takes two loads

_INT32, _BYTES = ir.IntType(32), ir.VectorType(ir.IntType(8), VECTOR_BYTES)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(name=f"Vector({element}, {lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(_VectorType)(_VectorModel)


def _splat(builder: Any, vector_type: Any, value: Any) -> Any:
    first = builder.insert_element(vector_type(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector_type.count)(None))


@intrinsic
def pointer(_: Any, source: Any, offset: Any) -> Any:
    """The address of element `offset` of a contiguous array, or of another pointer.

    Indexing it skips the test for a negative index that arrays make.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = args[0]
        if isinstance(source, types.Buffer):
            start = context.make_array(source)(context, builder, start).data
        return builder.gep(start, [context.cast(builder, args[1], offset, types.intp)])

    return types.CPointer(source.dtype)(source, offset), generate


@intrinsic
def pointer_to(_: Any, element: Any, address: Any) -> Any:
    """The same address, as that of another type of element."""
    result = types.CPointer(element.instance_type)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[1], context.get_value_type(result))

    return result(element, address), generate


@intrinsic
def aligned(_: Any, array: Any) -> Any:
    """The first address in an array at which a cache line begins. Leave a LINE's room for that."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(array)(context, builder, args[0]).data
        address = builder.ptrtoint(start, cgutils.intp_t)
        gap = builder.and_(builder.neg(address), address.type(LINE - 1))
        return builder.bitcast(
            builder.gep(builder.bitcast(start, cgutils.voidptr_t), [gap]), start.type
        )

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def keep_alive(_: Any, arrays: Any) -> Any:
    """numba frees an array after its last use, so call this after the last use of its pointers."""
    return types.void(arrays), lambda *_: None


def _define_width(size: int) -> tuple[Any, Any]:
    def vector_of(element: Any) -> _VectorType:
        return _VectorType(element, size * 8 // element.bitwidth)

    @intrinsic
    def load(_: Any, address: Any, offset: Any) -> Any:
        """The vector that begins at `address[offset]`."""

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector_type = context.get_value_type(signature.return_type)
            at = builder.gep(args[0], [context.cast(builder, args[1], offset, types.intp)])
            return builder.load(builder.bitcast(at, vector_type.as_pointer()), align=1)

        return vector_of(address.dtype)(address, offset), generate

    @intrinsic
    def splat(_: Any, value: Any) -> Any:
        """A vector with `value` in every lane."""

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _splat(builder, context.get_value_type(signature.return_type), args[0])

        return vector_of(value)(value), generate

    return load, splat


load, splat = _define_width(VECTOR_BYTES)
# A wide vector takes several registers, which is a way to unroll a loop.
load_wide, splat_wide = _define_width(WIDE_BYTES)


@intrinsic
def store(_: Any, address: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        at = builder.gep(args[0], [context.cast(builder, args[1], offset, types.intp)])
        builder.store(args[2], builder.bitcast(at, args[2].type.as_pointer()), align=1)

    return types.void(address, offset, vector), generate


@intrinsic
def exceeds(_: Any, values: Any, threshold: Any, if_nan: Any) -> Any:
    """1.0 in the lanes that are above `threshold`, and 0.0 in the others."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        limit, one = _splat(builder, kind, args[1]), _splat(builder, kind, kind.element(1))
        above = builder.select(builder.fcmp_ordered(">", args[0], limit), one, kind(None))
        missing = builder.fcmp_unordered("uno", args[0], args[0])
        return builder.select(missing, _splat(builder, kind, args[2]), above)

    return values(values, types.float64, types.float64), generate


def _define_comparison(relation: str) -> Any:
    @intrinsic
    def compare(_: Any, values: Any, other: Any) -> Any:
        """A byte for each of the first VECTOR_BYTES floats, all ones where the relation holds."""
        result = _VectorType(types.uint8, VECTOR_BYTES)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.VectorType(ir.DoubleType(), VECTOR_BYTES)
            lanes = builder.load(builder.bitcast(args[0], kind.as_pointer()), align=1)
            holds = builder.fcmp_ordered(relation, lanes, _splat(builder, kind, args[1]))
            return builder.sext(holds, context.get_value_type(result))

        return result(values, types.float64), generate

    return compare


are_above, are_unordered = _define_comparison(">"), _define_comparison("uno")


def looks_up_quickly() -> bool:
    """Whether `look_up` is shuffles on this CPU, and not a load for each lane."""
    *_, features = cpu_target.target_context.codegen().magic_tuple()
    return "+avx2" in features


def _pick(builder: Any, vector: Any, lane_of: Callable[[int], int]) -> Any:
    lanes = ir.VectorType(_INT32, VECTOR_BYTES)(list(map(lane_of, range(VECTOR_BYTES))))
    return builder.shuffle_vector(vector, vector, lanes)


def _shuffle(builder: Any, table: Any, indices: Any) -> Any:
    """AVX2 looks up within 16 bytes. LLVM does not always see that it can."""
    kind = ir.FunctionType(_BYTES, [_BYTES, _BYTES])
    shuffle = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pshuf.b")
    low = builder.call(shuffle, [_pick(builder, table, lambda lane: lane % 16), indices])
    high = builder.call(shuffle, [_pick(builder, table, lambda lane: lane % 16 + 16), indices])
    fifth_bit_as_sign = builder.shl(indices, _BYTES([3] * VECTOR_BYTES))
    return builder.select(builder.icmp_signed("<", fifth_bit_as_sign, _BYTES(None)), high, low)


@intrinsic
def look_up(_: Any, table: Any, indices: Any) -> Any:
    """In each lane, the byte of `table` that its index, from 0 to 127, names modulo 32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if looks_up_quickly():
            return _shuffle(builder, *args)
        wrapped, found = builder.and_(args[1], _BYTES([VECTOR_BYTES - 1] * VECTOR_BYTES)), args[0]
        for lane in map(_INT32, range(VECTOR_BYTES)):
            entry = builder.extract_element(args[0], builder.extract_element(wrapped, lane))
            found = builder.insert_element(found, entry, lane)
        return found

    return table(table, indices), generate


@intrinsic
def spread_bits(_: Any, word: Any) -> Any:
    """A byte for each of a word's 32 bits, lowest first, with all its bits the same as that one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        four = builder.bitcast(args[0], ir.VectorType(_BYTES.element, 4))
        own_bit = _BYTES([1 << lane % 8 for lane in range(VECTOR_BYTES)])
        kept = builder.and_(_pick(builder, four, lambda lane: lane // 8), own_bit)
        return builder.sext(builder.icmp_signed("==", kept, own_bit), _BYTES)

    return _VectorType(types.int8, VECTOR_BYTES)(types.uint32), generate


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = [builder.extract_element(args[0], _INT32(lane)) for lane in range(vector.lanes)]
        while half := len(terms) // 2:
            terms = list(map(builder.fadd, terms[:half], terms[half:]))
        return terms[0]

    return vector.element(vector), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The number of the lowest bit that is set in a word that is not 0."""
    return word(word), lambda context, builder, _, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def prefetch(_: Any, address: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        at = builder.gep(args[0], [context.cast(builder, args[1], offset, types.intp)])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_near, as_data = _INT32(0), _INT32(3), _INT32(1)
        at = builder.bitcast(at, cgutils.voidptr_t)
        builder.call(function, [at, for_reading, keep_near, as_data])

    return types.void(address, offset), generate


@intrinsic
def choose(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional that stays one: LLVM would make a branch of it, and the CPU mispredict."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return if_true(types.boolean, if_true, if_true), generate


def _define_operator(python_operators: tuple[Any, ...], instruction: str) -> None:
    """Give vectors an operator, lane by lane. A scalar on the right stands in every lane.

    A comparison is of signed integers, and sets all the bits of the lanes in which it holds.
    """

    def resolve(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, _VectorType) else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (left, right), operand = signature.args, args[1]
        if right != left:
            scalar = context.cast(builder, operand, right, left.element)
            operand = _splat(builder, args[0].type, scalar)
        if not instruction.isidentifier():
            return builder.sext(builder.icmp_signed(instruction, args[0], operand), args[0].type)
        fused = ["contract"] if isinstance(left.element, types.Float) else []
        return getattr(builder, instruction)(args[0], operand, flags=fused)

    for python_operator in python_operators:
        type_callable(python_operator)(resolve)
        for right in (_VectorType, types.Number):
            lower_builtin(python_operator, _VectorType, right)(generate)


_define_operator((operator.and_, operator.iand), "and_")
_define_operator((operator.or_, operator.ior), "or_")
_define_operator((operator.xor, operator.ixor), "xor")
_define_operator((operator.lshift,), "shl")
_define_operator((operator.rshift,), "lshr")
_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv,), "fdiv")
_define_operator((operator.gt,), ">")
_define_operator((operator.eq,), "==")
