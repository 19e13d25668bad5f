"""`miscela sample`."""

from functools import partial
from typing import Annotated

from miscela.analysis.options import DECLARED, OUTPUT
from miscela.cli.options import Model, option
from miscela.cli.surroundings import surrounded

_OUT = DECLARED["out"].help_in["predict"]
_of_rows = partial(option, panel="Rows", metavar="N")


def sample(
    model: Model,
    n_rows: Annotated[int | None, _of_rows("-n", help="How many rows.")] = None,
    at: Annotated[
        str | None,
        _of_rows(
            "--at",
            metavar="FILE",
            help="Instead, one for each row of this table, at its covariates.",
        ),
    ] = None,
    seed: Annotated[int, _of_rows("--seed", help="Another gives other rows; 0 by default.")] = 0,
    out: Annotated[str, option(panel=OUTPUT, metavar="FILE", help=_OUT)] = "-",
    with_groups: Annotated[
        bool, option("--with-groups", panel=OUTPUT, help="Add each row's group.")
    ] = False,
) -> None:
    """Draw new rows from a saved model."""
    with surrounded() as progress:
        from miscela.analysis import applying

        applying.sample(model, n_rows, at, out, seed, with_groups, progress)
