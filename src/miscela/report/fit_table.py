"""The fit table and what goes with it, as a paper would print them and as plain data."""

import math
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from miscela.diagnostics import Status
from miscela.fitting.inference.lrt import LEVEL
from miscela.fitting.inference.table import FitRow, FitTable
from miscela.layout import TextTable
from miscela.report.findings import Findings
from miscela.report.grids import STATUS_NOTES
from miscela.words import counted, group_label, group_title, listed, p_value, percent, short

CRITERIA = "aic", "bic", "sabic"

_LARGE_RESIDUAL = 4.0  # about the 95th percentile of χ² on one degree of freedom
_MOST_PAIRS, _MOST_GROUPS = 10, 12
_NO_FIGURE = "–"
_BVR = "Max BVR"
_ON_BVR = (
    f"A bivariate residual (BVR) above about {_LARGE_RESIDUAL:g} marks two columns that are "
    "related within the groups."
)


def if_wanted(findings: Findings) -> FitTable | None:
    """The table, if it is worth the room that it takes in a summary."""
    if not (table := findings.fit_table) or not table.is_searched:
        return None
    is_for_a_paper = table.is_tested or table.residuals or findings.effects or findings.outcomes
    return table if is_for_a_paper or len(table.rows) > 1 else None


def members(table: FitTable) -> dict[str, Any]:
    """Those of the record."""
    found = {
        "fit_table": [_entry(row, table.is_tested) for row in table.rows],
        "classification_probabilities": table.classification,
    }
    return found | ({"bivariate_residuals": table.residuals} if table.residuals else {})


def _entry(row: FitRow, is_tested: bool) -> dict[str, Any]:
    entry = row._asdict() | {"status": row.status.value}
    goodness, max_bvr, lrt = (entry.pop(name) for name in ("goodness", "max_bvr", "lrt"))
    if max_bvr is not None:
        entry |= {
            name: getattr(goodness, name, None) for name in ("g_squared", "chi_squared", "df")
        }
        entry["max_bvr"] = max_bvr
    if is_tested:
        entry |= zip(("lrt_statistic", "lrt_p", "lrt_replicates"), lrt or [None] * 3, strict=True)
    return entry


def criteria(table: FitTable) -> TextTable:
    """The fit table itself."""
    has_residuals = table.residuals and not any(row.goodness for row in table.rows)
    statuses = {row.status for row in table.rows}
    notes = [
        "SABIC is BIC adjusted for the sample's size. Entropy is 1 if every row's group is certain."
        " Smallest is the least share of a group.",
        *[_ON_BVR] * bool(has_residuals),
        *_on_replicates(table),
        *(note for status, note in STATUS_NOTES.items() if status in statuses),
    ]
    if shape := table.rows[0].covariance_type:
        notes.append(f"Every fit has the shape {shape}.")
    fits = {
        row.n_components: {
            "Log-likelihood": _shown(row.log_likelihood, 2),
            "Parameters": f"{row.n_parameters:,}",
            "AIC": _shown(row.aic),
            "BIC": _shown(row.bic),
            "SABIC": _shown(row.sabic),
            "Entropy": _shown(row.entropy, 3),
            "Smallest": _share(row.smallest_share),
            _BVR: _shown(row.max_bvr if has_residuals else None, 2),
            "LRT": _shown(row.lrt and row.lrt.statistic, 2),
            "p": _shown(row.lrt and row.lrt.p_value, 3),
            "": "" if row.status is Status.CONVERGED else row.status.value,
        }
        for row in table.rows
    }
    return _by_count(table, fits, " ".join(notes), "Fit by number of groups")


def patterns(table: FitTable) -> TextTable:
    """For latent classes, how well each fit reproduces the answers. It has no rows otherwise."""
    fits, is_sparse = {}, any(row.goodness and row.goodness.is_sparse for row in table.rows)
    for row in table.rows:
        if row.goodness:
            g_squared, chi_squared, df, _ = row.goodness
            has_p = df > 0 and not is_sparse
            fits[row.n_components] = {
                "G²": _shown(g_squared, 2),
                "χ²": _shown(chi_squared, 2),
                "df": f"{df:,}",
                "p of G²": p_value(_upper_tail(g_squared, df)) if has_p else _NO_FIGURE,
                _BVR: _shown(row.max_bvr, 2),
            }
    note = "G² compares the counts of whole patterns of answers with the model's. "
    note += "There are too few rows to a pattern for it to have a p-value. " * is_sparse
    return _by_count(table, fits, note + _ON_BVR, "Fit to the patterns of answers")


