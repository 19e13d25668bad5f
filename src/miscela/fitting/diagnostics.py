"""What a user should be told about a finished fit."""

from collections.abc import Iterator, Sequence

from miscela.data.columns import Columns
from miscela.families.family import Degeneracy
from miscela.fitting.run import Run
from miscela.fitting.selection.candidates import Candidate
from miscela.fitting.selection.choice import MOST_AUTO_COMPONENTS
from miscela.fitting.settings import Settings

_MOST_NAMED = 5


def diagnose_fit(run: Run, columns: Columns) -> Iterator[str]:
    floored = run.model.without_floor() is not run.model
    degenerate = {
        i
        for degeneracy in run.degeneracies
        if degeneracy.status == "degenerate"
        for i in degeneracy.columns
    }
    if floored and degenerate:
        named = name_columns(columns, sorted(degenerate))
        yield (
            f"The data has next to no spread in {named}: a column is "
            "constant, or follows from the others, or there are too few rows for so many columns. "
            "Variances are kept above the rounding of the values, so this is not the plain "
            "maximum-likelihood fit."
        )
    faults = run.faults
    for degeneracy in faults[:_MOST_NAMED]:
        yield _describe(degeneracy, columns, floored)
    if others := [str(degeneracy.component) for degeneracy in faults[_MOST_NAMED:]]:
        yield f"The same goes for component {', '.join(others)}."
    if floored and not degenerate and not run.collapsed:
        yield (
            f"Component {int(run.counts.argmin())} or another collapses under plain maximum "
            "likelihood, so variances are kept above the rounding of the values."
        )


def diagnose_selection(
    chosen: Candidate, rival: Candidate | None, settings: Settings
) -> Iterator[str]:
    if rival:
        yield (
            f"A fit with {rival.n_components} components ({rival.covariance_type}) scores far "
            f"better but was ruled out as {rival.status}. Look for outliers or heaps of one value, "
            "which may be distorting the chosen fit."
        )
    if settings.open_ended and chosen.n_components >= MOST_AUTO_COMPONENTS:
        yield (
            f"The choice stopped at its limit of {MOST_AUTO_COMPONENTS} components. They may be "
            "tracing the shape of the data rather than marking groups."
        )


def _describe(degeneracy: Degeneracy, columns: Columns, floored: bool) -> str:
    where = f" (in {name_columns(columns, degeneracy.columns)})" if degeneracy.columns else ""
    kept = " Its variance is kept above the rounding of the values."
    return (
        f"Component {degeneracy.component} {degeneracy.reason}{where}."
        f"{kept if floored and degeneracy.status == 'collapsed' else ''}"
        " Look at its rows, or try fewer components."
    )


def name_columns(columns: Columns, indices: Sequence[int]) -> str:
    named = ", ".join(columns.describe(index) for index in indices[:_MOST_NAMED])
    return named + (f" and {len(indices) - _MOST_NAMED} more" if indices[_MOST_NAMED:] else "")
