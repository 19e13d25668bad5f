"""`miscela sample`."""

from typing import Annotated

import typer

from miscela.cli import options as shared
from miscela.cli.surroundings import surrounded
from miscela.errors import InputError


def sample(
    model: shared.Model,
    n_rows: Annotated[int | None, typer.Option("-n", metavar="N", help="How many rows.")] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Instead, draw a row at the predictors of each of these."
        ),
    ] = None,
    out: shared.Out = "-",
    with_groups: Annotated[bool, typer.Option("--with-groups", help="Add their groups.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives other rows.")] = 0,
) -> None:
    """Draw new rows from a saved model."""
    with surrounded() as progress:
        from miscela.analysis import applying

        if n_rows is not None and at is None:
            applying.sample(model, n_rows, out, seed, with_groups, progress)
        elif at is not None and n_rows is None:
            applying.sample_at(model, at, out, seed, with_groups)
        else:
            raise InputError("Give either -n, for so many rows, or --at, for a table's predictors.")
