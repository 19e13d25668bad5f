"""What surrounds the work of every command: messages, errors and interruptions."""

import json
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import typer

from miscela.cli.meter import Meter
from miscela.errors import InputError
from miscela.report.words import visible

_BAD_INPUT = 2
_GRACE_SECONDS = 2.0


@contextmanager
def session() -> Iterator[Meter]:
    """Yield a place to report progress. Bad input ends in one message, and no traceback."""
    try:
        with _interruptible(), Meter() as meter, warnings.catch_warnings(record=True) as caught:
            from miscela.kernels.jit import on_compile

            with on_compile(meter.announce_compiling):
                yield meter
    except InputError as error:
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory. Try --stream, fewer columns or fewer groups.")
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        warn(message)


def warn(message: str) -> None:
    print(f"Warning: {visible(message)}", file=sys.stderr)


def print_json(members: dict[str, Any]) -> None:
    print(json.dumps(members, allow_nan=False), flush=True)


def _fail(message: str) -> NoReturn:
    print(f"Error: {visible(message)}", file=sys.stderr)
    raise typer.Exit(_BAD_INPUT)


@contextmanager
def _interruptible() -> Iterator[None]:
    """On Ctrl-C or a request to end, unwind so that drafts are removed, but never hang on."""
    received = []

    def stop(number: int, _: object) -> NoReturn:
        received.append(number)
        # The compiler can swallow the exception, and other threads may be deep in it.
        deadline = threading.Timer(_GRACE_SECONDS, os._exit, [128 + number])
        deadline.daemon = True
        deadline.start()
        raise KeyboardInterrupt

    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    except BaseException:
        if not received:
            raise
        print("Stopped.", file=sys.stderr)
        raise typer.Exit(128 + received[0]) from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
