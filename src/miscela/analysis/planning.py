"""Giving each column of a table its job, before anything is fitted."""

from dataclasses import dataclass, replace
from functools import partial

import polars as pl
import polars.selectors as cs

from miscela.analysis.conditions import (
    RELATED,
    by_column,
    check_related,
    column_names,
    families_asked,
    find_column,
    importance_of,
    named,
)
from miscela.analysis.dataset import Dataset
from miscela.analysis.options import Options
from miscela.analysis.remarks import on_labels, on_ratings
from miscela.analysis.values import numbers_in
from miscela.data.columns import Coding
from miscela.errors import InputError
from miscela.families.family import FamilyType
from miscela.families.registry import default_family
from miscela.tables import ColumnChoice, Table, TableStream, choose_columns
from miscela.tables.table import sides_of

_MOST_CLASSES, _MOST_NAMED = 1_000, 8


@dataclass(frozen=True, eq=False)
class Plan:
    options: Options
    dataset: Dataset
    choice: ColumnChoice
    families: dict[str, FamilyType]
    """For each fitted column."""


def plan_columns(
    file: TableStream, options: Options, default: FamilyType | None, every_kind: bool
) -> Plan:
    """`default` is the family of the columns that the options give none; None lets them tell."""
    head = file.head
    columns = options.weights, options.labels, options.time_column, options.text
    weights, labels, time, text = (find_column(head, name) for name in columns)
    general, own = families_asked(head, options)
    general = general or default
    has_matrix = options.covariances() != ["auto"]
    related = named(head, options, *RELATED)
    reserved = [*filter(None, (weights, labels, time, text, *related))]
    importance = by_column(head, numbers_in(options.importance))
    excluded = [*named(head, options, "exclude"), *(x for x in importance if not importance[x])]
    wanted = file.measurements if options.columns is None else column_names(head, options.columns)
    if wanted and options.columns is None:
        wanted = [name for name in wanted if name not in reserved]
    if wanted:
        file, wanted = file.with_vectors([x for x in head.find(wanted) if x not in excluded])
    elif every_kind:
        file = file.with_vectors([x for x in head.frame.columns if x not in excluded])[0]
    head = file.head
    asked = dict.fromkeys(head.find(wanted or ()), general) | own
    nominal = [name for name, family in asked.items() if family and family.domain.is_coded]
    numeric = {name for name, family in asked.items() if family and not family.domain.is_coded}
    worded = {name for name, entry in head.codebook.items() if entry.is_nominal(head.frame[name])}
    if every_kind:  # A word among a few numbers, as in 1, 2, 3 and "studio", is a category.
        nominal += [name for name in head.faults if head.given(name).n_unique() <= _MOST_NAMED]
    coded, worded = head, worded - numeric - {weights, time}
    file = _with_names(file, [*nominal, *filter(None, [labels])]).with_text(worded)
    head = file.head
    own = {name: family for name, family in own.items() if name not in (*related, *excluded)}
    cyclic, stressed = head.find(numbers_in(options.cyclic)), importance_of(file, options)
    for flag, names in ("--cyclic", cyclic), ("--importance", stressed):
        for name in names:
            if name in excluded or (wanted and name not in head.find(wanted)):
                raise InputError(f"{flag} names {name!r}, which is not among the columns to fit.")
    domain = general.domain if general else None
    file, later = file.looked_ahead(wanted or head.frame.columns)
    head = file.head
    required = [*own, *cyclic, *stressed]
    choice = choose_columns(head, wanted, reserved, domain, required, every_kind, later, excluded)
    choice = replace(choice, text=text or choice.text)
    is_mixture = default is None and not every_kind
    coded_ones = {*choice.categorical}
    if is_mixture and has_matrix and len(coded_ones) == len(choice.used):  # It needs measurements.
        coded_ones -= {*head.frame.select(cs.numeric()).columns} - {*choice.flags}
    elif is_mixture and not (has_matrix or general):  # A bell curve cannot describe two values.
        coded_ones |= {*choice.flags}
    families = {name: own.get(name) or _family(general, name in coded_ones) for name in choice.used}
    categorical = [name for name, family in families.items() if family.domain.is_coded]
    # Among categories, ">5" is an answer like any other, and a code goes by its label.
    as_text = {*categorical, *choice.comparable, labels}
    file = file.with_text([name for name in (*head.censored, *head.codebook) if name in as_text])
    head = file.head
    check_cells(head, families, is_fitted=True)
    undecided = [x for x in choice.used if is_mixture and not (general or has_matrix or x in own)]
    file.note([*on_labels(coded, [*choice.used, *related]), *on_ratings(coded, undecided)])
    ordered = [x for x in categorical if families[x].domain.is_ordered or x in head.codebook]
    coding = Coding(categorical, ordered, () if is_mixture else None)
    if labels is not None:
        _check_classes(head, labels)
    check_related(head, options)
    numbered = labels is not None and _are_group_numbers(file, labels, options.counts())
    on_cluster = options.scheduler is not None
    dataset = Dataset(file, choice.used, weights, labels, coding, numbered, on_cluster)
    return Plan(options, dataset, choice, families)


