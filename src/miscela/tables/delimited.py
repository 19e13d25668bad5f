"""Text files to grids, a chunk at a time."""

import gzip
import io
import os
import re
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from miscela.arrays import Integers
from miscela.censoring import SIGN
from miscela.errors import InputError
from miscela.tables.folders import STANDARD_INPUT
from miscela.tables.grid import RawTable
from miscela.tables.options import ReadOptions
from miscela.tables.table import check_width

CHUNK_CHARACTERS = 1 << 22
MOST_LINE_CHARACTERS = 1 << 24

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_WORD = r'"(?:\\.|[^"\\])*"|"[^"]*"|\S+'
_AMOUNT = re.compile(rf'\s*"?(?:{SIGN})?-?[0-9.]+(,[0-9]+|(,[0-9]{{3}})+)?"?\s*')
_SNIFFED = 1 << 15  # characters
_FIRST_CELLS = re.compile(r'(?:[,;\t|]?+(?:"[^"]*+"|[^,;\t|"]++)*+){100}(?=[,;\t|])')
_LONG_CELL = re.compile(r'(?<![^,;\t|\n])"[^"\n]*"|[^,;\t|"\n]{80,}')
_PHRASE = r"\S+(?: \S+)*"

_Records = tuple[pl.DataFrame, Integers, Integers]
"""The cells, and each row's line and number of fields."""


class Dialect(NamedTuple):
    """`field` is the pattern of one field in aligned text, which has no one separator."""

    separator: str
    quote: str
    field: str | None = None
    is_spaced: bool = False
    is_escaped: bool = False

    @property
    def escapes(self) -> dict[str, str]:
        """Noncharacters, to stand in for what follows a backslash. Polars knows no escapes."""
        characters = filter(None, ("\\", self.quote, self.separator)) if self.is_escaped else ()
        return dict(zip(characters, "\ufdd0\ufdd1\ufdd2", strict=False))


