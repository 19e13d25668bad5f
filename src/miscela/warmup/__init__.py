"""Compiling every kernel ahead of its first use."""

import pkgutil
import warnings

from miscela.errors import FitWarning
from miscela.kernels.jit import is_saved
from miscela.kernels.stand_ins import account
from miscela.progress import Progress, silent
from miscela.warmup.signatures import signatures

NOT_KEPT = (
    "The compiled code could not be saved, so later processes will compile again. "
    "Set NUMBA_CACHE_DIR to a folder that can be written."
)


def warm_up() -> None:
    """Compile now, so that no later call has to, in this process or another.

    The code is kept in Numba's cache folder, which need not be writable afterwards. What is there
    already is only loaded. If it cannot be kept, there is a `FitWarning`.
    """
    if not compile_all(silent):
        warnings.warn(NOT_KEPT, FitWarning, stacklevel=2)


def compile_all(progress: Progress) -> bool:
    """Whether all the code is now on disk."""
    account.compile_from_now_on()
    listed, is_kept = signatures(), True
    for done, (name, arguments) in enumerate(listed):
        progress("Compiling", done, len(listed))
        kernel = pkgutil.resolve_name(name)
        kernel.compile(arguments)
        is_kept &= is_saved(kernel, arguments)
    return is_kept
