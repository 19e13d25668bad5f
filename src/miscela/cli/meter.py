"""Progress on standard error: a bar in a terminal, and now and then a line in a log."""

import sys
import threading
import time
from typing import Self

from miscela.progress import SILENCE

_BAR_AFTER, _REDRAW, _LINE_EVERY = 1.0, 0.1, 10.0  # seconds


class Meter:
    """Shows the latest state from a thread of its own, so that a long step still shows life."""

    def __init__(self) -> None:
        self._state: tuple[str, int, int | None] = ("Starting", 0, None)
        self._started = time.monotonic()
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._draw if _has_screen() else self._log)

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        self._state = stage.capitalize(), done, total
        if stage == SILENCE:
            self.__exit__()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._thread.join()

    def announce_compiling(self) -> None:
        print("miscela is compiling for this processor, which it does only once.", file=sys.stderr)

    def _describe(self) -> str:
        stage, done, total = self._state
        steps = f" {done:,} of {total:,}" if total else f" {done:,}" if done else ""
        return f"{stage}{steps} ({time.monotonic() - self._started:.0f} s)"

    def _log(self) -> None:
        while not self._finished.wait(_LINE_EVERY):
            print(self._describe(), file=sys.stderr)

    def _draw(self) -> None:
        if self._finished.wait(_BAR_AFTER):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        with Progress(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        ) as bar:
            bar.add_task(self._describe(), total=None)
            (task,) = bar.tasks  # set directly, since `update` cannot make a total unknown again
            while not self._finished.wait(_REDRAW):
                _, task.completed, task.total = self._state
                bar.update(task.id, description=self._describe(), refresh=True)


def _has_screen() -> bool:
    return sys.stderr.isatty()
