"""Text files to grids, a chunk at a time."""

import gzip
import io
import re
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

import numpy as np
import polars as pl

from miscela.errors import InputError
from miscela.tables.grid import RawTable
from miscela.tables.options import ReadOptions
from miscela.tables.table import Integers

CHUNK_CHARACTERS = 1 << 22

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_WORD = r'"[^"]*"|\S+'
_AMOUNT = re.compile(r'\s*"?-?[0-9.]+(,[0-9]+|(,[0-9]{3})+)?"?\s*')
_PHRASE = r"\S+(?: \S+)*"


class Dialect(NamedTuple):
    """`field` is the pattern of one field in aligned text, which has no one separator."""

    separator: str
    quote: str
    field: str | None = None
    is_spaced: bool = False


class TextFile:
    """A CSV file in any dialect or aligned text, gzipped or not. No path means standard input."""

    def __init__(self, path: Path | None, name: str, options: ReadOptions) -> None:
        self.name = name
        # A pipe can be read only once, so it is held in memory.
        self.content: Path | bytes = path or sys.stdin.buffer.read()
        if path and not path.is_file():
            self.content = path.read_bytes()
        self.encoding = options.encoding or self._detect_encoding()
        self.dialect = _find_dialect(self._read_sample(), options)

    @property
    def description(self) -> str:
        separator = _SEPARATORS.get(self.dialect.separator, repr(self.dialect.separator))
        encoding = self.encoding.replace("_", "-").replace("cp125", "Windows-125")
        fields = (
            f"separated by {separator}" if self.dialect.separator != "\x1f" else "in one column"
        )
        return f"Read as {encoding.replace('utf', 'UTF')} text, {fields}."

    def grids(self) -> Iterator[RawTable]:
        line = 1
        with self._open_text() as stream:
            text = self._read_chunk(stream).removeprefix("\ufeff")
            while text:
                following = self._read_chunk(stream)
                if len(following) < CHUNK_CHARACTERS:
                    # A short end joins the chunk before it, so that a footer is seen whole.
                    text, following = text + following, ""
                text = text if following else text.removesuffix("\x1a").rstrip("\n") + "\n"
                split = self._split_aligned if self.dialect.field else self._split_separated
                cells, offsets, fields = split(text, line)
                yield RawTable(cells, line + offsets, fields, self.name, "line", not following)
                line += text.count("\n")
                text = following

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        content = self.content
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
            is_gzip = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if is_gzip else stream

    @contextmanager
    def _open_text(self) -> Iterator[IO[str]]:
        with self._open() as stream, io.TextIOWrapper(stream, self.encoding) as text:
            yield text

    def _detect_encoding(self) -> str:
        import charset_normalizer

        with self._open() as stream:
            sample = stream.read(CHUNK_CHARACTERS)
        if len(sample) == CHUNK_CHARACTERS and b"\0" not in sample:
            sample = sample.rstrip(bytes(range(128, 256)))  # Not half a UTF-8 character.
        match = charset_normalizer.from_bytes(
            sample, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False
        ).best()
        if match is None:
            raise self._encoding_error("UTF-8, UTF-16 or Windows-1252")
        return match.encoding

    def _encoding_error(self, tried: str) -> InputError:
        return InputError(
            f"{self.name} is not {tried} text. Name its encoding with --encoding "
            "(such as cp1252 or shift_jis), or save it as UTF-8 CSV."
        )

    def _read_sample(self) -> str:
        with self._open_text() as stream:
            sample = self._read(stream, 1 << 15)
            sample += "".join(self._read(stream, 0) for _ in range(5 - sample.count("\n")))
        if sample.count("\0") > len(sample) / 4:
            raise self._encoding_error(self.encoding)
        return sample.removeprefix("\ufeff")

    def _read(self, stream: IO[str], size: int) -> str:
        try:
            return stream.read(size) + stream.readline()
        except UnicodeError:
            raise self._encoding_error(self.encoding) from None

    def _read_chunk(self, stream: IO[str]) -> str:
        """Whole lines that do not end inside quotes, unless the quotes never seem to close."""
        parts = [self._read(stream, CHUNK_CHARACTERS)]
        quote = self.dialect.quote
        is_open = bool(quote) and parts[0].count(quote) % 2 == 1
        while is_open and parts[-1] and len(parts) < 10_000:
            parts.append(self._read(stream, 0))
            is_open = parts[-1].count(quote) % 2 == 0
        return "".join(parts)

    def _split_aligned(self, text: str, line: int) -> tuple[pl.DataFrame, Integers, Integers]:
        # NumPy writes its header as a comment.
        lines = pl.Series([text[:-1]]).str.split("\n").explode().str.strip_prefix("# ")
        rows = lines.str.extract_all(self.dialect.field or _WORD)
        fields = rows.list.len().cast(pl.Int64).to_numpy()
        offsets = np.arange(len(fields))
        cells = pl.DataFrame(
            rows.list.get(index, null_on_oob=True).str.strip_chars('"').rename(str(index))
            for index in range(self._width(fields, line + offsets, len(text)))
        )
        return cells, offsets, fields

    def _split_separated(self, text: str, line: int) -> tuple[pl.DataFrame, Integers, Integers]:
        separator, quote, _, is_spaced = self.dialect
        if is_spaced:
            text = text.replace(f"{separator} {quote}", separator + quote)
        data = text.encode()
        offsets, fields = _measure_records(data, self.dialect)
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
        return cells, offsets, fields

    def _width(self, fields: Integers, lines: Integers, size: int) -> int:
        """The most fields in a row, unless padding the others to it would swamp the memory."""
        width = int(fields.max(initial=1))
        if width * len(fields) > 10 * size + 1_000_000:
            raise InputError(
                f"{self.name}, line {lines[fields.argmax()]} has {width:,} fields, "
                "far more than the other lines. Correct or remove it."
            )
        return width

    def _quote_error(self, text: str, line: int) -> InputError:
        separator, quote = map(re.escape, self.dialect[:2])
        field = f"(?:{quote}(?:[^{quote}]|{quote}{quote})*+{quote}|[^{quote}{separator}\n]*+)"
        sound = re.match(f"(?:{field}(?:{separator}{field})*+\n)*+", text) if quote else None
        line += text.count("\n", 0, sound.end() if sound else 0)
        return InputError(
            f"{self.name}, line {line} has a quotation mark that does not enclose a whole field. "
            "Correct it, or pass --quote '' if quotation marks are ordinary text in this file."
        )


