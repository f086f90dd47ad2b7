"""A numba type holding WIDTH floats that are operated on at once.

LLVM maps it to the vector registers of whatever processor it runs on. Its auto-vectoriser cannot keep a
tile of sums in registers nor vectorise `exp`, which is where the likelihood spends its time.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

Lanes = Any
intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which its stubs do not know


def _target_features() -> str:
    """Those that numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can narrow."""
    chosen = getattr(config, "CPU_FEATURES", None)
    try:
        return binding.get_host_cpu_features().flatten() if chosen is None else chosen
    except RuntimeError:  # LLVM cannot ask every processor
        return ""


PADDING = 16  # arrays are padded alike on every machine, so that models can travel between them
WIDTH = 16 if "+avx512f" in _target_features().split(",") else 8

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_POSITIONS = ir.VectorType(ir.IntType(32), WIDTH)


def padded(length: int) -> int:
    """The next length that kernels can step through."""
    return -(-length // PADDING) * PADDING


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments as vectors: a number stands for itself in every lane."""
    vectors = []
    for numba_type, value in zip(signature.args, arguments, strict=True):
        if numba_type != _lanes:
            number = context.cast(builder, value, numba_type, types.float64)
            first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, _POSITIONS(None))
        vectors.append(value)
    return vectors


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, arguments: emit(
        builder, *_vectors(context, builder, signature, arguments)
    )


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: _lanes if _lanes in (a, b) else None)
    emit = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for operands in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *operands)(emit)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, "i" + _name), _instruction)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = arguments[1]
    indices = cgutils.unpack_tuple(builder, index) if isinstance(index_type, types.BaseTuple) else [index]
    return cgutils.get_item_pointer(context, builder, array_type, array, indices)


def _vector_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(_address(context, builder, signature, arguments), _FLOATS.as_pointer())


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """`array[index]` without the test for a negative index, which would dominate an inner loop."""
    return array.dtype(array, index), lambda *call: call[1].load(_address(*call))


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`, likewise."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments))

    return types.void(array, index, array.dtype), emit


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """WIDTH neighbours along the last axis of a contiguous array."""
    if array.layout != "C":
        return None
    return _lanes(array, index), lambda *call: call[1].load(_vector_address(*call), align=8)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _vector_address(context, builder, signature, arguments), align=8)

    return (types.void(array, index, _lanes), emit) if array.layout == "C" else None


@intrinsic
def splat(_: Any, number: Any) -> Any:
    return _lanes(number), _lanewise(lambda builder, vector: vector)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, ..., WIDTH - 1."""
    return _lanes(), _lanewise(lambda builder: _FLOATS([float(lane) for lane in range(WIDTH)]))


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return _if_less(builder, a, b, b, a)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a < b else otherwise`, lane by lane."""
    return _lanes(a, b, then, otherwise), _lanewise(_if_less)


@intrinsic
def any_positive(_: Any, vector: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        lanes = builder.bitcast(builder.fcmp_ordered(">", value, _FLOATS(None)), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", lanes, lanes.type(0))

    return types.boolean(vector), _lanewise(emit)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _lanes(a, b), _lanewise(_maximum)


def _reduction(merge: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            positions = ir.VectorType(ir.IntType(32), half)
            low, high = (positions(list(range(start, start + half))) for start in (0, half))
            vector = merge(builder, *(builder.shuffle_vector(vector, vector, part) for part in (low, high)))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _lanewise(emit)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    return types.float64(vector), _reduction(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    return types.float64(vector), _reduction(_maximum)


@intrinsic
def polynomial(_: Any, vector: Any, coefficients: Any) -> Any:
    """Estrin's scheme, whose chains are short, for a tuple of coefficients with the constant first."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power, numbers = arguments[0], cgutils.unpack_tuple(builder, arguments[1])
        terms = _vectors(context, builder, _lanes(*coefficients), numbers)
        while len(terms) > 1:
            odd = [builder.fmul(term, power, flags=["contract"]) for term in terms[1::2]]
            sums = [builder.fadd(a, b, flags=["contract"]) for a, b in zip(terms[::2], odd, strict=False)]
            terms, power = sums + terms[2 * len(odd) :], builder.fmul(power, power)
        return terms[0]

    return _lanes(vector, coefficients), emit


@intrinsic
def low_bits_as_exponent(_: Any, vector: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(value, _BITS), _BITS([52] * WIDTH)), _FLOATS)

    return _lanes(vector), _lanewise(emit)


@intrinsic
def exponent_bits(_: Any, vector: Any) -> Any:
    """The biased binary exponent of positive numbers."""

    def emit(builder: Any, value: Any) -> Any:
        exponent = builder.lshr(builder.bitcast(value, _BITS), _BITS([52] * WIDTH))
        return builder.sitofp(builder.trunc(exponent, _POSITIONS), _FLOATS)

    return _lanes(vector), _lanewise(emit)
