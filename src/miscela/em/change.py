"""How far parameters have moved, whatever their form."""

import math
from typing import Any

import numpy as np

from miscela.trees import leaves

_NUMBERS = (float, int, np.floating, np.integer)
_ROUNDING = 1e-14
_LEAST_SCALE = 1e-6  # of an array's largest entry, so that entries which tend to zero can settle


def is_real(leaf: Any) -> bool:
    """Whether a leaf holds floating-point numbers."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind == "f"
    return isinstance(leaf, float)


def is_unmoved(before: Any, after: Any) -> bool:
    """Whether two trees differ by no more than rounding. Quick to say that they do not."""
    if isinstance(after, tuple):
        if not isinstance(before, tuple):
            return False
        for old, new in zip(before, after, strict=False):  # noqa: SIM110 (a generator is slower)
            if not is_unmoved(old, new):
                return False
        return True
    if type(after) is np.ndarray:
        if type(before) is not np.ndarray or before.shape != after.shape:
            return False
        if after.size and not is_unmoved(before.item(0), after.item(0)):
            return False
        if before.tobytes() == after.tobytes():
            return True
        return is_real(after) and bool((abs(after - before) <= _ROUNDING * abs(after)).all())
    if isinstance(after, _NUMBERS):
        return isinstance(before, _NUMBERS) and math.isclose(before, after, rel_tol=_ROUNDING)
    return before is None and after is None


def relative_change(start: Any, before: Any, after: Any) -> float:
    """The largest change in any parameter, as a share of that parameter's size."""
    changes = [0.0]
    for first, old, new in zip(leaves(start), leaves(before), leaves(after), strict=True):
        if old is not None and np.size(new):
            size = np.abs(new)
            least = _LEAST_SCALE * max(size.max(), 0 if first is None else np.abs(first).max())
            step = np.abs(np.subtract(new, old, dtype=np.float64))
            changes.append((step / (size + least + np.finfo(float).tiny)).max())
    return float(np.max(changes))
