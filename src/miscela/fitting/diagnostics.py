"""What a user should be told about a finished fit."""

from collections.abc import Iterator, Sequence

from miscela import policy
from miscela.data.columns import Columns
from miscela.diagnostics import Status, worded
from miscela.families.base import Degeneracy
from miscela.fitting.candidates import Candidate
from miscela.fitting.run import Run
from miscela.fitting.settings import Settings

_MOST_NAMED = 5


def diagnose_fit(run: Run, columns: Columns) -> Iterator[str]:
    flat = {at for each in run.degeneracies if not each.status for at in each.columns}
    if run.is_floored and flat:
        yield (
            f"The data has next to no spread in {name_columns(columns, sorted(flat))}: a column is "
            "constant, or follows from the others, or there are too few rows for so many columns. "
            "Variances are kept above the rounding of the values, so this is not the plain "
            "maximum-likelihood fit."
        )
    for degeneracy in run.faults[:_MOST_NAMED]:
        yield _describe(degeneracy, columns, run.is_floored)
    if others := [str(each.component) for each in run.faults[_MOST_NAMED:]]:
        yield worded("The same goes for {component} {others}.", others=", ".join(others))
    if run.is_floored and not flat and not run.collapsed:
        yield worded(
            "{Component} {least} or another collapses under plain maximum "
            "likelihood, so variances are kept above the rounding of the values.",
            least=int(run.counts.argmin()),
        )


def diagnose_selection(
    chosen: Candidate, rival: Candidate | None, settings: Settings
) -> Iterator[str]:
    if rival:
        yield worded(
            "A fit with {rival.n_components} {component}s ({rival.covariance_type}) scores far "
            "better but was ruled out as {status_text}. Look for outliers or heaps of one value, "
            "which may be distorting the chosen fit.",
            rival=rival,
            status_text=rival.status_text,
        )
    if settings.open_ended and chosen.n_components >= policy.MOST_AUTO_COMPONENTS:
        yield worded(
            "The choice stopped at its limit of {limit} {component}s. They may be "
            "tracing the shape of the data rather than marking groups.",
            limit=policy.MOST_AUTO_COMPONENTS,
        )


def _describe(degeneracy: Degeneracy, columns: Columns, floored: bool) -> str:
    where = f" (in {name_columns(columns, degeneracy.columns)})" if degeneracy.columns else ""
    kept = " Its variance is kept above the rounding of the values."
    kept *= floored and degeneracy.status is Status.COLLAPSED
    template = "{Component} {what}.{kept} Look at its rows, or try fewer {component}s."
    return worded(template, what=f"{degeneracy.component} {degeneracy.reason}{where}", kept=kept)


def name_columns(columns: Columns, indices: Sequence[int]) -> str:
    named = ", ".join(columns.describe(index) for index in indices[:_MOST_NAMED])
    return named + (f" and {len(indices) - _MOST_NAMED} more" if indices[_MOST_NAMED:] else "")