def _measure_records(data: bytes, dialect: Dialect) -> tuple[Integers, Integers]:
    """Each record's first line, from 0, and its number of fields. Polars reports neither."""
    characters = np.frombuffer(data, np.uint8)
    line_ends = np.flatnonzero(characters == ord("\n"))
    separators = np.flatnonzero(characters == ord(dialect.separator))
    last_lines = np.arange(len(line_ends))
    if dialect.quote and dialect.quote.encode() in data:
        is_quoted = np.logical_xor.accumulate(characters == ord(dialect.quote))
        separators = separators[~is_quoted[separators]]
        last_lines = last_lines[~is_quoted[line_ends]]
    fields = np.diff(np.searchsorted(separators, line_ends[last_lines]), prepend=0) + 1
    return np.append(0, last_lines + 1)[:-1], fields


def _find_dialect(sample: str, options: ReadOptions) -> Dialect:
    lines = sample.split("\n")[options.skip_rows :]
    lines = [line for line in lines if line.strip() and not line.startswith("#")][:100]
    separator, quote = options.separator, '"'
    if separator is None:
        separator, quote = _sniff(lines, options.decimal)
    quote = quote if options.quote is None else options.quote
    if separator in ("", " "):
        field = _aligned_field(lines, is_certain=separator == " ")
        # The unit separator stands in for none, since no text holds it.
        return Dialect(" ", "", field) if field else Dialect("\x1f", quote)
    is_spaced = bool(quote) and sample.count(f"{separator} {quote}") > sample.count(
        separator + quote
    )
    return Dialect(separator, quote, is_spaced=is_spaced)


def _sniff(lines: list[str], decimal: str | None) -> tuple[str, str]:
    """The separator, which is empty for one column or aligned text, and the quotation mark."""
    if _is_one_column(lines, decimal):
        return "", '"'
    text = "\n".join(lines).replace("\0", "")
    marks = [mark for mark in ',;\t|"' if mark in text]
    if len(marks) == 1 and marks != ['"'] and all(marks[0] in line for line in lines):
        return marks[0], '"'  # Nothing to choose, and loading CleverCSV takes a quarter second.
    import clevercsv

    try:
        dialect = clevercsv.Sniffer().sniff(text, delimiters=[",", ";", "\t", "|"])
    except clevercsv.Error:
        dialect = None
    if dialect is None:
        return "", '"'
    # Quotation marks may first appear after the sample.
    return dialect.delimiter, dialect.quotechar or ("" if '"' in text else '"')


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
