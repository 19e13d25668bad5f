"""Ways in which the table, rather than the fit, can make the groups misleading."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import compress

import numpy as np

from miscela import censoring
from miscela.arrays import Floats, Integers
from miscela.data.columns import Columns
from miscela.data.rows import Rows
from miscela.fitting.sample import weights_of
from miscela.kernels.mixing import Block
from miscela.models.model import Grouping
from miscela.tables.roles import MISSING_CODE
from miscela.tables.table import listing
from miscela.words import listed, percent

MOST_NAMED = 5
_FEWEST_EXACT = 5  # values, to place a group by
_MOST_CODES = 3  # refused, don't know, not asked
_HEAP = 5  # rows at one value beyond a gap: more than the end of a tail would have


def diagnose_columns(model: Grouping, sample: Block, data: Rows) -> Iterator[str]:
    """Sentences, from a sample of the fitted rows."""
    yield from missing_codes(model._schema, censoring.exact_only(sample.rows))
    yield from _hidden_by_limits(model, sample, data.total_weight / data.row_weight)
    yield from _spellings(model)
    # Responses may repeat where their predictors differ, or within a subject.
    # To clusters, which have no score, repeats add weight but no evidence.
    if model._is_scored and not model._predictors:
        yield from _repeats(sample.rows, data.census.n_used)


def missing_codes(schema: Columns, rows: Floats) -> Iterator[str]:
    """Such as -999: too common to pass for a typo, and sure to be taken for a group."""
    columns = defaultdict(list)
    for name, categories, values in zip(schema.names, schema.categories, rows.T, strict=True):
        values = values[~np.isnan(values)]
        if categories is not None:
            try:
                values = np.array(categories, np.float64)[values.astype(np.intp)]
            except ValueError:
                continue
        for sign in 1, -1:
            if codes := _codes_at_end(values, sign):
                columns[codes].append(name)
    for codes, names in columns.items():
        subject = "value {} in {} lies" if len(codes) == 1 else "values {} in {} lie"
        yield (
            f"The {subject.format(listed(codes), listing(names, MOST_NAMED))} apart from all the "
            f"others. If {'it stands' if len(codes) == 1 else 'they stand'} for a missing value, "
            f"say so with {' '.join(f'--missing {code}' for code in codes)}."
        )


def _codes_at_end(values: Floats, sign: int) -> tuple[str, ...]:
    """The greatest values, or the least, if they look like codes and lie beyond a gap."""
    distinct, counts = np.unique(sign * values, return_counts=True)
    texts = [_as_typed(sign * value) for value in distinct[-_MOST_CODES:]]
    for size in range(min(_MOST_CODES, len(distinct) - 2), 0, -1):
        codes, others, n_rows = texts[-size:], distinct[:-size], counts[-size:].sum()
        is_negative = sign < 0 and others[-1] <= 0 < distinct[-size]
        # -1 is an ordinary value on a short scale through zero.
        is_minus_one = is_negative and codes == ["-1"] and (others[-1] < 0 or len(others) > 10)
        is_run = codes[-2:] == ["8", "9"] or (is_minus_one and n_rows >= _HEAP)
        if not all(map(MISSING_CODE.fullmatch, codes[:-2] if is_run else codes)):
            continue
        if sign < 0 < -distinct[-1]:  # a positive code is no column's least value
            continue
        gap, step = distinct[-size] - others[-1], np.median(np.diff(others))
        is_far = gap > np.ptp(others) / 2 or is_negative
        # Among negative values, such as signal strengths, -98 is as likely as any.
        is_heap = n_rows >= _HEAP and (is_negative if sign < 0 else gap > 1.5 * step)
        # A tail that is thin already can skip a value and go on.
        is_heap &= n_rows >= _HEAP * counts[-size - 1] or counts[-size - 1] >= _HEAP or is_far
        if is_heap or (is_far and abs(distinct[-1]) > 9):
            return tuple(codes)
    return ()


def _as_typed(value: float) -> str:
    """In single precision, -999.9 has gained digits."""
    with np.errstate(over="ignore"):
        return f"{value:.{7 if np.float32(value) == np.float64(value) else 15}g}"


def _hidden_by_limits(model: Grouping, sample: Block, n_rows: float) -> Iterator[str]:
    if not (model._density and censoring.has_censored(sample.rows)):
        return
    weights = weights_of(sample) * (n_rows / weights_of(sample).sum())
    shares = model._density.memberships(sample) * weights[:, None]
    censored = shares.T @ censoring.is_censored(sample.rows)
    exact = shares.T @ ~np.isnan(censoring.exact_only(sample.rows))
    for group, own in enumerate(exact < np.minimum(_FEWEST_EXACT, censored / _FEWEST_EXACT)):
        if names := [*compress(model.columns, own)]:
            yield (
                f"Group {group} has next to no exact values in {listing(names, MOST_NAMED)}. It "
                "lies beyond the limit there, but how far is not known: distrust its mean and "
                "spread."
            )


def _spellings(model: Grouping) -> Iterator[str]:
    """They are not merged, since case can carry meaning, as in the genotypes Aa and AA."""
    found: dict[str, list[str]] = {}
    for name, categories in zip(model.columns, model._schema.categories, strict=True):
        alike = defaultdict(list)
        for category in categories or ():
            alike[" ".join(category.casefold().split())].append(category)
        if spellings := next((each for each in alike.values() if len(each) > 1), None):
            found[name] = spellings
    if found:
        yield (
            f"Some answers in {listing([*found], MOST_NAMED)} differ only in letter case or "
            f"spaces, such as {listing(next(iter(found.values())))}. They were fitted as different "
            "answers, which can split each group in two. If they mean the same, spell them alike."
        )


def _repeats(rows: Floats, n_rows: int) -> Iterator[str]:
    """Coarse values repeat by chance, and the more so if their columns vary together."""
    found = _multiplicities(rows)
    n_distinct, n_repeats = len(found), len(rows) - len(found)
    if rows.shape[1] < 2 or min(n_repeats, n_distinct) < 10:
        return
    shuffled = _multiplicities(np.random.default_rng(0).permuted(rows, axis=0))
    is_fine = max(len(np.unique(column)) for column in rows.T) > n_distinct / 2
    is_beyond_chance = is_fine and n_repeats > 10 * (len(rows) - len(shuffled) + 1)
    # A sample holds a row's copy only as often as it holds any row.
    is_common = n_repeats / len(rows) * n_rows / len(rows) > 0.1
    # However coarse the values, chance leaves some rows with no twin (Good, 1953).
    all_have_twins = np.mean(found == 1) < 0.05 and np.mean(shuffled == 1) > 0.4
    if (is_beyond_chance and is_common) or all_have_twins:
        amount = percent(1 - n_distinct / len(rows)) if n_rows == len(rows) else "Many"
        yield (
            f"{amount} of the rows repeat another row in every fitted column, far more than chance "
            "explains. Repeats count as further evidence, and so give too many groups. If they "
            "come from a join or a second export, keep one of each."
        )


def _multiplicities(rows: Floats) -> Integers:
    """How often each distinct row occurs."""
    cells = np.nan_to_num(rows, nan=np.inf) + 0.0  # one spelling of a gap, and of zero
    return np.array([*Counter(map(np.ndarray.tobytes, cells)).values()])
