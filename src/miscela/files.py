"""Paths as users type them, and output files that appear whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from miscela.errors import InputError

AnyPath = str | os.PathLike[str]


def local_path(path: AnyPath) -> Path:
    """With ~ for the home folder. Path's own method raises on a name such as "~$a.xlsx"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """Yield a draft path that takes the place of `path` if the block finishes."""
    target = local_path(path).resolve()
    draft = target.with_name(f".{target.stem}.{uuid.uuid4().hex[:8]}{target.suffix}")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()
