"""Numbers and SIMD vectors whose arithmetic writes LLVM instructions; see `staging`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, Self, TypeAlias

from llvmlite import ir
from numba.core import cgutils

Kind: TypeAlias = Any
"""The type of a number, or of each lane of a vector."""
FLOAT64, FLOAT32, INT64, INT32 = ir.DoubleType(), ir.FloatType(), ir.IntType(64), ir.IntType(32)
BOOLEAN = ir.IntType(1)

BUILDER: ContextVar[Any] = ContextVar("builder")


def bits_of(kind: Kind) -> int:
    return 64 if kind == FLOAT64 else 32 if kind == FLOAT32 else int(kind.width)


def _is_real(kind: Kind) -> bool:
    return kind in (FLOAT64, FLOAT32)


def _operator(real: str, whole: str) -> Callable[[Operand, Operand], Value]:
    """From the names of its instructions for real and for whole numbers."""

    def apply(a: Operand, b: Operand) -> Value:
        left, right = _match(a, b)
        instruction = getattr(BUILDER.get(), real if _is_real(left.kind) else whole)
        return Value(instruction(left.llvm, right.llvm))

    return apply


def _comparison(symbol: str) -> Callable[[Operand, Operand], Value]:
    def compare(a: Operand, b: Operand) -> Value:
        builder, (left, right) = BUILDER.get(), _match(a, b)
        instruction = builder.fcmp_ordered if _is_real(left.kind) else builder.icmp_signed
        return Value(instruction(symbol, left.llvm, right.llvm))

    return compare


class Value:
    """A number, or a vector of them, that will be known when the kernel runs.

    A number that meets a vector is repeated in each lane, and takes the vector's precision.
    Any comparison with NaN is false. `//` and `%` round towards zero.
    """

    def __init__(self, llvm: Any) -> None:
        self._llvm = llvm
        self.type = llvm.type

    @property
    def llvm(self) -> Any:
        return self._llvm

    @property
    def kind(self) -> Kind:
        return getattr(self.type, "element", self.type)

    @property
    def lanes(self) -> int:
        """Zero for a number."""
        return getattr(self.type, "count", 0)

    __add__ = __radd__ = _operator("fadd", "add")
    __sub__ = _operator("fsub", "sub")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __truediv__ = _operator("fdiv", "")
    __floordiv__ = _operator("", "sdiv")
    __mod__ = _operator("", "srem")
    __and__ = _operator("", "and_")
    __or__ = _operator("", "or_")
    __lshift__ = _operator("", "shl")
    __rshift__ = _operator("", "ashr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")

    def __rsub__(self, other: float) -> Value:
        return Value.__sub__(other, self)

    def __rtruediv__(self, other: float) -> Value:
        return Value.__truediv__(other, self)

    def __rfloordiv__(self, other: float) -> Value:
        return Value.__floordiv__(other, self)

    def __neg__(self) -> Value:
        builder = BUILDER.get()
        return Value(builder.fneg(self.llvm) if _is_real(self.kind) else builder.neg(self.llvm))

    def __invert__(self) -> Value:
        return Value(BUILDER.get().not_(self.llvm))

    def __abs__(self) -> Value:
        return _call("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("This value is not known until the kernel runs: use `when` or `where`.")

    def __getitem__(self, lane: int) -> Value:
        return Value(BUILDER.get().extract_element(self.llvm, INT32(lane)))

    def to(self, kind: Kind) -> Value:
        """The nearest value of another kind. A real is truncated to a whole number."""
        if kind == self.kind:
            return self
        wider = bits_of(kind) > bits_of(self.kind)
        if _is_real(self.kind):
            name = ("fpext" if wider else "fptrunc") if _is_real(kind) else "fptosi"
        elif bits_of(self.kind) == 1:
            name = "uitofp" if _is_real(kind) else "zext"
        else:
            name = "sitofp" if _is_real(kind) else "sext" if wider else "trunc"
        return Value(getattr(BUILDER.get(), name)(self.llvm, type_of(kind, self.lanes)))

    def reinterpret(self, kind: Kind, lanes: int | None = None) -> Value:
        """The same bits, read as another kind."""
        target = type_of(kind, self.lanes if lanes is None else lanes)
        return Value(BUILDER.get().bitcast(self.llvm, target))


Operand: TypeAlias = Value | float
Index: TypeAlias = Value | int


class Variable(Value):
    """A value that may change inside a `loop` or a `when`, by `set` or by `+=`."""

    def __init__(self, initial: Operand, kind: Kind | None = None, lanes: int = 0) -> None:
        first = _match(initial)[0] if kind is None else convert(initial, kind, lanes)
        self.type = first.type
        self._slot = cgutils.alloca_once(BUILDER.get(), self.type)
        self.set(first)

    @property
    def llvm(self) -> Any:
        return BUILDER.get().load(self._slot)

    def set(self, value: Operand) -> None:
        BUILDER.get().store(convert(value, self.kind, self.lanes).llvm, self._slot)

    def add_product(self, a: Operand, b: Operand) -> None:
        self.set(fma(a, b, self))

    def __iadd__(self, value: Operand) -> Self:
        self.set(self + value)
        return self


def type_of(kind: Kind, lanes: int) -> Any:
    return ir.VectorType(kind, lanes) if lanes else kind


def convert(operand: Operand, kind: Kind, lanes: int = 0) -> Value:
    """The operand as this kind, and repeated in each lane if it is a number."""
    if not isinstance(operand, Value):
        operand = Value(kind(float(operand) if _is_real(kind) else int(operand)))
    value = operand.to(kind)
    return shuffle(vector([value]), [0] * lanes) if lanes and not value.lanes else value


def vector(numbers: Iterable[Value]) -> Value:
    """One lane for each number."""
    lanes = list(numbers)
    result = ir.Constant(ir.VectorType(lanes[0].kind, len(lanes)), ir.Undefined)
    for lane, number in enumerate(lanes):
        result = BUILDER.get().insert_element(result, number.llvm, INT32(lane))
    return Value(result)


def shuffle(first: Value, lanes: Iterable[int], second: Value | None = None) -> Value:
    """Chosen lanes of one vector, or of two laid end to end."""
    chosen = list(lanes)
    mask = ir.Constant(ir.VectorType(INT32, len(chosen)), chosen)
    other = first if second is None else second
    return Value(BUILDER.get().shuffle_vector(first.llvm, other.llvm, mask))


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    chosen = _match(if_true, if_false, lanes=condition.lanes)
    return Value(BUILDER.get().select(condition.llvm, *(value.llvm for value in chosen)))


def minimum(a: Value, b: Operand) -> Value:
    """The lesser, or `b` if either is NaN."""
    return where(a < b, a, b)


def maximum(a: Value, b: Operand) -> Value:
    """The greater, or `b` if either is NaN."""
    return where(a > b, a, b)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a·b + c, in one instruction where the processor has it."""
    return _call("fmuladd", *_match(a, b, c))


def sqrt(value: Value) -> Value:
    return _call("sqrt", value)


def count_ones(value: Value) -> Value:
    return _call("ctpop", value)


def _call(name: str, *values: Value) -> Value:
    """Call an LLVM intrinsic whose arguments and result are all of one type."""
    builder, like = BUILDER.get(), values[0]
    suffix = f"v{like.lanes}" * bool(like.lanes) + like.kind.intrinsic_name
    signature = ir.FunctionType(like.type, [like.type] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return Value(builder.call(function, [value.llvm for value in values]))


def _match(*operands: Operand, lanes: int = 0) -> list[Value]:
    """Bring operands to one type: real before whole, then vector before number, then wide."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    ranks = [((_is_real(v.kind), v.lanes, bits_of(v.kind)), v.kind) for v in values]
    is_real = any(isinstance(operand, float) for operand in operands)
    ranks.append(((is_real, 0, 0), FLOAT64 if is_real else INT64))
    kind = max(ranks, key=lambda entry: entry[0])[1]
    lanes = max([lanes] + [value.lanes for value in values])
    return [convert(operand, kind, lanes) for operand in operands]
