"""Overrides for the guesses made in reading a table."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from miscela.errors import InputError


@dataclass
class ReadOptions:
    """How to read a table. Whatever is left at None is worked out from the file.

    Attributes
    ----------
    separator : one character, or "tab". "space" stands for any run of spaces.
    quote : the character around text that holds a separator, or "" for none.
    decimal : "." or ",". The other may then group thousands.
    encoding : any name that Python knows, such as "shift_jis".
    header : whether the first row of the table names the columns.
    skip_rows : how many lines, or rows of a sheet, stand above the table.
    skip_footer : how many rows, not counting empty ones, stand below it.
    sheet : the name of a sheet, or its position from 1.
    missing : further spellings of a missing value, such as "-999".
    pad_rows : take a row with too few fields to end in missing values.
    order : the answers of ordinal columns of text, from the lowest; as a list or with commas.
    """

    separator: str | None = None
    quote: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    sheet: str | int | None = None
    missing: tuple[str, ...] = ()
    pad_rows: bool = False
    order: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            spelled = {"tab": "\t", "\\t": "\t", "space": " "}
            self.separator = spelled.get(self.separator, self.separator)
            if len(self.separator.encode()) != 1:
                raise InputError(
                    "--separator must be one ASCII character, 'tab' or 'space': "
                    f"{self.separator!r}."
                )
        missing = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        self.missing = tuple(str(text).strip() for text in missing)
        if self.order is not None:
            given = self.order.split(",") if isinstance(self.order, str) else self.order
            self.order = [*dict.fromkeys(str(x).strip() for x in given)]
        if self.quote and len(self.quote.encode()) != 1:
            raise InputError(f"--quote must be one ASCII character or empty: {self.quote!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if min(self.skip_rows or 0, self.skip_footer or 0) < 0:
            raise InputError("--skip-rows and --skip-footer cannot be negative.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"Unknown encoding {self.encoding!r}. Try utf-8, cp1252 or shift_jis."
            ) from None
