"""`miscela warm-up`."""

from miscela.cli.surroundings import surrounded
from miscela.errors import InputError


def warm_up() -> None:
    """Compile now, so that no later run has to."""
    with surrounded() as progress:
        from miscela import warmup

        if not warmup.compile_all(progress):
            raise InputError(warmup.NOT_KEPT)
