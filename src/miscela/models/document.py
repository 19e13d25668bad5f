"""Model files: strict JSON with a version and a checksum. docs/model-file.md gives the format."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.families.registry import FAMILIES
from miscela.fields import Fields
from miscela.files import AnyPath, local_path
from miscela.models import forms

FORMAT = "miscela model"
NAMES_SINCE_FORMAT = 4
READING_SINCE_FORMAT = 5
"""The first to keep how cells were read: codes for a gap, and dates."""

_NESTED = list, dict, np.ndarray


def encode_columns(columns: Columns) -> dict[str, Any]:
    missing = dict(columns.missing)
    return {
        "columns": [
            {"name": name, "categories": categories}
            | ({"missing": missing[name]} if name in missing else {})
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
    own = zip(names, records, strict=True)
    missing = tuple((name, tuple(x.distinct("missing", str))) for name, x in own if "missing" in x)
    return Columns(names, categories, named, missing=missing)


def decode_names(fields: Fields, n_groups: int) -> tuple[str | None, ...]:
    names = fields.typed("group_names", list)
    given = [name for name in names if name is not None]
    if not given or not all(isinstance(name, str) for name in given):
        raise fields.complaint("group_names", "must be a list of text, with null for no name")
    if len(set(given)) < len(given):
        raise fields.complaint("group_names", "holds the same value twice")
    if len(names) > n_groups:
        raise fields.complaint("group_names", "has more names than there are groups")
    return tuple(names)


def encode(document: dict[str, Any]) -> bytes:
    text = _layout(document | {"checksum": _checksum(document)})
    # A lone surrogate has no UTF-8 form, and its backslash escape is also JSON's.
    return f"{text}\n".encode(errors="backslashreplace")


def read(path: AnyPath) -> dict[str, Any]:
    """The document in a file, not yet checked."""
    if isinstance(path, str) and path.startswith("{") and FORMAT in path:
        raise InputError("That is a model's text, and not a path. Read it with miscela.loads.")
    try:
        with local_path(path).open("rb") as file:
            # A data file given by mistake may be far too large to read.
            if not _opens_object(head := file.read(4096)):
                raise _not_a_model(path)
            return _parse(head + file.read(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def read_text(text: str | bytes) -> dict[str, Any]:
    """As `read`, from what a file would hold."""
    if not isinstance(text, str | bytes | bytearray | memoryview):  # as drivers give a blob
        raise InputError(f"loads takes text or bytes, not {type(text).__name__}.")
    content = text.encode(errors="surrogatepass") if isinstance(text, str) else bytes(text)
    if not _opens_object(content):
        raise InputError(
            "The text is not a miscela model. Give what model.dumps() gave, or read a file with "
            "miscela.load(path)."
        )
    return _parse(content, "The text")


@contextmanager
def checked(document: dict[str, Any], source: AnyPath) -> Iterator[Fields]:
    """The document's members, all of which the reader of the model must take."""
    if document.get("format") != FORMAT:
        raise _not_a_model(source)
    version = document.get("format_version")
    newest = max(forms.SINCE_FORMAT, *(family.since_format for family in FAMILIES.values()))
    if type(version) is int and version > newest:
        raise InputError(
            f"{source} has format_version {version}, which is newer than the {newest} that "
            "this release reads. Upgrade miscela."
        )
    fields = Fields(document)
    try:
        fields.take("format")
        fields.take("format_version")
        if type(version) is not int or version < 1:
            known = " or ".join(str(each + 1) for each in range(newest))
            raise fields.complaint("format_version", f"must be {known}")
        yield fields
        checksum = fields.take("checksum")
        fields.check_all_taken(version)
    except InputError as error:
        raise InputError(
            f"{source} is not a valid model file: {error} Restore it, or save the model again."
        ) from None
    if checksum is not None and checksum != _checksum(document):
        raise InputError(
            f"{source} was changed after it was saved: it no longer matches its checksum. "
            'If the change is meant, set "checksum" to null.'
        )


def _opens_object(content: bytes) -> bool:
    return content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def _parse(text: bytes, path: AnyPath) -> dict[str, Any]:
    try:
        return dict(json.loads(text, object_pairs_hook=_without_repeats))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON, and may be cut short or damaged ({error}). "
            "Restore it, or save the model again."
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def _not_a_model(path: AnyPath) -> InputError:
    return InputError(
        f"{path} is not a miscela model file. Give the JSON file that model.save() or --save wrote."
    )


def _checksum(document: dict[str, Any]) -> str:
    """A digest of the values, which survives new spacing, key order or spelling of numbers."""

    def number(text: str) -> float:
        return float(text) + 0.0  # -0.0 becomes 0.0, as it does in some JSON tools

    members = {key: value for key, value in document.items() if key != "checksum"}
    text = json.dumps(members, default=np.ndarray.tolist)
    values = json.loads(text, parse_int=number, parse_float=number)
    canonical = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return "sha256:" + hashlib.sha256(canonical.encode()).hexdigest()


def _layout(value: Any, indent: str = "") -> str:
    """Indented JSON with each row of numbers on one line."""
    value, inner = value.tolist() if isinstance(value, np.ndarray) else value, indent + "  "
    if isinstance(value, dict) and any(isinstance(item, _NESTED) for item in value.values()):
        lines = [f'{inner}"{key}": {_layout(item, inner)}' for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and isinstance(value[0], _NESTED):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
