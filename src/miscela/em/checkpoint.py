"""Saving a fit as it goes, and taking it up again."""

import hashlib
import time
import warnings
import zipfile
from typing import Any

import numpy as np

from miscela.em.model import Point, Problem
from miscela.errors import FitWarning, InputError
from miscela.files import AnyPath, local_path, replacing
from miscela.trees import describe, leaves, with_leaves

_INTERVAL = 1.0  # seconds
_WAY_OUT = "Delete it to start afresh, or name another file."


class Checkpoint:
    """An .npz file with the parameters' leaves, the trace, and the start's form and hash."""

    def __init__(self, path: AnyPath, start: Any) -> None:
        self._path = local_path(path)
        self._start = start
        self._form = describe(start)
        self._origin = _hash(start)
        self._due = 0.0

    def begin(self, problem: Problem) -> tuple[Point, list[float]]:
        """The saved point and trace, or those of the start if nothing has been saved."""
        if not self._path.exists():
            point = problem.evaluate(self._start)
            self.save(point, [point.objective])
            return point, [point.objective]
        params, trace, origin = self._load()
        point = then = problem.evaluate(params)
        # The first release stored no origin, and defined some models differently.
        earlier = None if origin else getattr(problem.model, "as_first_released", None)
        if earlier and not _is_scored(problem, point, trace[-1]):
            problem = Problem(earlier(), problem.source, None)
            then = problem.evaluate(params)
        if not _is_scored(problem, then, trace[-1]):
            raise InputError(
                f"The checkpoint {self._path} is from other data or another model: its parameters "
                f"scored {trace[-1]:.10g} then and score {point.objective:.10g} now. {_WAY_OUT}"
            )
        if origin != self._origin:
            self._check_start(problem, trace[0], origin)
        return point, [*trace[:-1], point.objective]

    def _check_start(self, problem: Problem, saved: float, origin: str) -> None:
        """Only a warning, since a fit with no seed has another start each time that it resumes."""
        if _is_scored(problem, problem.evaluate(self._start), saved):
            return  # the same start but for rounding, or one saved before there was a hash
        self._origin = origin
        warnings.warn(
            f"The checkpoint {self._path} is from a fit with another start: another seed, none, or "
            f"other settings. This fit goes on from it, so its answer may differ. {_WAY_OUT}",
            FitWarning,
            stacklevel=2,
        )

    def offer(self, point: Point, trace: list[float]) -> None:
        if time.monotonic() >= self._due:
            self.save(point, trace)

    def save(self, point: Point, trace: list[float]) -> None:
        if not np.isfinite(point.objective):
            return
        arrays: dict[str, Any] = {
            f"leaf_{place}": _as_numbers(leaf)
            for place, leaf in enumerate(leaves(point.params))
            if leaf is not None
        }
        with replacing(self._path) as draft, draft.open("wb") as file:
            np.savez(file, form=self._form, origin=self._origin, trace=trace, **arrays)
        self._due = time.monotonic() + _INTERVAL

    def _load(self) -> tuple[Any, list[float], str]:
        try:
            with self._path.open("rb") as file:
                saved = dict(np.lib.npyio.NpzFile(file))
            form, trace = str(saved["form"]), saved["trace"].tolist()
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"{self._path} cannot be read as a checkpoint. {_WAY_OUT}") from error
        if form != self._form:
            raise InputError(
                f"The checkpoint {self._path} is from a model of another shape: its parameters "
                f"are {form}, and these are {self._form}. {_WAY_OUT}"
            )
        found = [saved.get(f"leaf_{place}") for place in range(len(leaves(self._start)))]
        restored = [leaf if leaf is None or leaf.ndim else leaf.item() for leaf in found]
        return with_leaves(self._start, restored), trace, str(saved.get("origin", ""))


def _is_scored(problem: Problem, point: Point, saved: float) -> bool:
    """Whether the point has the saved objective, but for rounding."""
    return abs(point.objective - saved) <= problem.greatest_error(saved)


def _hash(params: Any) -> str:
    arrays = [_as_numbers(leaf) for leaf in leaves(params) if leaf is not None]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def _as_numbers(leaf: Any) -> Any:
    array = np.asarray(leaf)
    if array.dtype.kind == "O":
        raise InputError(
            "A checkpoint can hold numbers, arrays and tuples of them, but the parameters "
            f"include a {type(leaf).__name__}."
        )
    return array
