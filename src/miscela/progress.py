"""How a long fit says where it is."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Called with the stage, the steps done, and the steps in all if that is known."""

SILENCE = ""
"""The stage from which nothing more is shown, since the user is being asked."""


def silent(stage: str, done: int, total: int | None) -> None:
    """Report nothing."""
