"""What this process may use of its machine."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from miscela.errors import InputError

_SMALL_BYTES = 2**25
_polars_users: set[int] = set()


@cache
def usable_cores() -> int:
    """Within the process's affinity and its container's quota."""
    import joblib

    return int(joblib.cpu_count())


def threads_asked() -> int | None:
    """The outermost level of OMP_NUM_THREADS, by which schedulers and pools share out cores."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(outermost) or None) if outermost.isdecimal() else None


def check_room(name: str, n_bytes: float) -> None:
    """Refuse a table that needs this much more. Polars would abort, not raise `MemoryError`."""
    if n_bytes < _SMALL_BYTES:
        return
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    spare = psutil.virtual_memory().total + psutil.swap_memory().free - used.rss
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # outside a container, or in one with no limit
            spare = min(spare, int(Path("/sys/fs/cgroup", limit).read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (most := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        spare = min(spare, most - used.vms)
    if n_bytes > spare:
        raise InputError(
            f"{name} is too large for the memory that is left ({max(spare, 0) / 1e9:.1f} GB). "
            "Pass --stream, which reads CSV and Parquet files a piece at a time."
        )


def polars_would_hang() -> bool:
    """Polars starts its threads once, and in a forked child it would wait for them for ever."""
    return bool(_polars_users - {os.getpid()})


def claim_polars() -> None:
    if polars_would_hang():
        raise InputError(
            "This process was forked from one that had used Polars, which hangs after a fork. "
            'Start workers with multiprocessing.get_context("spawn"), or use joblib.'
        )
    _polars_users.add(os.getpid())


def _notice_polars() -> None:
    """The user's own code may have started those threads. Linux tells their names."""
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            if name.read_bytes().startswith((b"polars-0", b"async-executor")):
                _polars_users.add(os.getpid())


if hasattr(os, "register_at_fork"):
    # A pool may pin its workers.
    os.register_at_fork(before=_notice_polars, after_in_child=usable_cores.cache_clear)
