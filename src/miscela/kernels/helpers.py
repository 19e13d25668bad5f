"""Functions that are written once, for Python to run and for compiled code to call.

Numba is not loaded until it compiles a caller.
"""

from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class _Shared(partial[Any]):
    source: Callable[..., Any]
    options: dict[str, Any]

    @cached_property
    def _kernel(self) -> Any:
        from miscela.kernels.jit import inner

        return inner(self.source, self.options)

    @property
    def _numba_type_(self) -> Any:
        """It refers to the kernel only weakly."""
        return self._kernel._numba_type_


def shared(function: Function, **options: Any) -> Function:
    """Leave a function to Python, and let compiled code call it too."""
    both = _Shared(function)
    both.source, both.options = function, options
    return cast(Function, update_wrapper(both, function))


def helper(function: Function) -> Function:
    """A `shared` function that cannot allocate, and so is quicker to compile and to call."""
    return shared(function, _nrt=False)


def summing(function: Function) -> Function:
    """A `helper` that may add in any order, so that its sums fill the vector registers."""
    return shared(function, _nrt=False, fastmath={"reassoc", "contract"})


def compiled_as(kernel: Any) -> Callable[[Function], Function]:
    """Decorate a function of Python's, in whose place compiled code is to call the kernel."""

    def decorate(function: Function) -> Function:
        both = shared(function)
        vars(both).update(_kernel=kernel)
        return both

    return decorate
