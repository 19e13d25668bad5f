"""Model files: strict JSON with a version and a checksum. docs/model-file.md gives the format."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.families.registry import FAMILIES
from miscela.fields import Fields
from miscela.files import AnyPath, local_path, replacing

Value = TypeVar("Value")

FORMAT = "miscela model"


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


def encode(document: dict[str, Any]) -> bytes:
    document = _with_lists(document)
    document["checksum"] = _checksum(document)
    # A lone surrogate has no UTF-8 form, and its backslash escape is also JSON's.
    return f"{_layout(document)}\n".encode(errors="backslashreplace")


def write(path: AnyPath, document: dict[str, Any]) -> None:
    content = encode(document)
    with replacing(path) as draft:
        draft.write_bytes(content)


def read(source: AnyPath | dict[str, Any], decode: Callable[[Fields], Value]) -> Value:
    """The model in a file, or in a pickle's document."""
    if isinstance(source, dict):
        return _build(source | {"checksum": None}, "The pickled model", decode)
    if isinstance(source, str) and source.startswith("{") and FORMAT in source:
        raise InputError("That is a model's text, and not a path. Read it with miscela.loads.")
    return _build(_parse(_content(source), source), source, decode)


def read_text(text: str | bytes, decode: Callable[[Fields], Value]) -> Value:
    """As `read`, from what a file would hold."""
    if not isinstance(text, str | bytes | bytearray | memoryview):  # as drivers give a blob
        raise InputError(f"loads takes text or bytes, not {type(text).__name__}.")
    content = text.encode(errors="surrogatepass") if isinstance(text, str) else bytes(text)
    if not _opens_object(content):
        raise InputError(
            "The text is not a miscela model. Give what model.dumps() gave, or read a file with "
            "miscela.load(path)."
        )
    return _build(_parse(content, "The text"), "The text", decode)


def _build(document: dict[str, Any], path: AnyPath, decode: Callable[[Fields], Value]) -> Value:
    if document.get("format") != FORMAT:
        raise _not_a_model(path)
    version, newest = (
        document.get("format_version"),
        max(3, *(f.since_format for f in FAMILIES.values())),
    )
    if type(version) is int and version > newest:
        raise InputError(
            f"{path} has format_version {version}, which is newer than the {newest} that "
            "this release reads. Upgrade miscela."
        )
    fields = Fields(document)
    with _as_damage(path):
        fields.take("format")
        fields.take("format_version")
        if type(version) is not int or version < 1:
            known = " or ".join(str(each + 1) for each in range(newest))
            raise fields.complaint("format_version", f"must be {known}")
        model = decode(fields)
        checksum = fields.take("checksum")
        fields.check_all_taken(version)
    if checksum is not None and checksum != _checksum(document):
        raise InputError(
            f"{path} was changed after it was saved: it no longer matches its checksum. "
            'If the change is meant, set "checksum" to null.'
        )
    return model


def _opens_object(content: bytes) -> bool:
    return content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def _content(path: AnyPath) -> bytes:
    try:
        with local_path(path).open("rb") as file:
            # A data file given by mistake may be far too large to read.
            if not _opens_object(head := file.read(4096)):
                raise _not_a_model(path)
            return head + file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def _parse(text: bytes, path: AnyPath) -> dict[str, Any]:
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


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_lists, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def _layout(value: Any, indent: str = "") -> str:
    """Indented JSON with each row of numbers on one line."""
    inner = indent + "  "
    if isinstance(value, dict) and any(isinstance(item, list | dict) for item in value.values()):
        lines = [f'{inner}"{key}": {_layout(item, inner)}' for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
