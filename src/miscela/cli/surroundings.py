"""What surrounds the work of every command: messages, errors and interruptions."""

import json
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand

from miscela.cli.meter import Meter
from miscela.errors import InputError
from miscela.words import short, visible

_BAD_INPUT, _SIGNALLED = 2, 128
_SHOW_CURSOR = "\x1b[?25h\n"  # the progress bar hides it
_GRACE_SECONDS = 2.0
_NOTICEABLE_SECONDS = 0.25
_NOT_COMPILED = "This ran without compiled code. After `miscela warm-up`, such runs are faster."


class OneTableCommand(TyperCommand):
    """Says what to do about the files that a shell makes of a pattern."""

    allow_extra_args = True

    def invoke(self, ctx: Any) -> Any:
        if ctx.args:
            _fail(
                f"{short(ctx.args[0])!r} is one argument too many. To read several files as one "
                "table, name their folder, or put their pattern in quotes, as in 'sales/*.csv'."
            )
        return super().invoke(ctx)


@contextmanager
def surrounded() -> Iterator[Meter]:
    """Yield a place to report progress. Bad input ends in one message, and no traceback."""
    try:
        with _interruptible(), Meter() as meter, warnings.catch_warnings(record=True) as caught:
            from miscela.kernels.jit import on_compile
            from miscela.kernels.stand_ins import account

            with on_compile(meter.announce_compiling):
                yield meter
    except InputError as error:
        _fail(str(error))
    except ImportError as error:
        if error.name != "miscela.kernels.supported":
            raise
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory. Try --stream, fewer columns or fewer groups.")
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        warn(message)
    if account.seconds > _NOTICEABLE_SECONDS and not account.is_worth_compiling:
        print(_NOT_COMPILED, file=sys.stderr)


def warn(message: str) -> None:
    print(f"Warning: {visible(message)}", file=sys.stderr)


def show(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        raise  # The reader has had enough, as `head` does.
    except OSError as error:
        _fail(f"Cannot write to standard output: {error.strerror}.")


def print_json(members: dict[str, Any]) -> None:
    show(json.dumps(members, allow_nan=False))


def _fail(message: str) -> NoReturn:
    print(f"Error: {visible(message)}", file=sys.stderr)
    try:
        sys.stdout.flush()
    except OSError:
        # Or Python would try what is left again at its exit, and complain in its own words.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    raise typer.Exit(_BAD_INPUT)


@contextmanager
def _interruptible() -> Iterator[None]:
    """On Ctrl-C or a request to end, unwind, so that the drafts of files are removed."""
    received = []

    def stop(number: int, _: object) -> NoReturn:
        received.append(number)
        raise KeyboardInterrupt

    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, stop) for number in numbers}
    listener, bell = socket.socketpair()
    bell.setblocking(False)
    previous_bell = signal.set_wakeup_fd(bell.fileno())
    threading.Thread(target=_end_regardless, args=(listener, numbers), daemon=True).start()
    try:
        yield
    except BaseException:
        if not received:
            raise
        print("Stopped.", file=sys.stderr)
        raise typer.Exit(_SIGNALLED + received[0]) from None
    finally:
        signal.set_wakeup_fd(previous_bell)
        bell.close()
        for number, handler in previous.items():
            signal.signal(number, handler)


def _end_regardless(listener: socket.socket, numbers: Collection[int]) -> None:
    """A long call into compiled code holds up Python's handler, and the compiler can swallow it."""
    with listener:
        while rung := listener.recv(1):
            if rung[0] in numbers:
                time.sleep(_GRACE_SECONDS)
                sys.stderr.write(_SHOW_CURSOR * sys.stderr.isatty() + "Stopped.\n")
                os._exit(_SIGNALLED + rung[0])
