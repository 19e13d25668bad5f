"""Paths as users type them, and output files that appear whole or not at all."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from miscela.errors import InputError

AnyPath = str | os.PathLike[str]


def without_folder(text: str, source: str) -> str:
    """For what may be passed on to others, who should not learn where a user keeps files."""
    folder = Path(re.split(r"[*?[]", source.rstrip("/\\"))[0] + "_").parent
    for spelt in (local_path(folder), folder) if folder.name else ():
        text = text.replace(f"{spelt}{os.sep}", "")
    return str(text)


def local_path(path: AnyPath) -> Path:
    """With ~ for the home folder. Path's own method raises on a name such as "~$a.xlsx"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """Yield a draft path that takes the place of `path` if the block finishes."""
    target = local_path(path).resolve()
    draft = target.with_name(f".{target.stem}.{uuid.uuid4().hex[:8]}{target.suffix}")
    try:
        if target.exists():
            draft.touch(0o600)  # What replaces a private file is never open to others.
        yield draft
        _inherit(draft, target)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()


def _inherit(draft: Path, target: Path) -> None:
    """The old file's permissions and owners, as far as this user and file system allow."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(draft, -1, target.stat().st_gid)
            os.chown(draft, target.stat().st_uid, -1)
    with suppress(OSError):
        shutil.copymode(target, draft)
