"""Kernels that read like their formulas, yet say exactly what stays in which register.

A `staged` function is ordinary Python that runs once, while Numba compiles its caller. Its
arguments stand for what the caller will pass, and each operation on them writes an instruction.
So Python's `for`, `if`, lists and classes cost nothing when the kernel runs: they unroll and
specialise it. What must be decided at run time is written with `loop`, `when` and `Variable`.

    @staged
    def add_squares(columns: View, sums: View) -> None:
        lanes = strip_lanes(columns.kind)
        for at in spans(0, columns.shape[1], lanes):
            total = Variable(0, columns.kind, lanes)
            for j in loop(columns.shape[0]):
                values = columns[j, at]
                total.add_product(values, values)
            sums[at] = total
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import Any, TypeAlias, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from miscela.kernels.jit import CHECK_BOUNDS
from miscela.kernels.values import (
    BUILDER,
    INT64,
    Index,
    Kind,
    Operand,
    Value,
    Variable,
    bits_of,
    convert,
    type_of,
)

Position: TypeAlias = Index | tuple[Index, ...]

CACHE_LINE = 64

_CONTEXT: ContextVar[Any] = ContextVar("context")
_ON_RETURN: ContextVar[ExitStack] = ContextVar("on_return")
_OUT_OF_BOUNDS: ContextVar[Any] = ContextVar("out_of_bounds")


def staged(function: Callable[..., None]) -> Callable[..., None]:
    """Make a function of `View`s and `Value`s callable from `jit` code.

    The caller passes C-ordered arrays, numbers, None, and tuples or named tuples of these.
    Results are written to arrays.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        failure = builder.append_basic_block("out_of_bounds")
        with builder.goto_block(failure):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
        with ExitStack() as stack:
            state = {
                _CONTEXT: context,
                BUILDER: builder,
                _ON_RETURN: stack,
                _OUT_OF_BOUNDS: failure,
            }
            for variable, value in state.items():
                stack.callback(variable.reset, variable.set(value))
            function(*_stand_in(signature.args[0], arguments[0]))
        return context.get_dummy_value()

    def declare(_: Any, *arguments: Any) -> Any:
        return types.void(types.StarArgTuple.from_types(arguments)), emit

    declare.__name__ = function.__name__
    return cast("Callable[..., None]", intrinsic(declare))


def _stand_in(numba_type: Any, llvm: Any) -> Any:
    builder = BUILDER.get()
    if isinstance(numba_type, types.BaseTuple):
        members = map(_stand_in, numba_type, cgutils.unpack_tuple(builder, llvm, len(numba_type)))
        named = isinstance(numba_type, types.BaseNamedTuple)
        return numba_type.instance_class(*members) if named else tuple(members)
    if isinstance(numba_type, types.Array):
        if numba_type.layout != "C":
            raise TypeError(f"Kernels take C-ordered arrays, not {numba_type}.")
        context = _CONTEXT.get()
        array = context.make_array(numba_type)(context, builder, llvm)
        shape = [Value(size) for size in cgutils.unpack_tuple(builder, array.shape)]
        return View(array.data, context.get_data_type(numba_type.dtype), shape)
    return None if numba_type == types.none else Value(llvm)


class Span(Value):
    """An index that stands for `width` places in a row, and so reads and writes a vector."""

    def __init__(self, first: Value, width: int) -> None:
        super().__init__(first.llvm)
        self.width = width