def _with_names(file: TableStream, columns: list[str]) -> TableStream:
    """Among labels and declared categories, words beside numbers (1, 2, 3+) are no bad cells."""
    if not columns:
        return file

    def worded() -> list[str]:
        found = set()
        for table in file.batches(columns, check=False):
            found |= {*table.faults, *table.censored, *filter(partial(_is_padded, table), columns)}
        return [*found]

    return file.with_text({*file.gather(worded, columns)} & {*columns})


def _is_padded(table: Table, name: str) -> bool:
    """Whether codes such as 01 or 1.10 would lose zeros as numbers, and 1 is not also 01."""
    cells, values = table.given(name), table.frame[name]
    if cells.dtype != pl.String or not values.dtype.is_numeric():
        return False
    is_whole = (values == values.floor()).fill_null(False)
    is_consistent = cells.filter(is_whole).n_unique() == values.filter(is_whole).n_unique()
    return is_consistent and bool(cells.str.contains(r"^0[0-9]|[.][0-9]*[1-9]0+$").any())


def check_cells(table: Table, families: dict[str, FamilyType], is_fitted: bool = False) -> None:
    """Name the first cell that its column's family cannot take."""
    for name, family in families.items():
        domain, cells = family.domain, table.frame[name]
        if domain.is_coded or (cells.dtype.is_numeric() and not domain.rule):
            continue
        if not is_fitted and cells.dtype == pl.String and sides_of(cells).any():
            continue  # A few new rows may hold little but limits, and so pass for text.
        values = table.numbers([name], limits=True)[:, 0]
        if domain.rule:
            complaint = f"is not a {domain.noun}. The {family.name} family needs {domain.rule}."
            table.refuse(name, domain.outside(values), complaint)


def _family(general: FamilyType | None, is_categorical: bool) -> FamilyType:
    if general is None or (general.spares_categories and is_categorical):
        return default_family(is_categorical)
    return general


def _check_classes(table: Table, column: str) -> None:
    values = table.frame[column]
    is_measured = values.dtype.is_float() and (values != values.floor()).any()
    if is_measured or values.n_unique() > _MOST_CLASSES:
        raise InputError(
            f"Column {column!r} has {values.n_unique():,} different values, so it does not look "
            "like known groups. --labels takes a column of names or whole numbers, left empty "
            "where the group is unknown."
        )


def _are_group_numbers(file: TableStream, labels: str, counts: list[int] | None) -> bool:
    if counts is None or not file.head.frame[labels].dtype.is_numeric():
        return False

    def count_others() -> int:
        columns = (table.frame[labels] for table in file.batches([labels]))
        return sum(not each.is_between(-1, counts[0] - 1).all() for each in columns)

    return not file.gather(count_others, [labels])
