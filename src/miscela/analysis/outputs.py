"""The files that an analysis writes: checked before the work, and each tried after it."""

import os
from collections.abc import Callable
from typing import Any

from miscela.analysis.options import Options
from miscela.errors import InputError
from miscela.files import AnyPath, local_path
from miscela.tables import check_output, check_table_output
from miscela.words import listed

Writer = tuple[AnyPath | None, Callable[[AnyPath], None]]
_MOST_ERRORS = 3


def check_outputs(source: Any, options: Options) -> None:
    taken: dict[str, str] = {}
    for name in "out", "save", "report", "rules", "checkpoint":
        if (path := getattr(options, name)) is None:
            continue
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"--{name} needs the name of a file, not {path!r}.")
        if name == "out":
            check_table_output(path, [source])
        elif os.fspath(path) == "-":
            raise InputError(f"--{name} needs the name of a file. Only --out can be '-'.")
        else:
            check_output(path, [source], "model" if name in ("save", "rules") else name)
        if (first := taken.setdefault(os.path.realpath(local_path(path)), name)) != name:
            raise InputError(f"--{first} and --{name} both name {path}. Change one.")


def write_each(*writers: Writer) -> None:
    """One failure stops no other."""
    written, errors = [], []
    for path, write in writers:
        if path is not None:
            try:
                write(path)
                written.append(os.fspath(path))
            except InputError as error:
                errors.append(error)
    if errors:
        kept = [f"Wrote {listed(written)} all the same."] * bool(written)
        raise InputError(" ".join([*map(str, errors[:_MOST_ERRORS]), *kept])) from errors[0]
