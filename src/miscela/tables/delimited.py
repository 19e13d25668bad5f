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
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_UNSEEN = "\x1f"  # The separator of text that has none, since no text holds it.
_WORD = r'"(?:\\.|[^"\\])*"|"[^"]*"|\S+'
_AMOUNT = re.compile(rf'\s*"?(?:{SIGN})?-?[0-9.]+(,[0-9]+|(,[0-9]{{3}})+)?"?\s*')
_SNIFFED = 1 << 15  # characters
_FIRST_CELLS = re.compile(r'(?:[,;\t|]?+(?:"[^"]*+"|[^,;\t|"]++)*+){100}(?=[,;\t|])')
_LONG_CELL = re.compile(r'(?<![^,;\t|\n])"[^"\n]*"|[^,;\t|"\n]{80,}')
_PHRASE = r"\S+(?: \S+)*"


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

    @property
    def description(self) -> str:
        if self.separator == _UNSEEN:
            return "separated by spaces" if self.field else "in one column"
        return f"separated by {_SEPARATORS.get(self.separator, repr(self.separator))}"

    def as_csv(self, text: str) -> str:
        """Whole lines, in a form that Polars can split."""
        for character, stand_in in self.escapes.items():
            text = text.replace("\\" + character, stand_in)
        if self.is_spaced:
            text = text.replace(f"{self.separator} {self.quote}", self.separator + self.quote)
        return _with_separators(text, self.field) if self.field else text

    def whole_records(self, text: str) -> str:
        """Up to the first record in which a quotation mark is still open, or is astray.

        Marks come in pairs, and only those around a field may hold a separator or a line end.
        """
        if not (self.quote and self.quote in text):
            return text
        separator, quote = re.escape(self.separator), re.escape(self.quote)
        plain, quoted = f"[^{quote}{separator}\n]", f"{quote}[^{quote}]*{quote}"
        pair = f"{quote}{plain}*{quote}"
        field = f"(?:{quoted}(?:{quoted}|{plain}*{pair})*|{plain}(?:{plain}|{pair})*)?"
        records = f"^(?:{field}(?:{separator}{field})*\n)*"
        return str(pl.Series([text]).str.extract(records, 0).item())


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
        encoding = self.encoding.removesuffix("-sig").replace("cp125", "Windows-125")
        return f"Read as {encoding.replace('utf', 'UTF')} text, {self.dialect.description}."

    def grids(self) -> Iterator[RawTable]:
        line = 1
        with self._open(self.encoding) as stream:
            text = self._read(stream, CHUNK_CHARACTERS, line).removeprefix("\ufeff")
            while text:
                following = self._read(stream, CHUNK_CHARACTERS, line + text.count("\n"))
                if is_last := len(following) < CHUNK_CHARACTERS:
                    # A short end joins the chunk before it, so that a footer is seen whole.
                    text = (text + following).removesuffix("\x1a").rstrip("\n") + "\n"
                    following = ""
                text = self.dialect.as_csv(text)
                records = self.dialect.whole_records(text)
                rest, next_line = text[len(records) :], line + records.count("\n")
                if len(rest) > (0 if is_last else MOST_LINE_CHARACTERS):
                    raise InputError(
                        f"{self.name}, line {next_line} has a quotation mark that does not enclose "
                        "a whole field. Double any that is inside a field, even after a backslash, "
                        "or pass --quote '' if quotation marks are ordinary text in this file."
                    )
                if records:
                    yield self._split(records.encode(), line, is_last)
                file = getattr(stream.buffer, "fileobj", stream.buffer)
                self.share_read = file.tell() / self._size
                text, line = rest + following, next_line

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

    def _split(self, data: bytes, line: int, is_last: bool) -> RawTable:
        separator, quote = self.dialect.separator, self.dialect.quote
        offsets, fields = _measure_records(data, separator, quote)
        lines = line + offsets
        header = separator.join(f"_{at}" for at in range(self._width(fields, lines, len(data))))
        cells = pl.read_csv(
            f"{header}\n".encode() + data,
            separator=separator,
            quote_char=quote or None,
            infer_schema=False,
        )
        if escapes := self.dialect.escapes:
            cells = cells.select(pl.all().str.replace_many([*escapes.values()], [*escapes]))
        return RawTable(cells, lines, fields, self.name, "line", is_last)

    def _width(self, fields: Integers, lines: Integers, size: int) -> int:
        """The most fields in a row, unless padding the others to it would swamp the memory."""
        width = int(fields.max())
        place = f"{self.name}, line {lines[fields.argmax()]}"
        check_width(place, width)
        if width * len(fields) > 10 * size + 1_000_000:
            raise InputError(
                f"{place} has {width:,} fields, far more than the others. Correct or remove it."
            )
        return width


def _with_separators(aligned: str, field: str) -> str:
    """The mark of a comment, or of NumPy's header, is no field of its own."""
    lines = pl.Series([aligned]).str.split("\n").explode()
    fields = lines.str.extract_all(f"(?:^# +)?(?:{field})")
    if '"' in aligned:
        fields = fields.list.eval(pl.element().str.replace('^# +"', "# ").str.strip_chars('"'))
    return str(fields.list.join(_UNSEEN).str.join("\n").item())


def _measure_records(data: bytes, separator: str, quote: str) -> tuple[Integers, Integers]:
    """Each record's first line, from 0, and its number of fields. Polars reports neither."""
    characters = np.frombuffer(data, np.uint8)
    line_ends = np.flatnonzero(characters == ord("\n"))
    separators = np.flatnonzero(characters == ord(separator))
    last_lines = np.arange(len(line_ends))
    if quote and quote.encode() in data:
        is_quoted = np.logical_xor.accumulate(characters == ord(quote))
        separators = separators[~is_quoted[separators]]
        last_lines = last_lines[~is_quoted[line_ends]]
    fields = np.diff(np.searchsorted(separators, line_ends[last_lines]), prepend=0) + 1
    return np.append(0, last_lines + 1)[:-1], fields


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
        return Dialect(_UNSEEN, "" if field else quote, field)
    is_spaced = sample.count(f"{separator} {quote}") > sample.count(separator + quote)
    return Dialect(separator, quote, None, is_spaced, found.is_escaped)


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
