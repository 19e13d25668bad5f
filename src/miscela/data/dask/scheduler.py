"""A file fitted on a running Dask cluster, whose workers read it themselves."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from miscela.data.columns import NUMBERS, Coding
from miscela.data.pieces import Piece
from miscela.data.streams import Stream
from miscela.errors import InputError
from miscela.extras import needing
from miscela.tables.sources import InputFiles

if TYPE_CHECKING:
    from miscela.data.dask.rows import DaskRows

_PATIENCE_SECONDS = 5.0
_WORKER_PATIENCE_SECONDS = 15.0


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Run the Dask work of this block on the scheduler at `address`."""
    with needing("dask", "--scheduler"):
        import distributed

    advice = "Give the address that `dask scheduler` printed, such as tcp://host:8786."
    if not address.strip():
        raise InputError(f"--scheduler is empty. {advice}")
    client: Any
    try:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs a loop
            thread.submit(asyncio.run, _greet(address)).result()
        client = distributed.Client(address, timeout=_PATIENCE_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}. {advice}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_PATIENCE_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The Dask scheduler at {address!r} has no workers. Start some with `dask worker`."
            ) from error
        try:
            client.run_on_scheduler(import_module, "miscela")
            client.run(import_module, "miscela")
        except ImportError as error:
            raise InputError(
                f"The Dask cluster at {address!r} cannot import miscela. Install the same version "
                "for its scheduler and its workers."
            ) from error
        yield


async def _greet(address: str) -> None:
    """Dask would wait for ever on a port that is open but silent, such as its dashboard's."""
    from distributed.comm.core import connect as open_channel
    from distributed.security import Security

    security = Security().get_connection_args("client")
    async with asyncio.timeout(_PATIENCE_SECONDS):
        channel = await open_channel(address, _PATIENCE_SECONDS, **security)
        await channel.close()


def read_on_workers(source: Stream, coding: Coding = NUMBERS) -> "DaskRows":
    """The stream's rows, loaded by workers that see its files under the same path."""
    from miscela.data.dask.partitions import for_parts
    from miscela.data.dask.rows import DaskRows

    shares = source.file.shares()
    source = replace(source, file=source.file.without_rows())
    pieces = for_parts(partial(_read, source), shares)
    return DaskRows(pieces, source.piece(source.file.head), None, None, coding, None)


def _read(source: Stream, share: InputFiles) -> Piece:
    return source.piece(source.file.read_share(share, source.wanted))
