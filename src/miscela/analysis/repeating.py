"""The command that repeats an analysis."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from miscela.analysis.options import Options, flag_of
from miscela.files import AnyPath, without_folder

_FILES = ("start", "out", "save", "report", "rules", "checkpoint")


def repeat_command(source: Any, options: Options, then: Sequence[str] = ()) -> str:
    """A shell command if all that was given are files, and otherwise a Python call.

    `then` are the methods that were called on its result. Reports show it, so files have no folder.
    """
    asked = {
        name: _bare(value) if name in _FILES and isinstance(value, str | os.PathLike) else value
        for name, value in options.asked().items()
    }
    has_model = not isinstance(asked.get("start", ""), str)
    if then or has_model or not isinstance(source, str | os.PathLike):
        shown = {n: "model" if n == "start" and has_model else repr(v) for n, v in asked.items()}
        function = "fit" if options.verb == "kmeans" else options.verb
        call = f"{function}(data{''.join(f', {n}={v}' for n, v in shown.items())})"
        return ".".join(["miscela", call, *then])
    asked.pop("method", None)
    words = [word for name, value in asked.items() for word in _words(flag_of(name), value)]
    path = re.sub("^-(?=.)", "./-", _bare(source))
    return " ".join(map(_quoted, ["miscela", options.verb, path, *words]))


def _bare(path: AnyPath) -> str:
    return without_folder(os.fspath(path), os.fspath(path))


def _words(flag: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag.split("/")[not value]]
    if isinstance(value, tuple):  # an option that may be repeated
        return [f"{flag}={text}" for text in value]
    if isinstance(value, Mapping):
        value = [f"{column}={family}" for column, family in value.items()]
    is_many = isinstance(value, list | range)
    return [flag, ",".join(map(str, value)) if is_many else str(value)]


def _quoted(word: str) -> str:
    """For a shell. A character that a page cannot show is spelt out, which plain quotes cannot."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
