"""How a long fit says where it is."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Called with the stage, the steps done, and the steps in all if that is known."""


def silent(stage: str, done: int, total: int | None) -> None:
    """Report nothing."""
