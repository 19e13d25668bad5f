"""Dask collections as lists of partitions, and sums over them. Dask does all the scheduling."""

import sys
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial, reduce
from itertools import accumulate, compress, pairwise
from operator import methodcaller
from typing import Any

import dask.base
import numpy as np
from dask.delayed import delayed
from dask.utils import key_split

from miscela.data.blocks import check_length
from miscela.data.source import Source, in_blocks, in_steps, library_of
from miscela.data.threads import count_threads
from miscela.errors import InputError
from miscela.machine import threads_asked
from miscela.trees import Tree, add

_FAN_IN = 8
_BARRIERS = ("barrier", "shuffle-barrier")

Sizes = Sequence[int] | None


def for_parts(function: Callable[..., Any], *parts: Iterable[Any]) -> list[Any]:
    """As `map`, but tasks. Dask neither hashes nor looks into what `function` carries."""
    task = delayed(function, name=f"miscela-{uuid.uuid4().hex}", pure=False, traverse=False)
    return [*map(task, *parts)]


def compute(tasks: Iterable[Any], n_jobs: int | None) -> list[Any]:
    is_open = n_jobs is None and threads_asked() is None  # Then Dask's own settings stand.
    settings = {} if is_open else {"num_workers": count_threads(n_jobs)}
    return list(dask.base.compute(*tasks, optimize_graph=False, traverse=False, **settings))


def keep_on_workers(parts: list[Any]) -> list[Any]:
    """With a cluster, load the parts once. Without one, each pass loads a few at a time."""
    if "distributed" not in sys.modules:
        return parts
    scheduler = getattr(dask.base.get_scheduler(), "__self__", None)
    is_cluster = isinstance(scheduler, sys.modules["distributed"].Client)
    return list(dask.base.persist(*parts, optimize_graph=False)) if is_cluster else parts


def sum_in_tree(function: Callable[[Any], Tree], parts: Iterable[Any], n_jobs: int | None) -> Tree:
    """Add up `function(part)` on the workers, in a tree that depends only on the parts' order."""
    terms = for_parts(function, parts)
    while len(terms) > 1:
        terms = for_parts(partial(reduce, add), (terms[at] for at in in_steps(len(terms), _FAN_IN)))
    total: Tree = compute(terms, n_jobs)[0]
    return total


def is_frame(data: Any) -> bool:
    return hasattr(data, "map_partitions")


def partitions_of(data: Any) -> list[Any]:
    """The delayed partitions of a bag or a frame, or those of an array cut only between rows."""
    if is_frame(data):
        return list(data.to_delayed())
    if max(data.numblocks[1:], default=1) > 1:
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return list(data.to_delayed().ravel())


def is_shuffled(data: Any) -> bool:
    """Whether the rows pass through a shuffle that leaves them in another order each time."""
    if library_of(data) != "dask":
        return False
    # The shuffles on disk and between workers have this task. The one by tasks keeps its order.
    if not any(key_split(key) in _BARRIERS for key in data.__dask_graph__()):
        return False
    if not getattr(data, "known_divisions", False):
        return True
    return not all(compute(for_parts(_is_in_index_order, partitions_of(data)), None))


def _is_in_index_order(part: Any) -> bool:
    return bool(part.index.is_unique and part.index.is_monotonic_increasing)


def _shuffle_error(what: str) -> InputError:
    return InputError(
        f"The Dask data is shuffled, sorted or merged, which orders its rows anew in each "
        f"computation, so the {what} would not stay with their rows. Call .persist() on the "
        "frame first, and take all columns from the result."
    )


def check_ordered(members: Sequence[Any], what: str) -> None:
    """For members that are computed apart, and then matched by position."""
    if any(map(is_shuffled, members)):
        raise _shuffle_error(what)


def are_parallel(members: Sequence[Any]) -> bool:
    """Whether all are Dask frames or series, in equally many partitions."""
    return all(map(is_frame, members)) and len({each.npartitions for each in members}) == 1


