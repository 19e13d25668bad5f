"""Calls between compiled functions by address, and arrays that are windows on a flat vector.

Numba compiles a callee again inside each caller, and compiles every branch. A call by address does
neither, so one compiled loop serves every model, and a fit compiles only the steps that it takes.
"""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

VECTOR, MATRIX, STACK = (types.Array(types.float64, ndim, "C") for ndim in (1, 2, 3))
INDICES = types.Array(types.int64, 1, "C")


_addresses: dict[tuple[int, int], int] = {}


def address_of(function: Any, signature: Any) -> int:
    """Of a `jit` function with exactly this signature, which is compiled now if need be."""
    key = id(function), id(signature)  # both are a module's constants, and slow to hash
    if key not in _addresses:
        function.compile(signature.args)
        compiled = function.overloads[signature.args]
        if compiled.signature.return_type != signature.return_type:
            raise TypeError(f"{function.__name__} has {compiled.signature}, not {signature}.")
        _addresses[key] = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return _addresses[key]


def caller(signature: Any) -> Callable[..., Any]:
    """For compiled code: `call(address, arguments)`, with an address for the same signature."""

    def emit(context: Any, builder: Any, own: Any, values: Any) -> Any:
        given = zip(
            cgutils.unpack_tuple(builder, values[1]), own.args[1], signature.args, strict=True
        )
        arguments = [context.cast(builder, *each) for each in given]
        convention, result = context.call_conv, signature.return_type
        kind = convention.get_function_type(result, signature.args)
        function = builder.inttoptr(values[0], kind.as_pointer())
        status, value = convention.call_function(
            builder, function, result, signature.args, arguments
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    def call(_: Any, address: Any, arguments: Any) -> Any:
        return signature.return_type(types.int64, arguments), emit

    declared: Callable[..., Any] = intrinsic(call)
    return declared


@intrinsic  # type: ignore[untyped-decorator]
def window(_: Any, vector: Any, start: Any, shape: Any) -> Any:
    """`vector[start:]` in this shape. It owns nothing, so `vector` must be used after it."""
    result = types.Array(vector.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = context.make_array(vector)(context, builder, values[0])
        sizes = cgutils.unpack_tuple(builder, values[2])
        strides = [whole.itemsize]
        for size in reversed(sizes[1:]):
            strides.insert(0, builder.mul(strides[0], size))
        part = context.make_array(result)(context, builder)
        data = builder.gep(whole.data, [values[1]])
        populate_array(part, data, sizes, strides, whole.itemsize, None)
        return part._getvalue()

    return result(vector, types.int64, types.containers.UniTuple(types.int64, len(shape))), emit
