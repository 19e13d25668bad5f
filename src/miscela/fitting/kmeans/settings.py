"""What a user can ask of k-means."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import numpy as np

from miscela.arrays import Array
from miscela.budget import Budget
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.models.centres import METRICS

_DRAWS = ("k-means++", "random")


@dataclass(frozen=True)
class KMeansSettings:
    n_clusters: int | Sequence[int] = 8
    """One number, or several to choose among."""
    init: Literal["k-means++", "random"] | Callable[[int], Array] | Array = "k-means++"
    """How to draw a start; or (k, d) centres, or a function from k to them, to run as they are."""
    n_init: int | Literal["auto"] = "auto"
    max_iter: int = 300
    tol: float | Literal["auto"] = "auto"
    search: bool = True
    checkpoint: AnyPath | None = None
    metric: str = "euclidean"
    budget: Budget = field(default_factory=Budget)

    def __post_init__(self) -> None:
        n_init, tol = self.n_init, self.tol
        for name, is_valid, wanted in (
            (
                "init",
                self.init in _DRAWS if self.draws_start else self.init is not None,
                f"centres or one of {_DRAWS}",
            ),
            ("n_init", _is_count(n_init) or n_init == "auto", "'auto' or a whole number from 1"),
            ("max_iter", _is_count(self.max_iter), "a whole number from 1"),
            ("tol", _is_tolerance(tol) or tol == "auto", "'auto' or a finite number from 0"),
            ("search", isinstance(self.search, bool | np.bool_), "True or False"),
            (
                "metric",
                isinstance(self.metric, str) and self.metric in METRICS,
                f"one of {METRICS}",
            ),
        ):
            if not is_valid:
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")

    @cached_property
    def candidates(self) -> list[int]:
        """The numbers of clusters to fit, rising."""
        counts = np.atleast_1d(np.asarray(self.n_clusters, object)).tolist()
        if not counts or not all(map(_is_count, counts)):
            raise InputError(
                "The number of clusters must be a whole number of at least 1, or several of them,"
                f" not {self.n_clusters!r}."
            )
        return sorted(set(map(int, counts)))

    @property
    def spherical(self) -> bool:
        return self.metric == "cosine"

    @property
    def draws_start(self) -> bool:
        return isinstance(self.init, str)

    @property
    def searches(self) -> bool:
        return self.search and self.draws_start

    @property
    def has_centres(self) -> bool:
        return not (self.draws_start or callable(self.init))

    @property
    def n_runs(self) -> int:
        if self.has_centres:
            return 1
        if self.n_init == "auto":
            plain = 1 if self.init == "k-means++" else 10
            return self.budget.pick(1, 1, 4) if self.searches else plain
        return self.n_init

    def checkpoint_for(self, k: int, turn: int) -> Path | None:
        """Where one run saves its progress. Several runs need a file each."""
        if self.checkpoint is None:
            return None
        path = Path(self.checkpoint)
        is_alone = self.n_runs == len(self.candidates) == 1
        return path if is_alone else path.with_stem(f"{path.stem}-{k}-{turn}")


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _is_tolerance(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf
