"""A numba type holding WIDTH floats that are operated on at once.

LLVM maps it to the vector registers of whatever processor it runs on. Its auto-vectoriser cannot keep a
tile of sums in registers nor vectorise `exp`, which is where the likelihood spends its time.

Each `@intrinsic` runs while a kernel is compiled. It gets the types of its arguments, and returns a
signature and a function that emits LLVM instructions. Kernels call it without the first argument.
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
    """Return the processor features that numba compiles for. NUMBA_CPU_FEATURES can narrow them."""
    chosen: str | None = getattr(config, "CPU_FEATURES", None)
    if chosen is not None:
        return chosen
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot ask every processor
        return ""


PADDING = 16  # arrays are padded alike on every machine, so that models can travel between them
WIDTH = 16 if "+avx512f" in _target_features().split(",") else 8
_MANTISSA_BITS = 52  # of a double

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_POSITIONS = ir.VectorType(ir.IntType(32), WIDTH)


def padded(length: int) -> int:
    """Round a length up to a multiple of PADDING, which kernels can step through."""
    return -(-length // PADDING) * PADDING


class LanesType(types.Type):
    """The numba type of WIDTH floats."""

    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    """Tells numba to represent lanes as an LLVM vector."""

    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return the arguments as vectors, with a number repeated in every lane."""
    vectors = []
    for numba_type, value in zip(signature.args, arguments, strict=True):
        if numba_type != _lanes:
            number = context.cast(builder, value, numba_type, types.float64)
            first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, _POSITIONS(None))
        vectors.append(value)
    return vectors


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `emit(builder, *vectors)` into a code generator as numba calls it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_vectors(context, builder, signature, arguments))

    return generate


def _define_operator(function: Any, instruction: str) -> None:
    """Make a Python operator work on two sets of lanes, or on lanes and a number, by an LLVM instruction."""

    def result_type(a: Any, b: Any) -> Any:
        return _lanes if _lanes in (a, b) else None

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=["contract"])  # the flag allows fused multiply-adds

    type_callable(function)(lambda _: result_type)
    for operands in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *operands)(_lanewise(emit))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, "i" + _name), _instruction)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a pointer to `array[index]`, where those are the first two arguments."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    indices = [arguments[1]]
    if isinstance(index_type, types.BaseTuple):
        indices = cgutils.unpack_tuple(builder, arguments[1])
    return cgutils.get_item_pointer(context, builder, array_type, array, indices)


def _vector_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a pointer to the WIDTH floats that start at `array[index]`."""
    return builder.bitcast(_address(context, builder, signature, arguments), _FLOATS.as_pointer())


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]`, without the test for a negative index that would dominate an inner loop."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments))

    return array.dtype(array, index), emit


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Set `array[index] = value`, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments))

    return types.void(array, index, array.dtype), emit


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return the WIDTH floats from `array[index]` on. The array must be contiguous."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_vector_address(context, builder, signature, arguments), align=8)

    if array.layout != "C":
        return None  # numba then reports a typing error
    return _lanes(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes to the WIDTH floats from `array[index]` on. The array must be contiguous."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _vector_address(context, builder, signature, arguments), align=8)

    if array.layout != "C":
        return None
    return types.void(array, index, _lanes), emit


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """Return lanes that all hold the same number."""
    return _lanes(number), _lanewise(lambda builder, vector: vector)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return the lanes 0, 1, ..., WIDTH - 1."""
    return _lanes(), _lanewise(lambda builder: _FLOATS([float(lane) for lane in range(WIDTH)]))


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return _if_less(builder, a, b, b, a)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then if a < b else otherwise`, lane by lane."""
    return _lanes(a, b, then, otherwise), _lanewise(_if_less)


@intrinsic
def any_positive(_: Any, vector: Any) -> Any:
    """Return whether some lane is above zero."""

    def emit(builder: Any, value: Any) -> Any:
        lanes = builder.bitcast(builder.fcmp_ordered(">", value, _FLOATS(None)), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", lanes, lanes.type(0))

    return types.boolean(vector), _lanewise(emit)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger of `a` and `b` in each lane."""
    return _lanes(a, b), _lanewise(_maximum)


def _reduction(merge: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that merges the two halves of a vector until one number is left."""

    def emit(builder: Any, vector: Any) -> Any:
        while vector.type.count > 1:
            half = vector.type.count // 2
            positions = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(vector, vector, positions(list(range(half))))
            high = builder.shuffle_vector(vector, vector, positions(list(range(half, 2 * half))))
            vector = merge(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _lanewise(emit)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""
    return types.float64(vector), _reduction(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """Return the largest of the lanes."""
    return types.float64(vector), _reduction(_maximum)


@intrinsic
def polynomial(_: Any, vector: Any, coefficients: Any) -> Any:
    """Evaluate a polynomial, given as a tuple with the constant first, in each lane.

    Estrin's scheme joins neighbouring terms in pairs, so its chains of dependent operations are short.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power = arguments[0]
        numbers = cgutils.unpack_tuple(builder, arguments[1])
        terms = _vectors(context, builder, _lanes(*coefficients), numbers)
        while len(terms) > 1:
            odd = [builder.fmul(term, power, flags=["contract"]) for term in terms[1::2]]
            pairs = [builder.fadd(a, b, flags=["contract"]) for a, b in zip(terms[::2], odd, strict=False)]
            unpaired = terms[2 * len(pairs) :]
            terms = pairs + unpaired
            power = builder.fmul(power, power)
        return terms[0]

    return _lanes(vector, coefficients), emit


@intrinsic
def low_bits_as_exponent(_: Any, vector: Any) -> Any:
    """Return the powers of two whose biased exponents are the lowest bits of each lane."""

    def emit(builder: Any, value: Any) -> Any:
        shifted = builder.shl(builder.bitcast(value, _BITS), _BITS([_MANTISSA_BITS] * WIDTH))
        return builder.bitcast(shifted, _FLOATS)

    return _lanes(vector), _lanewise(emit)


@intrinsic
def exponent_bits(_: Any, vector: Any) -> Any:
    """Return the biased binary exponent of positive numbers."""

    def emit(builder: Any, value: Any) -> Any:
        exponent = builder.lshr(builder.bitcast(value, _BITS), _BITS([_MANTISSA_BITS] * WIDTH))
        return builder.sitofp(builder.trunc(exponent, _POSITIONS), _FLOATS)

    return _lanes(vector), _lanewise(emit)