class View:
    """A C-ordered array. Too few indices give a part of it; negative ones do not wrap round."""

    def __init__(self, pointer: Any, kind: Kind, shape: Sequence[Index]) -> None:
        self.pointer, self.kind = pointer, kind
        self.shape = [convert(size, INT64) for size in shape]

    def __getitem__(self, index: Position) -> Any:
        if rest := self.shape[len(_indices(index)) :]:
            return View(self._address(index), self.kind, rest)
        return self.load(index, _width(index))

    def __setitem__(self, index: Position, operand: Operand) -> None:
        """Write a number, or a vector from this position onwards."""
        value = convert(operand, self.kind, _width(index))
        address = self._address(index, value.lanes)
        BUILDER.get().store(value.llvm, address, align=bits_of(self.kind) // 8)

    def load(self, index: Position, lanes: int) -> Value:
        """A vector of the numbers from this position onwards."""
        address = self._address(index, lanes)
        return Value(BUILDER.get().load(address, align=bits_of(self.kind) // 8))

    def add(self, index: Position, value: Value) -> None:
        """Add a number or a vector, in this array's precision."""
        self[index] = self.load(index, value.lanes) + value.to(self.kind)

    def instead(self, condition: Value, other: "View") -> "View":
        """The other array, of the same shape, if the condition holds; otherwise this one."""
        pointer = BUILDER.get().select(condition.llvm, other.pointer, self.pointer)
        return View(pointer, self.kind, self.shape)

    def _address(self, index: Position, lanes: int = 0) -> Any:
        indices = [convert(i, INT64) for i in _indices(index)]
        if CHECK_BOUNDS:
            self._check(indices, lanes)
        offset = indices[0]
        for axis, size in enumerate(self.shape[1:], 1):
            offset = offset * size + indices[axis] if axis < len(indices) else offset * size
        builder = BUILDER.get()
        address = builder.gep(self.pointer, [offset.llvm], inbounds=True)
        return builder.bitcast(address, type_of(self.kind, lanes).as_pointer())

    def _check(self, indices: list[Value], lanes: int) -> None:
        builder = BUILDER.get()
        limits = list(zip(indices, self.shape, strict=False))
        if lanes > 1:
            limits.append((indices[-1] + (lanes - 1), self.shape[-1]))
        # Read as unsigned, a negative index is too large.
        tests = (builder.icmp_unsigned("<", index.llvm, size.llvm) for index, size in limits)
        inside = builder.append_basic_block()
        builder.cbranch(reduce(builder.and_, tests), inside, _OUT_OF_BOUNDS.get())
        builder.position_at_end(inside)


def _indices(index: Position) -> tuple[Index, ...]:
    return index if isinstance(index, tuple) else (index,)


def _width(index: Position) -> int:
    return getattr(_indices(index)[-1], "width", 0)


def scratch(kind: Kind, *shape: Index) -> View:
    """Uninitialised memory that lasts until the staged function returns.

    Ask for it outside any `loop` or `when`. It starts on a cache line, since a load that
    straddles two costs twice as much.
    """
    builder, runtime = BUILDER.get(), _CONTEXT.get().nrt
    size = convert(bits_of(kind) // 8, INT64)
    for extent in shape:
        size = size * extent
    memory = runtime.allocate(builder, (size + CACHE_LINE).llvm)
    _ON_RETURN.get().callback(runtime.free, builder, memory)
    padding = -Value(builder.ptrtoint(memory, INT64)) & (CACHE_LINE - 1)
    start = builder.gep(memory, [padding.llvm])
    return View(builder.bitcast(start, kind.as_pointer()), kind, shape)


def when(condition: Value) -> AbstractContextManager[None]:
    """`if`, at run time."""
    return cast("AbstractContextManager[None]", BUILDER.get().if_then(condition.llvm))


def either(condition: Value) -> AbstractContextManager[Any]:
    """`if` and `else`, at run time: `with either(condition) as (then, otherwise)`."""
    return cast("AbstractContextManager[Any]", BUILDER.get().if_else(condition.llvm))


@contextmanager
def repeat(condition: Callable[[], Value]) -> Iterator[None]:
    """`while`, at run time."""
    builder = BUILDER.get()
    test, body, after = (builder.append_basic_block(name) for name in ("test", "body", "after"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().llvm, body, after)
    builder.position_at_end(body)
    yield
    builder.branch(test).set_metadata("llvm.loop", _as_written(builder.module))
    builder.position_at_end(after)


def loop(first: Index, stop: Index | None = None, step: Index = 1) -> Iterator[Value]:
    """`range` with a positive step, at run time. Never `break` out of it."""
    counter, end = (Variable(0), first) if stop is None else (Variable(first), stop)
    with repeat(lambda: counter < end):
        yield Value(counter.llvm)
        counter += step


def spans(first: Index, stop: Index, width: int) -> Iterator[Value]:
    """A `loop` over whole vectors, of which the last may reach past `stop`."""
    return (Span(at, width) for at in loop(first, stop, width))


def _as_written(module: Any) -> Any:
    """Tell LLVM not to unroll or vectorise a loop, which would only slow compilation."""
    option = module.add_metadata(["llvm.loop.disable_nonforced"])
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, option)
    return node