def _by_count(table: FitTable, fits: dict[int, dict[str, str]], note: str, title: str) -> TextTable:
    """A row for each number of groups. A column that has nothing to show is left out."""
    filled = {name for own in fits.values() for name, cell in own.items() if cell.strip(_NO_FIGURE)}
    names = [name for name in next(iter(fits.values()), ()) if name in filled]
    rows = [[str(count), *(own[name] for name in names)] for count, own in fits.items()]
    marked = next((at for at, x in enumerate(fits) if x == len(table.classification)), None)
    return TextTable(["Groups", *names], rows, note, [len(names)] * ("" in names), marked, title)


def residuals(table: FitTable) -> TextTable:
    every = table.residuals
    rows = [
        [*map(short, pair), _shown(pearson, 2), str(df), _shown(bvr, 2)]
        for pair, pearson, df, bvr in every[:_MOST_PAIRS]
    ]
    note = f"The {len(rows)} largest of {len(every):,}." * (len(rows) < len(every))
    title = f"Bivariate residuals with {counted(len(table.classification), 'group')}"
    return TextTable(["Column", "And", "χ²", "df", "BVR"], rows, note, (0, 1), title=title)


def classification(table: FitTable, names: Sequence[str]) -> TextTable:
    means = table.classification
    groups = range(len(means) if 1 < len(means) <= _MOST_GROUPS else 0)
    return TextTable(
        ["Assigned to", *(group_title(group, names) for group in groups)],
        [[group_label(group, names), *(_shown(x, 3) for x in means[group])] for group in groups],
        "The mean probability of each group, among those that were assigned to one.",
        title="Average posterior probabilities",
    )


def verdicts(findings: Findings) -> Iterator[str]:
    """What the criteria, the test and the residuals say."""
    if not (table := findings.fit_table):
        return
    if table.is_searched:
        yield from _on_criteria(table)
    if table.is_tested:
        yield from _on_tests(table)
    large = [each for each in table.residuals if each.bvr > _LARGE_RESIDUAL]
    # Among many pairs, some are that large by chance.
    if large and _upper_tail(large[0].pearson, large[0].df) * len(table.residuals) < LEVEL:
        pairs = (f"{' with '.join(map(short, x.pair))} ({x.bvr:,.1f})" for x in large)
        yield (
            "Within the groups, some columns are still related, which the model rules out. Their "
            f"bivariate residuals are large: {listed(pairs, 4)}."
        )


def _on_criteria(table: FitTable) -> Iterator[str]:
    scored = [row for row in table.rows if not math.isnan(row.bic)]
    if len(sound := [row for row in scored if row.status.is_credible]) < 2:
        return
    favoured: dict[int, list[str]] = {}
    for name in CRITERIA:
        best = min(sound, key=attrgetter(name))
        favoured.setdefault(best.n_components, []).append(name.upper())
    parts = [
        f"{listed(titles)} {'is' if len(titles) == 1 else 'are'} lowest with {counted(k, 'group')}"
        for k, titles in sorted(favoured.items())
    ]
    doubts = dict.fromkeys(row.status.value for row in scored if not row.status.is_credible)
    among = f"Of the fits that are not {' or '.join(doubts)}, " * bool(doubts)
    yield f"{among}{'; '.join(parts)}."


def _on_tests(table: FitTable) -> Iterator[str]:
    """The usual reading: add groups for as long as each one more is significant."""
    tests = {row.n_components: row.lrt and row.lrt.p_value for row in table.rows}
    tests.pop(1, None)
    if not tests:
        yield "One group has no fewer to be tested against. Give -k a range, such as 1-4."
        return
    level = f"At the {percent(LEVEL)} level, the bootstrap test"
    gains = [k for k, p in tests.items() if p and p <= LEVEL]
    k = min(tests.keys() - gains, default=max(tests))
    if (p := tests[k]) is None:
        yield f"The bootstrap test of {k} groups against {k - 1} could not be made."
    elif k in gains:
        yield f"{level} prefers {k} groups to {k - 1} (p = {p:.3f}). More were not tested."
    elif k - 1 in gains or k == 2:
        yield f"{level} supports {counted(k - 1, 'group')}: {k} fit no better (p = {p:.3f})."
    else:
        yield f"{level} finds that {k} groups fit no better than {k - 1} (p = {p:.3f})."


def _on_replicates(table: FitTable) -> Iterator[str]:
    if counts := [row.lrt.n_replicates for row in table.rows if row.lrt]:
        span = f"{min(counts):,} to " * (min(counts) < max(counts)) + f"{max(counts):,}"
        yield (
            "LRT is twice the gain in log-likelihood over one group fewer, and its p is from "
            f"{span} bootstrap replicates."
        )


def _upper_tail(statistic: float, df: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic))


def _share(share: float) -> str:
    return _NO_FIGURE if math.isnan(share) else percent(share, 1)


def _shown(value: float | None, decimals: int = 1) -> str:
    return f"{value:z,.{decimals}f}" if value is not None and math.isfinite(value) else _NO_FIGURE