def side_by_side(members: Sequence[Any]) -> list[Any]:
    """For each partition of parallel frames, a delayed tuple of their parts.

    They are computed as one, because a shuffle that is run twice may order its rows in two ways.
    """
    first, *others = members
    pack = partial(_pack, any(map(is_shuffled, members)))
    packed = first.map_partitions(
        pack, *others, meta=("parts", object), align_dataframes=False, enforce_metadata=False
    )
    return for_parts(methodcaller("item"), partitions_of(packed))


def _pack(by_index: bool, *parts: Any) -> Any:
    if len({*map(len, parts)}) > 1:
        raise InputError(
            "A Dask series is partitioned unlike the rows that it goes with. Take both from one "
            "data frame, or give it as an array."
        )
    if by_index and not all(part.index.equals(parts[0].index) for part in parts):
        raise _shuffle_error("values of a series")
    return sys.modules["pandas"].Series([parts], name="parts", dtype=object)


def cut_alike(
    members: Sequence[Any], names: Sequence[str], n_jobs: int | None
) -> tuple[list[list[Any]], Sizes]:
    """Each member's partitions, cut like those of the first that is a Dask collection.

    Their lengths come too, if Dask knows them or they had to be counted. `names` are for messages.
    """
    first = next(each for each in members if library_of(each) == "dask")
    parallel = [each for each in members if are_parallel([first, each])]
    if len(parallel) > 1:
        together = side_by_side(parallel)
        cut = {id(each): [part[at] for part in together] for at, each in enumerate(parallel)}
    else:
        cut = {id(first): partitions_of(first)}
    leading, sizes = cut[id(first)], _known_sizes(first)
    for name, values in zip(names, members, strict=True):
        if np.ndim(values) == 0:
            cut[id(values)] = [values] * len(leading)
        elif id(values) not in cut:
            check_ordered([first, values], name)
            sizes = sizes or compute(for_parts(len, leading), n_jobs)
            cut[id(values)] = _cut_like(values, sizes, name)
    return [cut[id(each)] for each in members], sizes


def _known_sizes(data: Any) -> Sizes:
    return None if is_frame(data) or np.isnan(data.shape[0]) else tuple(data.chunks[0])


def _cut_like(values: Any, sizes: Sequence[int], what: str) -> list[Any]:
    """Any array or series, in partitions of the given lengths."""
    import dask.array as da

    if library_of(values) != "dask":
        values = da.from_array(np.asarray(values), chunks=-1, name=False)
    elif is_frame(values):
        # Optimising may fuse partitions, and the lengths must be those of the outcome.
        values = values.optimize().to_dask_array(lengths=True)
    elif _known_sizes(values) is None:
        values = values.copy().compute_chunk_sizes()
    check_length(values.shape[:1], sum(sizes), what)
    # Slices, because `rechunk` does not keep empty chunks in their places.
    slices = (values[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0)))
    return [each.rechunk(-1).to_delayed(optimize_graph=False).item() for each in slices]


class DaskSource(Source[Any]):
    """For a user's own model: an array, a frame, a bag, or a tuple of equally long arrays."""

    def __init__(self, data: Any, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        if isinstance(data, tuple):
            members, _ = cut_alike(data, ["other arrays"] * len(data), n_jobs)
            parts = for_parts(getattr(data, "_make", tuple), map(list, zip(*members, strict=True)))
        elif is_frame(data) and not hasattr(data, "ndim"):
            parts = for_parts(list, partitions_of(data))
        else:
            parts = partitions_of(data)
        self._parts = keep_on_workers(parts)

    @cached_property
    def _sizes(self) -> list[int]:
        sizes = compute(for_parts(_count, self._parts), self._n_jobs)
        if not any(sizes):
            raise InputError("The data is empty.")
        return sizes

    def sum(self, function: Callable[[Any], Tree]) -> Tree:
        parts = compress(self._parts, self._sizes)
        return sum_in_tree(partial(_sum_part, function), parts, self._n_jobs)

    @property
    def total_weight(self) -> float:
        return sum(self._sizes)


def _count(part: Any) -> int:
    return len(part[0] if isinstance(part, tuple) else part)


def _sum_part(function: Callable[[Any], Tree], part: Any) -> Tree:
    return in_blocks(part, 1).sum(function)
