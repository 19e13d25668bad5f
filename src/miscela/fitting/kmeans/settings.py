"""What a user can ask of k-means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from miscela.arrays import Array
from miscela.budget import Budget
from miscela.errors import InputError, check_choice, check_counts, check_number, check_whole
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
        if self.init is None or (self.draws_start and self.init not in _DRAWS):
            raise InputError(f"init must be centres or one of {_DRAWS}, not {self.init!r}.")
        if self.n_init != "auto":
            check_whole("n_init", self.n_init, 1, " or 'auto'")
        check_whole("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, "auto")
        check_choice("metric", self.metric, METRICS)
        if not isinstance(self.search, bool | np.bool_):
            raise InputError(f"search must be True or False, not {self.search!r}.")

    @cached_property
    def candidates(self) -> tuple[int, ...]:
        """The numbers of clusters to fit, rising."""
        return check_counts("The number of clusters", self.n_clusters, ", or several of them")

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
