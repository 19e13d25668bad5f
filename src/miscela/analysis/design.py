"""A survey's design, from the columns that hold it."""

import numpy as np

from miscela.analysis.conditions import named
from miscela.analysis.options import Options
from miscela.arrays import Integers
from miscela.errors import InputError
from miscela.fitting.inference.design import Design
from miscela.tables import TableStream


def design_of(file: TableStream, options: Options) -> Design | None:
    """For every input row. A unit's name need only be its own within its stratum."""
    if options.strata is None and options.psu is None:
        return None
    height = file.head.frame.height
    strata = (
        np.zeros(height, np.intp) if options.strata is None else _codes(file, options, "strata")
    )
    inner = next((x for x in ("psu", "subject") if getattr(options, x) is not None), None)
    within = np.arange(height) if inner is None else _codes(file, options, inner)
    _, firsts, units = np.unique(strata * height + within, return_index=True, return_inverse=True)
    if len(firsts) < 2:
        raise InputError("There is only one sampling unit, which cannot show how units vary.")
    for row in firsts[np.bincount(strata[firsts])[strata[firsts]] < 2][:1]:
        raise InputError(
            f"The stratum of {file.head.place(int(row))} has only one sampling unit, which cannot "
            "show how units vary. Merge it with a similar stratum."
        )
    return Design(units, strata[firsts])


def _codes(file: TableStream, options: Options, option: str) -> Integers:
    (name,) = named(file.head, options, option)
    table = file.with_text([name]).head
    table.refuse(name, table.frame[name].is_null(), f"leaves --{option} unknown. Fill it in.")
    return np.asarray(table.frame[name].rank("dense").to_numpy(), np.intp) - 1
