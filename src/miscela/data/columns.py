"""What a model knows about its columns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Columns:
    """Column names, and the categories that the codes of a categorical column stand for."""

    names: tuple[str, ...]
    categories: tuple[tuple[str, ...] | None, ...]
    """For each column: None for numbers, or the categories that rows hold as 0, 1, ..."""
    named: bool = True
    """False if the data had no names, so that columns can match only by position."""

    @classmethod
    def numbered(cls, count: int) -> "Columns":
        return cls(tuple(f"x{index}" for index in range(count)), (None,) * count, named=False)

    def __len__(self) -> int:
        return len(self.names)

    def describe(self, index: int) -> str:
        """How a message refers to a column."""
        return f"column {self.names[index]!r}" if self.named else f"column {index}"
