"""Model files: strict JSON with a version and a checksum. docs/model-file.md gives the format."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from miscela.arrays import Floats
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.files import AnyPath, local_path, replacing

Value = TypeVar("Value")

FORMAT, FORMAT_VERSION = "miscela model", 1
SUM_TOLERANCE = 1e-6
_TYPE_NAMES: dict[type, str] = {str: "text", list: "a list"}
_LARGEST = float(np.finfo(np.float64).max)


class Fields:
    """A JSON object whose members are checked as they are taken."""

    def __init__(self, members: Any, place: str = "") -> None:
        if not isinstance(members, dict):
            raise InputError(f"{place.rstrip('.')} must be an object.")
        self._left: dict[str, Any] = dict(members)
        self._place = place
        self._children: list[Fields] = []

    def complaint(self, key: str, fault: str) -> InputError:
        return InputError(f"{self._place}{key} {fault}.")

    def take(self, key: str) -> Any:
        if key not in self._left:
            raise self.complaint(key, "is missing")
        return self._left.pop(key)

    def __contains__(self, key: str) -> bool:
        return key in self._left

    def is_null(self, key: str) -> bool:
        """Take the member if it is null, and otherwise leave it to be read."""
        return self._left.get(key, ...) is None and self.take(key) is None

    def typed(self, key: str, kind: type[Value]) -> Value:
        value = self.take(key)
        if not isinstance(value, kind):
            raise self.complaint(key, f"must be {_TYPE_NAMES[kind]}")
        return value

    def choice(self, key: str, options: Collection[str]) -> str:
        value = self.typed(key, str)
        if value not in options:
            raise self.complaint(key, f"is {value[:60]!r}, not one of {', '.join(options)}")
        return value

    def distinct(self, key: str, *kinds: type) -> list[Any]:
        """A list of different values of the given types, with at least one."""
        values = self.typed(key, list)
        if not values or any(type(value) not in kinds for value in values):
            names = " or ".join(kind.__name__ for kind in kinds)
            raise self.complaint(key, f"must be a list of one or more values of type {names}")
        if len(set(values)) < len(values):
            raise self.complaint(key, "holds the same value twice")
        return values

    def numbers(self, key: str, *shape: int | None) -> Floats:
        """An array of finite numbers. None in the shape stands for any length but zero."""
        cells = np.array(self.take(key), object)
        if len(shape) != cells.ndim or any(
            found != (wanted or max(found, 1))
            for found, wanted in zip(cells.shape, shape, strict=True)
        ):
            lengths = " by ".join(str(length or "one or more") for length in shape)
            wanted = f"an array of {lengths} numbers" if shape else "a number"
            raise self.complaint(key, f"must be {wanted}")
        if not all(type(cell) in (int, float) and abs(cell) <= _LARGEST for cell in cells.flat):
            raise self.complaint(key, "must hold finite numbers only")
        return cells.astype(np.float64)

    def positive(self, key: str, *shape: int | None, or_zero: bool = False) -> Floats:
        values = self.numbers(key, *shape)
        if np.any(values < 0 if or_zero else values <= 0):
            raise self.complaint(key, "must not be negative" if or_zero else "must be positive")
        return values

    def shares(self, key: str, *shape: int | None, others: float = 0.0) -> Floats:
        """Probabilities that sum to one along the last axis, together with `others`."""
        values = self.positive(key, *shape, or_zero=True)
        if values.max() > 1 + SUM_TOLERANCE or np.any(
            abs(values.sum(-1) + others - 1) > SUM_TOLERANCE
        ):
            raise self.complaint(key, "must sum to 1")
        return values

    def record(self, key: str) -> "Fields":
        return self._child(self.take(key), key)

    def records(self, key: str) -> list["Fields"]:
        if not (items := self.typed(key, list)):
            raise self.complaint(key, "is empty")
        return [self._child(item, f"{key}[{index}]") for index, item in enumerate(items)]

    def entries(self, key: str, count: int) -> "Fields":
        """A list of this length, whose members are called "[0]", "[1]" and so on."""
        if len(items := self.typed(key, list)) != count:
            raise self.complaint(key, f"must have {count} entries")
        return Fields({f"[{index}]": item for index, item in enumerate(items)}, self._place + key)

    def check_all_taken(self) -> None:
        for key in self._left:
            raise self.complaint(repr(key[:60]), f"is not a key of format {FORMAT_VERSION}")
        for child in self._children:
            child.check_all_taken()

    def _child(self, members: Any, key: str) -> "Fields":
        self._children.append(Fields(members, f"{self._place}{key}."))
        return self._children[-1]


def encode_columns(columns: Columns) -> dict[str, Any]:
    return {
        "columns": [
            {"name": name, "categories": categories}
            for name, categories in zip(columns.names, columns.categories, strict=True)
        ],
        "match_columns_by": "name" if columns.named else "position",
    }


def decode_columns(fields: Fields) -> Columns:
    records = fields.records("columns")
    names = tuple(record.typed("name", str) for record in records)
    if len(set(names)) < len(names):
        raise fields.complaint("columns", "holds the same name twice")
    categories = tuple(
        None if record.is_null("categories") else tuple(record.distinct("categories", str))
        for record in records
    )
    named = fields.choice("match_columns_by", ("name", "position")) == "name"
    return Columns(names, categories, named)


def write(path: AnyPath, kind: str, members: Mapping[str, Any]) -> None:
    document = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": kind, **members}
    document["checksum"] = _checksum(document)
    with replacing(path) as draft:
        # A lone surrogate has no UTF-8 form, and its backslash escape is also JSON's.
        draft.write_bytes(f"{_layout(document)}\n".encode(errors="backslashreplace"))


def read(path: AnyPath, decoders: Mapping[str, Callable[[Fields], Value]]) -> Value:
    """The model in a file, built by the decoder for its kind."""
    document = _parse(path)
    if document.get("format") != FORMAT:
        raise _not_a_model(path)
    version = document.get("format_version")
    if type(version) is int and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version}, which is newer than the {FORMAT_VERSION} that "
            "this release reads. Upgrade miscela."
        )
    fields = Fields(document)
    with _as_damage(path):
        fields.take("format")
        if type(fields.take("format_version")) is not int or version != FORMAT_VERSION:
            raise fields.complaint("format_version", f"must be {FORMAT_VERSION}")
        model = decoders[fields.choice("kind", decoders)](fields)
        checksum = fields.take("checksum")
        fields.check_all_taken()
    if checksum is not None and checksum != _checksum(document):
        raise InputError(
            f"{path} was changed after it was saved: it no longer matches its checksum. "
            'If the change is meant, set "checksum" to null.'
        )
    return model


def _parse(path: AnyPath) -> dict[str, Any]:
    try:
        with local_path(path).open("rb") as file:
            # A data file given by mistake may be far too large to read.
            if not (head := file.read(4096)).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                raise _not_a_model(path)
            text = head + file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    try:
        document: dict[str, Any] = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON, and may be cut short or damaged ({error}). "
            "Restore it, or save the model again."
        ) from None
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def _not_a_model(path: AnyPath) -> InputError:
    return InputError(
        f"{path} is not a miscela model file. Give the JSON file that model.save() or --save wrote."
    )


@contextmanager
def _as_damage(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{path} is not a valid model file: {error} Restore it, or save the model again."
        ) from None


def _checksum(document: dict[str, Any]) -> str:
    """A digest of the values, which survives new spacing, key order or spelling of numbers."""

    def number(text: str) -> float:
        return float(text) + 0.0  # -0.0 becomes 0.0, as it does in some JSON tools

    members = {key: value for key, value in document.items() if key != "checksum"}
    values = json.loads(json.dumps(members), parse_int=number, parse_float=number)
    canonical = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return "sha256:" + hashlib.sha256(canonical.encode()).hexdigest()


def _layout(value: Any, indent: str = "") -> str:
    """Indented JSON with each row of numbers on one line."""
    inner = indent + "  "
    if isinstance(value, dict) and any(isinstance(item, list | dict) for item in value.values()):
        lines = [f'{inner}"{key}": {_layout(item, inner)}' for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
