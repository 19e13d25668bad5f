"""`miscela sample`."""

from typing import Annotated

import typer

from miscela.cli import options as shared
from miscela.cli.surroundings import surrounded


def sample(
    model: shared.Model,
    n_rows: Annotated[int, typer.Option("-n", metavar="N", help="How many rows.")],
    out: shared.Out = "-",
    with_groups: Annotated[bool, typer.Option("--with-groups", help="Add their groups.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives other rows.")] = 0,
) -> None:
    """Draw new rows from a saved model."""
    with surrounded() as progress:
        from miscela.analysis import applying

        applying.sample(model, n_rows, out, seed, with_groups, progress)
