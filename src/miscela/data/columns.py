"""What a model knows about its columns."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Literal

import numpy as np

from miscela.arrays import Floats
from miscela.data.categories import Names, find_codes, numbers_among
from miscela.errors import InputError


@dataclass(frozen=True)
class Coding:
    """How to read columns that no model has described yet. Each is given by name or position."""

    categorical: Collection[str | int] | Literal["auto"] = ()
    """Those that hold categories; "auto" for text and booleans."""
    ordered: Collection[str | int] = ()
    """Those of them whose categories keep the order that the data gives them."""
    censored: Collection[str | int] | None = None
    """Those known to have censored cells. None refuses such cells in any."""

    def __bool__(self) -> bool:
        """Whether some column may hold categories."""
        return bool(self.categorical)


NUMBERS, GUESSED = Coding(), Coding("auto")


def censored_refusal(cell: str) -> InputError:
    return InputError(
        f"{cell} is censored, and exact values are needed here. Only a mixture's gaussian, "
        "lognormal and gamma columns take such cells, in `fit` and `Mixture`. Use one of those, "
        "or leave the column out."
    )


class WidthError(InputError):
    """Columns that can match only by position differ in number."""

    def __init__(self, found: int, expected: int, subject: str = "the model") -> None:
        super().__init__(found, expected, subject)
        self.found, self.expected = found, expected

    def __str__(self) -> str:
        return "X has {0} features, but {2} is expecting {1} features as input.".format(*self.args)


@dataclass(frozen=True)
class Columns:
    """Column names, and the categories that the codes of a categorical column stand for."""

    names: Names
    categories: tuple[Names | None, ...]
    """For each column: None for numbers, or the categories that rows hold as 0, 1, ..."""
    named: bool = True
    """False if the data had no names, so that columns can match only by position."""
    censored: frozenset[int] = field(default=frozenset(), compare=False)
    """The positions of those that had censored cells, in the rows that they were found in."""
    takes_censored: bool = field(default=False, compare=False)
    """Whether rows may hold censored cells at all."""
    orders: tuple[tuple[int, Names], ...] = field(default=(), compare=False)
    """By position, all the categories that the data declared in an order, used or not."""
    missing: tuple[tuple[str, Names], ...] = ()
    """By name, what stood for a gap in the fitted table besides the usual: -999, or a word."""

    @staticmethod
    @lru_cache(maxsize=8)
    def numbered(count: int) -> "Columns":
        return Columns(tuple(f"x{index}" for index in range(count)), (None,) * count, named=False)

    @staticmethod
    def of_matrix(fitted: "Columns | None", width: int) -> "Columns":
        """A fitted model's columns, which must be as many as the matrix has, or numbered ones."""
        if fitted is None:
            return Columns.numbered(width)
        fitted.locate(None, width)
        return fitted

    def __len__(self) -> int:
        return len(self.names)

    @property
    def has_categories(self) -> bool:
        return self.categories.count(None) < len(self)

    def with_censored(self, positions: Iterable[int] = ()) -> "Columns":
        return replace(self, censored=self.censored.union(positions), takes_censored=True)

    def position(self, key: object) -> int:
        """Where a column is, given its name or its position."""
        if isinstance(key, Integral) and -len(self) <= int(key) < len(self):
            return int(key) % len(self)
        if isinstance(key, str) and key in self.names:
            return self.names.index(key)
        raise InputError(f"There is no column {key!r}. The columns are {list(self.names[:12])}.")

    def select(self, positions: Iterable[int]) -> "Columns":
        pairs = [(self.names[at], self.categories[at]) for at in positions]
        names, categories = zip(*pairs, strict=True)
        missing = tuple(each for each in self.missing if each[0] in names)
        return Columns(names, categories, self.named, missing=missing)

    def missing_in(self, index: int) -> Names:
        return next((own for name, own in self.missing if name == self.names[index]), ())

    @cached_property
    def codes(self) -> dict[int, list[float]]:
        """By position, the numbers that stand for a gap among measurements."""
        places = {name: at for at, name in enumerate(self.names) if self.categories[at] is None}
        found = {places[name]: numbers_among(own) for name, own in self.missing if name in places}
        return {at: own for at, own in found.items() if own}

    def without_codes(self, rows: Floats) -> Floats:
        """With gaps in their place."""
        rows = np.array(rows) if self.codes else rows
        for at, codes in self.codes.items():
            with np.errstate(over="ignore"):
                rows[np.isin(rows[:, at], np.array(codes, rows.dtype)), at] = np.nan
        return rows

    def recoded(self, rows: Floats, other: "Columns") -> Floats:
        """Rows of these columns in the codes of `other`, with gaps for categories that it lacks."""
        rows = np.array(rows, np.float64)
        for at, (own, known) in enumerate(zip(self.categories, other.categories, strict=True)):
            if own and known and own != known:
                is_seen = ~np.isnan(rows[:, at])
                rows[is_seen, at] = find_codes(own, known)[rows[is_seen, at].astype(np.intp)]
        return rows

    def describe(self, index: int) -> str:
        """How a message refers to a column."""
        return f"column {self.names[index]!r}" if self.named else f"column {index}"

    def locate(self, names: Sequence[str] | None, width: int) -> Sequence[int]:
        """Where these columns are in a table: by name, or by position if a side has no names."""
        if names is None or not self.named:
            if width != len(self):
                raise WidthError(width, len(self))
            return range(width)
        positions = {name: position for position, name in enumerate(names)}
        if lacking := [name for name in self.names if name not in positions]:
            raise InputError(
                f"The data lacks the model's column{'s' * (len(lacking) > 1)} "
                f"{', '.join(map(repr, lacking))}. Add what is lacking, as NaN if it is unknown."
            )
        return [positions[name] for name in self.names]
