"""Work shared among threads, with results in an order that does not depend on them."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import cache, lru_cache
from numbers import Integral
from typing import Any, TypeVar

from miscela.errors import InputError
from miscela.machine import threads_asked, usable_cores
from miscela.trees import Tree, add

Item = TypeVar("Item")
Result = TypeVar("Result")

# Only one level runs in parallel: a worker that waited for workers could wait for ever.
_is_shared = ContextVar("is_shared", default=False)
_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)


def count_threads(n_jobs: int | None) -> int:
    """Threads to use: -1 is every usable core, -2 all but one. None obeys OMP_NUM_THREADS too."""
    n_jobs = _n_jobs.get() if n_jobs is None else n_jobs
    if n_jobs is None:
        return min(threads_asked() or usable_cores(), usable_cores())
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)


@contextmanager
def limited_to(n_jobs: int | None) -> Iterator[None]:
    """Within this, `n_jobs` is the default of all work."""
    token = _n_jobs.set(None if n_jobs is None else count_threads(n_jobs))
    try:
        yield
    finally:
        _n_jobs.reset(token)


def for_each(function: Callable[[int], None], count: int, threads: int) -> None:
    """Call `function` on 0, ..., count - 1. Of several errors, the earliest call's is raised.

    The caller works too, and each thread draws its next index when it is free, so a pass costs
    one hand-over for each thread and not one for each block.
    """
    waiting = deque(range(count))
    errors: dict[int, Exception] = {}

    def work() -> None:
        while True:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            try:
                function(index)
            except Exception as error:
                errors[index] = error
                waiting.clear()

    n_helpers = 0 if _is_shared.get() else min(threads, count) - 1
    with serial_blas:
        helpers = [_pool(threads).submit(_shared_context().run, work) for _ in range(n_helpers)]
        try:
            _shared_context().run(work)
        finally:
            waiting.clear()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
    if errors:
        raise errors[min(errors)]


def add_up(function: Callable[[Item], Tree], items: Sequence[Item], threads: int) -> Tree:
    """The sum of `function(item)` from left to right, each dropped once added. None is nothing."""
    if len(items) == 1:
        return function(items[0])
    lock = threading.Lock()
    terms: dict[int, Tree] = {}
    total: Any = None
    n_added = 0

    def contribute(index: int) -> None:
        nonlocal total, n_added
        terms[index] = function(items[index])
        with lock:
            while n_added in terms:
                term = terms.pop(n_added)
                if term is not None:
                    total = term if total is None else add(total, term)
                n_added += 1

    for_each(contribute, len(items), threads)
    result: Tree = total
    return result


def in_order(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`function(item)` for each item, holding only a few results at a time."""
    if threads == 1 or _is_shared.get():
        yield from map(function, items)
        return
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(_pool(threads).submit(_shared_context().run, function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def _shared_context() -> Context:
    """A copy of the caller's, which holds its `np.errstate`, for one share of the work."""
    context = copy_context()
    context.run(_is_shared.set, True)
    return context


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="miscela")


class _SerialBlas(ContextDecorator):
    """Holds BLAS to one thread from the first entry to the last exit, in whichever threads.

    Its threads would compete with ours, and their number would show in the rounding.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._n_inside = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                found = [(blas, blas.get_num_threads()) for blas in _find_blas(len(sys.modules))]
                self._limited = [(blas, n) for blas, n in found if n != 1 and _set_threads(blas, 1)]
            self._n_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                for blas, threads in self._limited:
                    _give_up_control(blas, force=True)
                    _set_threads(blas, threads)


def _set_threads(blas: Any, threads: int) -> bool:
    """False if another thread holds the limit, which is then its own to restore."""
    blas.set_num_threads(threads)
    _give_up_control(blas)
    return bool(blas.get_num_threads() == threads)


def _give_up_control(blas: Any, force: bool = False) -> None:
    """threadpoolctl gives OpenBLAS to the first thread that limits it, and ignores the others."""
    if hasattr(blas, "clear_controlling_thread"):
        blas.clear_controlling_thread(force)


@lru_cache(maxsize=1)
def _find_blas(n_modules: int) -> list[Any]:
    """The search takes milliseconds, so it is repeated only after an import."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    # A forked child inherits the pools and locks, but not the threads behind them.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.forget)