class TextFile:
    """A CSV file in any dialect or aligned text, gzipped or not."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.name = str(path)
        self._content: Path | bytes = path
        # A pipe can be read only once, so it is held in memory.
        if path is STANDARD_INPUT:
            self._content = sys.stdin.buffer.read()
        elif not path.is_file():
            self._content = path.read_bytes()
        self.share_read = 1.0
        self.encoding = options.encoding or self._detect_encoding()
        with self._open(self.encoding) as stream:
            sample = self._read(stream, 1 << 20, 1).removeprefix("\ufeff")
            for line in range(sample.count("\n") + 1, 6):
                sample += self._read(stream, 0, line)
        if sample.count("\0") > len(sample) / 4:
            raise self._encoding_error()
        self.dialect = _find_dialect(sample, options)

    @property
    def description(self) -> str:
        separator = _SEPARATORS.get(self.dialect.separator, repr(self.dialect.separator))
        encoding = self.encoding.removesuffix("-sig").replace("cp125", "Windows-125")
        fields = (
            f"separated by {separator}" if self.dialect.separator != "\x1f" else "in one column"
        )
        return f"Read as {encoding.replace('utf', 'UTF')} text, {fields}."

    def grids(self) -> Iterator[RawTable]:
        line = 1
        with self._open(self.encoding) as stream:
            text = self._read_chunk(stream, line).removeprefix("\ufeff")
            while text:
                next_line = line + text.count("\n")
                following = self._read_chunk(stream, next_line)
                if len(following) < CHUNK_CHARACTERS:
                    # A short end joins the chunk before it, so that a footer is seen whole.
                    text, following = text + following, ""
                text = text if following else text.removesuffix("\x1a").rstrip("\n") + "\n"
                split = self._split_aligned if self.dialect.field else self._split_separated
                yield RawTable(*split(text, line), self.name, "line", not following)
                file = getattr(stream.buffer, "fileobj", stream.buffer)
                self.share_read = file.tell() / self._size
                text, line = following, next_line

    @contextmanager
    def _open(self, encoding: str) -> Iterator["io.TextIOWrapper[Any]"]:
        content = self._content
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
            is_gzip, self._size = file.read(2) == b"\x1f\x8b", file.seek(0, os.SEEK_END)
            file.seek(0)
            yield io.TextIOWrapper(gzip.GzipFile(fileobj=file) if is_gzip else file, encoding)

    def _detect_encoding(self) -> str:
        import chardet

        with self._open("ascii") as stream:
            sample = stream.buffer.read(CHUNK_CHARACTERS)
        found = chardet.detect(
            sample, max_bytes=CHUNK_CHARACTERS, include_encodings=_ENCODINGS, compat_names=False
        )
        if not found["encoding"] and found["mime_type"] != "application/octet-stream":
            raise InputError(
                f"{self.name} is not text but {found['mime_type']}. "
                "Give its name the ending of its format, such as .xlsx or .parquet."
            )
        return (found["encoding"] or "ascii").replace("ascii", "utf-8")

    def _encoding_error(self) -> InputError:
        return InputError(
            f"{self.name} is not {self.encoding} text. Name its encoding with --encoding "
            "(such as cp1252 or shift_jis), or save it as UTF-8 CSV."
        )

    def _read(self, stream: IO[str], size: int, line: int) -> str:
        """At least `size` characters, from the start of this line to the end of another."""
        try:
            text, rest = stream.read(size), stream.readline(MOST_LINE_CHARACTERS)
        except UnicodeError:
            raise self._encoding_error() from None
        if len(rest) == MOST_LINE_CHARACTERS:
            line += text.count("\n")
            raise InputError(
                f"{self.name}, line {line} is longer than the {MOST_LINE_CHARACTERS:,} characters "
                "that a line may have. Check that the file is a table with a row on each line."
            )
        return text + rest

    def _read_chunk(self, stream: IO[str], line: int) -> str:
        """Whole lines that do not end inside quotes, unless the quotes never seem to close."""
        parts: list[str] = []
        quote, is_open = self.dialect.quote, False
        while not parts or (is_open and parts[-1] and len(parts) < 10_000):
            part = self._read(stream, 0 if parts else CHUNK_CHARACTERS, line)
            for character, stand_in in self.dialect.escapes.items():
                part = part.replace("\\" + character, stand_in)
            parts.append(part)
            is_open ^= bool(quote) and part.count(quote) % 2 == 1
            line += part.count("\n") if is_open else 0
        return "".join(parts)

    def _split_aligned(self, text: str, line: int) -> _Records:
        lines = pl.Series([text[:-1]]).str.split("\n").explode()
        rows = lines.str.strip_prefix("# ").str.extract_all(self.dialect.field or _WORD)
        fields = rows.list.len().cast(pl.Int64).to_numpy()
        numbers = line + np.arange(len(fields))
        cells = pl.DataFrame(
            rows.list.get(index, null_on_oob=True).str.strip_chars('"').rename(str(index))
            for index in range(self._width(fields, numbers, len(text)))
        )
        first = cells["0"]  # The mark of a comment, or of NumPy's header, is no field of its own.
        first = ("# " + first).zip_with(lines.str.starts_with("# "), first)
        return cells.with_columns(first.rename("0")), numbers, fields

    def _split_separated(self, text: str, line: int) -> _Records:
        separator, quote, _, is_spaced, _ = self.dialect
        if is_spaced:
            text = text.replace(f"{separator} {quote}", separator + quote)
        data = text.encode()
        offsets, fields, is_doubtful = _measure_records(data, self.dialect)
        if is_doubtful or not len(fields):
            raise self._quote_error(text, line)
        width = self._width(fields, line + offsets, len(data))
        header = separator.join(f"_{index}" for index in range(width)) + "\n"
        try:
            cells = pl.read_csv(
                header.encode() + data,
                separator=separator,
                quote_char=quote or None,
                infer_schema=False,
            )
        except pl.exceptions.PolarsError:
            raise self._quote_error(text, line) from None
        if cells.height != len(fields):
            raise self._quote_error(text, line)
        if escapes := self.dialect.escapes:
            cells = cells.select(pl.all().str.replace_many([*escapes.values()], [*escapes]))
        return cells, line + offsets, fields

    def _width(self, fields: Integers, lines: Integers, size: int) -> int:
        """The most fields in a row, unless padding the others to it would swamp the memory."""
        width = int(fields.max(initial=1))
        place = f"{self.name}, line {lines[fields.argmax()]}"
        check_width(place, width)
        if width * len(fields) > 10 * size + 1_000_000:
            raise InputError(
                f"{place} has {width:,} fields, far more than the others. Correct or remove it."
            )
        return width

    def _quote_error(self, text: str, line: int) -> InputError:
        separator, quote = map(re.escape, self.dialect[:2])
        field = f"(?:{quote}(?:[^{quote}]|{quote}{quote})*+{quote}|[^{quote}{separator}\n]*+)"
        sound = re.match(f"(?:{field}(?:{separator}{field})*+\n)*+", text) if quote else None
        line += text.count("\n", 0, sound.end() if sound else 0)
        return InputError(
            f"{self.name}, line {line} has a quotation mark that does not enclose a whole field. "
            "Double any that is inside a field, even after a backslash, or pass --quote '' if "
            "quotation marks are ordinary text in this file."
        )


def _measure_records(data: bytes, dialect: Dialect) -> tuple[Integers, Integers, bool]:
    """Each record's first line, from 0, and its fields, and whether a stray quote joins any.

    Polars reports none of these.
    """
    characters = np.frombuffer(data, np.uint8)
    line_ends = np.flatnonzero(characters == ord("\n"))
    separators = np.flatnonzero(characters == ord(dialect.separator))
    last_lines, is_doubtful = np.arange(len(line_ends)), False
    if dialect.quote and dialect.quote.encode() in data:
        is_mark = characters == ord(dialect.quote)
        marks, is_quoted = np.flatnonzero(is_mark), np.logical_xor.accumulate(is_mark)
        inner = np.concatenate([each[is_quoted[each]] for each in (separators, line_ends)])
        opening = characters[marks[np.searchsorted(marks, inner) - 1] - 1]
        is_doubtful = not np.isin(opening, [*map(ord, "\n" + "".join(dialect[:2]))]).all()
        separators = separators[~is_quoted[separators]]
        last_lines = last_lines[~is_quoted[line_ends]]
    fields = np.diff(np.searchsorted(separators, line_ends[last_lines]), prepend=0) + 1
    return np.append(0, last_lines + 1)[:-1], fields, is_doubtful


def _find_dialect(sample: str, options: ReadOptions) -> Dialect:
    every = sample.split("\n")[options.skip_rows :]
    every = [line for line in every if line.strip() and not line.startswith("#")]
    lines = every[: min(max(_SNIFFED * len(every) // (len(sample) + 1), 5), 100)]
    # An escape may be rare, so its first uses are shown too.
    found = _sniff(lines + [line for line in every[len(lines) :] if '\\"' in line][:3])
    separator, quote = options.separator or "", '"'
    if not (separator or _is_one_column(lines, options.decimal)):
        separator, quote = found[:2]
    quote = quote if options.quote is None else options.quote
    if separator in ("", " "):
        field = _aligned_field(lines, is_certain=separator == " ")
        # The unit separator stands in for none, since no text holds it.
        return Dialect(" ", "", field) if field else Dialect("\x1f", quote)
    is_spaced = sample.count(f"{separator} {quote}") > sample.count(separator + quote)
    return Dialect(separator, quote, None, is_spaced and bool(quote), found.is_escaped)


def _sniff(lines: list[str]) -> Dialect:
    """The separator is empty for one column or aligned text."""
    import clevercsv

    # Its time grows with the number of cells, and as the square of their length.
    text = "\n".join((_FIRST_CELLS.match(line) or [line])[0] for line in lines)
    text = _LONG_CELL.sub(lambda x: x[0] if len(x[0]) < 80 else x[0][:9] + x[0][-9:], text)
    with suppress(clevercsv.Error):
        if found := clevercsv.Sniffer().sniff(text.replace("\0", ""), [*",;\t|"]):
            # Quotation marks may first appear further down.
            quote = found.quotechar or ("" if '"' in text else '"')
            return Dialect(found.delimiter, quote, is_escaped=found.escapechar == "\\")
    return Dialect("", '"')


def _is_one_column(lines: list[str], decimal: str | None) -> bool:
    """A lone name above 170,5 and 165,2 makes them amounts, which no sniffer can know."""
    others = [line for line in lines if not _AMOUNT.fullmatch(line)]
    if len(others) > len(lines) / 2 or any(re.search("[,;\t|]", line) for line in others):
        return False
    return decimal == "," or others[:1] == lines[:1]


def _aligned_field(lines: list[str], is_certain: bool) -> str | None:
    """The pattern, of words or of phrases two spaces apart, that splits the lines most evenly."""
    if not is_certain:
        numbers = [len(re.findall(r"(?<!\S)[-+]?\.?[0-9]", line)) for line in lines]
        names = len(re.findall(_WORD, lines[0])) if lines else 0
        is_spread = sum("  " in line.strip() for line in lines) > len(lines) / 2
        if not lines or not (is_spread or statistics.median(numbers) >= (1 if names > 1 else 2)):
            return None
    evenness = {}
    for pattern in (_WORD, _PHRASE):
        widths = [len(re.findall(pattern, line)) for line in lines] or [0]
        if (width := statistics.mode(reversed(widths))) > 1:
            evenness[pattern] = widths.count(width)
    return max(evenness, key=evenness.__getitem__, default=_WORD if is_certain else None)
