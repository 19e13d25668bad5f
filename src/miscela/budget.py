"""How hard a search looks, and for how long."""

import copy
import math
import time
from numbers import Real
from typing import TypeVar

from miscela.errors import InputError, check_choice

EFFORTS = ("quick", "normal", "thorough")

SEARCHING = 0.75
"""The share of a time limit that goes to the search. The rest is for finishing its best."""

Amount = TypeVar("Amount")


class Budget:
    """The clock starts when it is made. Effort never looks at the clock, so seeded runs repeat."""

    def __init__(self, effort: str = "normal", time_limit: float | None = None) -> None:
        check_choice("--effort", effort, EFFORTS)
        is_number = isinstance(time_limit, Real) and not isinstance(time_limit, bool)
        if time_limit is not None and not (is_number and time_limit > 0):
            raise InputError(
                f"--time-limit must be a number of seconds above 0, not {time_limit!r}."
            )
        self.effort, self.time_limit = effort, time_limit
        self._began, self._seconds = time.monotonic(), time_limit or math.inf
        self._untried: dict[str, None] = {}

    def pick(self, quick: Amount, normal: Amount, thorough: Amount) -> Amount:
        return (quick, normal, thorough)[EFFORTS.index(self.effort)]

    def hastened(self, share: float) -> "Budget":
        """For a pilot: on the same clock, at the least effort, and with a share of the time."""
        quick = copy.copy(self)
        quick.effort, quick._seconds, quick._untried = EFFORTS[0], share * self._seconds, {}
        return quick

    @property
    def is_spent(self) -> bool:
        return time.monotonic() - self._began >= self._seconds

    def allows(self, step: str, share: float = 1.0) -> bool:
        """Whether there is time for a step, such as "more starts". If not, the warning names it.

        A step that others must follow may begin only within a `share` of the time.
        """
        if time.monotonic() - self._began < share * self._seconds:
            return True
        self._untried[step] = None
        return False

    @property
    def warnings(self) -> list[str]:
        if not self._untried:
            return []
        return [
            f"The time limit of {self.time_limit:g} s ran out, so this is the best answer so far, "
            f"and another run may differ. Not tried: {'; '.join(self._untried)}."
        ]
