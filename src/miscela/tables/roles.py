"""Which columns are measurements, and why the others are not."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl

from miscela.arrays import Floats
from miscela.domains import REAL, Domain
from miscela.errors import InputError
from miscela.tables.table import ROW_NAMES, ReadingWarning, Table, listing
from miscela.tables.times import looks_like_times

MOST_CATEGORIES = 50
MOST_CODES = 5
_MOST_RATINGS = 11
_MOST_CHECKED = 200
_FEWEST_WORDS = 3

WORD = r"[\p{Han}\p{Hiragana}]|\p{Katakana}+|[\w&&[^\p{Han}]]+(?:['’.@_-]\w+)*"
"""For Polars. In scripts without spaces, a character stands for a word."""

# These patterns match a name in lower case, with single spaces between its words.
_IDENTIFIER = re.compile(
    r"(.* )?(id|uid|uuid|zip|zipcode|postcode|phone|isbn|ssn)|id [^0-9].*|(zip|post|postal) code"
    r"|(subject|patient|participant|respondent|customer|user|phone|serial)( ?(id|no|nr|number))?"
    r"|id(no|nr|num|code)|seqn|fips"
)
_IDENTIFIER_IF_UNIQUE = re.compile(
    r"(.* )?(no|nr|num|number|idx|key|code|row|rownames?|case|record|sample|obs)"
    rf"|index|unnamed 0|index level 0|{ROW_NAMES.replace('_', ' ')}|"
)
# Names run together end in "id", as schoolid does, unless they end in one of these words.
_ENDS_IN_ID = re.compile(
    r"(?!.*(acid|lipid|fluid|liquid|solid|humid|valid|paid|rapid|hybrid|covid|turbid"
    r"|(ster|alkal|flav[ao]n|[aeo]ten|pen|bin|thyr|opi|centr|coll|[ame]yl|myel|lymph|sigm)oid"
    r"|aphid|orchid|pyramid|(chlor|nucleot|pept|glycer)id)$)"
    r"(?!(.* )?(aid|arid|bid|grid|kid|laid|lid|mid|raid|said|skid|squid|void)$).*[a-z]id"
)
_MAY_IDENTIFY = re.compile(r".+ (no|nr|key|idx)|key|household|school|family|site|plot|batch|firm")
_FREQUENCY = re.compile(r"count|counts|freq|wgt|(sample|sampling|survey) weight")
_RENAMED_BLANK = re.compile(r"X(\.\d+)?|\.\.\.1|[Cc]olumn_?1|_c0")  # by R, readr, Excel and Spark
_LABEL = re.compile(r"(.* )?(class|cluster|label|group|category|type|code|species|cultivar)|target")
_KNOWN_CLASS = re.compile(r"(true )?(class|cluster|label|group|species|cultivar|variety|target)s?")
_YEAR = re.compile(r"\b(year|yr|yyyy|jahr|année|año|anno|ano|season|cohort|vintage|born|built)\b")
_DATE = re.compile(r"(.* )?(date|datetime|timestamp|dob|datum|fecha)|date( of .*)?")
_CALENDAR = re.compile(r"(year|quarter|month|week|weekday|day|hour|minute)( of .*)?")
_OUTPUT = re.compile(
    r"group(_name)?|p_([0-9]+|noise)|uncertainty|log_density|typicality|unusual|path|fitted_.+"
)
_MEASURED = re.compile(r".* ([kcmµn]?[gml]|m?s|pct|usd|eur)|(.* )?(age|mass|weight|height|length)")


class Role(StrEnum):
    """What a column is. The values are worded as reasons for setting it aside."""

    MEASUREMENT = "a measurement"
    EMPTY = "empty"
    CONSTANT = "the same in every row"
    ROW_NUMBER = "a row number"
    INDEX = "a stored index"
    KEY = "a partition key"
    IDENTIFIER = "an identifier"
    TIME = "dates or times"
    YEAR = "years"
    FLAG = "a flag with two values"
    CODE = "a few whole numbers, like codes"
    CLASS = "known classes"
    LABEL = "numbered categories"
    CATEGORY = "text categories"
    OUTPUT = "miscela's own output"
    TEXT = "text"
    OTHER = "neither numbers nor text"


_NUMBERED = (Role.FLAG, Role.CODE)
_DISCRETE = (*_NUMBERED, Role.CATEGORY)
_FITTABLE = (*_DISCRETE, Role.MEASUREMENT)
_COMPARABLE = (*_DISCRETE, Role.CLASS, Role.LABEL, Role.YEAR, Role.KEY)


class _Roles(dict[str, Role]):
    """By column, in the table's order."""

    def having(self, *kinds: Role) -> list[str]:
        return [name for name, role in self.items() if role in kinds]


@dataclass(frozen=True)
class ColumnChoice:
    """The columns to fit, and what became of the others.

    Attributes
    ----------
    used : the columns to fit.
    categorical : those of `used` that are best fitted as categories: text, and flags or codes
        where the table has no measurements.
    skipped : the reason for each column that is neither used nor reserved.
    comparable : those of `skipped` with few enough values to compare with the groups found.
    warnings : warnings about those of `used` that may not be measurements.
    excluded : those of `skipped` that the user left out.
    text : the column of free text, if there is just one.
    flags : those of `used` that have two values.
    """

    used: tuple[str, ...]
    categorical: tuple[str, ...]
    skipped: dict[str, str]
    comparable: tuple[str, ...]
    warnings: tuple[ReadingWarning, ...] = ()
    excluded: tuple[str, ...] = ()
    text: str | None = None
    flags: tuple[str, ...] = ()


def choose_columns(
    table: Table,
    columns: Sequence[str] | None = None,
    reserved: Iterable[str] = (),
    domain: Domain | None = None,
    required: Collection[str] = (),
    every_kind: bool = False,
    later: Mapping[str, pl.Series] = {},
    excluded: Collection[str] = (),
) -> ColumnChoice:
    """Take the named columns, or else the measurements, and check their cells.

    `reserved` columns have another job, such as weights or known labels. Where none are
    named, the `domain` says what kind to look for, and `required` ones are taken besides.
    `every_kind` takes codes and categories too, but for those whose names say that they are labels.
    `later` has more values of the columns that have few in the table, if it is a stream's head.
    """
    roles = _find_roles(table, table.find(reserved))
    roles |= {name: _role(values, values) for name, values in later.items() if name in roles}
    texts = [name for name in roles.having(Role.TEXT) if _is_free_text(table.frame[name])]
    left_out = _Roles({name: roles.pop(name) for name in [*roles] if name in excluded})
    if columns is not None:
        if not (used := table.find(columns)):
            raise InputError(
                f"--columns names no column{' that is not excluded' * bool(excluded)}."
            )
        _check_named(table, used, roles)
        for name in sorted({*required} - {*used}):
            raise InputError(f"--family names {name!r}, which is not among --columns.")
        categorical = _not_numeric(table, used)
        numbers = {*used} - {*categorical, *required}
        # Yes-or-no items are categories whether or not they are named.
        if not (domain or every_kind) and numbers <= {*roles.having(Role.FLAG)}:
            categorical = [name for name in used if name in {*categorical, *numbers}]
    elif every_kind:
        # Known classes would decide the groups, and are better compared with them.
        for name in roles.having(Role.CATEGORY):
            if len(roles) > 1 and _KNOWN_CLASS.fullmatch(_words_of(name)):
                roles[name] = Role.CLASS
        used = [name for name, role in roles.items() if role in _FITTABLE or name in required]
        categorical = _not_numeric(table, used)
    else:
        suitable, categorical = _suitable(table, roles, domain)
        _check_named(table, required, roles)
        wanted = {*suitable, *required}
        used = [name for name in roles if name in wanted]
        if not (used or (domain and domain.is_discrete)):
            # The check of their cells will name the first that is unsuited.
            used = roles.having(Role.MEASUREMENT)
    if not used:
        raise _nothing_to_fit(table, roles, domain or REAL)
    table.check(used)

    flags = tuple(name for name in used if roles[name] is Role.FLAG)
    for name in used:
        del roles[name]
        if roles.get(name.rpartition("[")[0]) is Role.OTHER:  # the list that it was unpacked from
            del roles[name.rpartition("[")[0]]
    skipped = {name: str(role) if columns is None else "not named" for name, role in roles.items()}
    if columns is None and domain and domain.rule:
        skipped |= dict.fromkeys(roles.having(Role.MEASUREMENT), f"not all {domain.rule}")
    skipped |= dict.fromkeys(left_out, "excluded")
    comparable = tuple(
        name
        for name in (*left_out.having(*_COMPARABLE), *roles.having(*_COMPARABLE))
        if name not in table.faults and _has_few_values(table.frame[name])
    )
    guessed = [] if columns else [name for name in used if name not in {*categorical, *required}]
    warnings = tuple(filter(None, (_warning_for(table, name) for name in guessed[:_MOST_CHECKED])))
    text = texts[0] if len(texts) == 1 and texts[0] not in used else None
    return ColumnChoice(
        tuple(used), tuple(categorical), skipped, comparable, warnings, tuple(left_out), text, flags
    )


def _is_free_text(values: pl.Series) -> bool:
    """As against names, addresses for mail and codes, which have a word or two."""
    n_words = values.drop_nulls().head(2000).str.count_matches(WORD)
    return bool((n_words >= _FEWEST_WORDS).sum() > len(n_words) / 2)


def _find_roles(table: Table, reserved: list[str]) -> _Roles:
    roles = _Roles()
    for values in table.frame:
        if (name := values.name) in reserved:
            continue
        roles[name] = Role.KEY if name in table.keys else _role(values, table.given(name))
        # A blank first name is only a hint, which decimals and categories outweigh.
        is_hint = name == ROW_NAMES and not _is_whole(values)
        if name in table.index and roles[name] in _FITTABLE and not is_hint:
            roles[name] = Role.INDEX
    for name in _own_output(table.frame):
        if roles.get(name) in _FITTABLE:
            roles[name] = Role.OUTPUT
    return roles


def _own_output(frame: pl.DataFrame) -> list[str]:
    """The columns that an earlier run added, which are known by the company that they keep."""
    names = {name: re.sub("^(input_)+", "", name) for name in frame.columns}
    plain = [*names.values()]
    has_memberships = len({"group", "p_0", "uncertainty"}.intersection(plain)) > 1
    found = [name for name in names if has_memberships and _OUTPUT.fullmatch(names[name])]
    # K-means adds only these, and a distance may well be the user's own.
    if len(plain) > 2 and plain[-2:] in (["group", "distance"], ["group_name", "distance"]):
        groups = frame.get_column("group", default=pl.Series([""]))
        is_numbered = groups.dtype.is_integer() and groups.filter(groups != -1).min() == 0
        found += [frame.columns[-1], "group", "group_name"] * is_numbered
    return found


def _not_numeric(table: Table, names: list[str]) -> list[str]:
    return [name for name in names if not table.frame[name].dtype.is_numeric()]


def _warning_for(table: Table, column: str) -> ReadingWarning | None:
    name, values, width = _words_of(column), table.frame[column], table.frame.width
    position = table.frame.get_column_index(column)
    is_count = column in ("n", "N") and position == width - 1 and _is_whole(values)
    if width > 1 and (is_count or _FREQUENCY.fullmatch(name)):
        return ReadingWarning(
            f"Column {column!r} was fitted as a measurement. If it says how much each row counts, "
            "pass it to --weights instead."
        )
    is_rising = width > 1 and position == 0 and len(values) >= 20 and (values.diff() > 0).all()
    if (is_rising or _MAY_IDENTIFY.fullmatch(name)) and _is_whole(values):
        return ReadingWarning(
            f"Column {column!r} was fitted as a measurement, but may only number the rows or what "
            "they belong to. If so, name the others with --columns."
        )
    return None


def _is_whole(values: pl.Series) -> bool:
    return values.dtype.is_numeric() and bool((values == values.floor()).all())


def _words_of(column: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("([a-z])([A-Z])", r"\1 \2", column))).lower()


def _nothing_to_fit(table: Table, roles: _Roles, domain: Domain) -> InputError:
    kind = f"{domain.plural} ({domain.rule})" if domain.rule else domain.plural
    reasons = "; ".join(f"{name!r} is {role}" for name, role in list(roles.items())[:12])
    return InputError(
        f"Found no {kind} to fit in {table.name} ({reasons or 'no column is left'}). "
        "Name the columns with --columns, or check --separator and --skip-rows."
    )


def _suitable(table: Table, roles: _Roles, domain: Domain | None) -> tuple[list[str], list[str]]:
    """The columns that lie in a domain, and those of them that are categories."""
    frame, measurements = table.frame, roles.having(Role.MEASUREMENT)
    if domain and domain.is_coded:
        discrete = roles.having(*_DISCRETE) + [x for x in measurements if _is_scale(frame[x])]
        return discrete, discrete
    codes, categories = roles.having(Role.CODE), roles.having(Role.CATEGORY)
    if domain and domain.rule:
        numbers = measurements + codes * domain.is_discrete
        return [name for name in numbers if not domain.outside(frame[name].to_numpy()).any()], []
    # These are codes too, which their file has labelled.
    labelled = [name for name in categories if name in table.codebook and not domain]
    if measurements:
        # A bell curve can collapse onto one value of a code, and so decide the groups alone.
        # Where codes are the bulk of the table, though, they are its substance: rating scales.
        if len(codes + labelled) > max(len(measurements), 2):
            return measurements + codes + labelled, labelled
        return measurements, []
    numbered = roles.having(*_NUMBERED)
    if domain is None and len(numbered) <= len(categories):
        discrete = roles.having(*_DISCRETE)
    else:
        discrete = numbered + labelled
    return discrete, discrete


def _is_scale(values: pl.Series) -> bool:
    return _is_whole(values) and values.drop_nulls().n_unique() <= _MOST_RATINGS


def _check_named(table: Table, names: Collection[str], roles: _Roles) -> None:
    if repeated := [name for name, count in Counter(list(names)).items() if count > 1]:
        raise InputError(f"--columns names {listing(repeated)} more than once.")
    for name in names:
        if name not in roles:
            raise InputError(f"Column {name!r} has another job, so it cannot also be fitted.")
        is_temporal = table.frame[name].dtype.is_temporal()
        if roles[name] in (Role.EMPTY, Role.OTHER) or is_temporal:
            raise InputError(
                f"Column {name!r} of {table.name} cannot be fitted: it is {roles[name]}. "
                "Leave it out of --columns."
            )


def _has_few_values(values: pl.Series) -> bool:
    return values.drop_nulls().n_unique() <= min(MOST_CATEGORIES, max(values.count() // 2, 2))


def _role(values: pl.Series, cells: pl.Series) -> Role:
    dtype = values.dtype
    if values.null_count() == len(values):
        return Role.EMPTY
    if dtype.is_temporal():
        return Role.TIME
    if not (dtype.is_numeric() or dtype in (pl.String, pl.Boolean)):
        return Role.OTHER
    if values.min() == values.max():
        return Role.CONSTANT
    if dtype == pl.Boolean:
        return Role.FLAG
    name = _words_of(values.name)
    if dtype != pl.String:
        numbers = values.cast(pl.Float64).to_numpy()  # `drop_nulls` would slow a wide table.
        return _number_role(name, numbers[~np.isnan(numbers)], cells)
    if looks_like_times(values):
        return Role.TIME
    if _IDENTIFIER.fullmatch(name.rstrip("0123456789 ")):
        return Role.IDENTIFIER
    return Role.CATEGORY if _has_few_values(values) else Role.TEXT


def _number_role(name: str, values: Floats, cells: pl.Series) -> Role:
    if not np.isfinite(values).all():
        return Role.IDENTIFIER if _IDENTIFIER.fullmatch(name) else Role.MEASUREMENT
    if (_DATE.fullmatch(name) and " to " not in name) or _is_clock(name, values):
        return Role.TIME
    if (values != np.floor(values)).any():
        is_key = name.rpartition(" ")[2] == "id" and len(np.unique(values)) == len(values)
        return Role.IDENTIFIER if is_key else Role.MEASUREMENT

    distinct = np.unique(values)
    if role := _calendar_role(name, distinct) or _identifier_role(name, values, distinct, cells):
        return role
    if _LABEL.fullmatch(name) and len(distinct) <= min(MOST_CATEGORIES, len(values) / 2):
        return Role.LABEL
    if len(distinct) <= MOST_CODES and len(values) >= 4 * len(distinct):
        if len(distinct) == 2:
            return Role.FLAG
        if distinct[-1] - distinct[0] < 10 and not _MEASURED.fullmatch(name):
            return Role.CODE
    return Role.MEASUREMENT


def _is_clock(name: str, values: Floats) -> bool:
    """A time that counts seconds since 1970 or ticks evenly, and not a duration like a lap time."""
    if not re.fullmatch(r"(.* )?(time|ts|epoch|at)|t|time m?s", name):
        return False
    is_epoch = any(6e8 * k < values.min() and values.max() < 4e9 * k for k in (1, 1e3, 1e6, 1e9))
    steps = np.diff(values)
    return is_epoch or (len(steps) > 4 and np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def _calendar_role(name: str, distinct: Floats) -> Role | None:
    low, high = distinct[[0, -1]]
    if _YEAR.search(name) and not re.search(r"\bper\b", name) and 1500 <= low <= high <= 2200:
        return Role.YEAR
    if _CALENDAR.fullmatch(name) and 0 <= low <= high <= 366:
        return Role.TIME
    # Masses in grams lie around 2000 too, so values alone count only where there is no name.
    if re.fullmatch("[xv][0-9]+", name) and max(1950, high - 12) <= low <= high <= 2040:
        return Role.YEAR
    if 1900_00_00 < low <= high < 2100_00_00:
        month, day = distinct // 100 % 100, distinct % 100
        if ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
            return Role.TIME
    return None


def _restarts_counting(values: Floats) -> bool:
    """As in 1, 2, … 50, 1, 2, …: the rows are numbered within batches."""
    is_next = np.diff(values) == 1
    return bool(
        len(values) >= 20 and is_next.mean() >= 0.8 and (values[1:][~is_next] <= 1).mean() >= 0.8
    )


def _is_numbering(values: Floats, distinct: Floats) -> bool:
    """Keys are in order or evenly spread, unlike the counts of a gene that is named ID1."""
    even = np.linspace(distinct[0], distinct[-1], len(values))
    slack = np.ptp(distinct) * (1 / len(distinct) + 1.5 / len(values) ** 0.5)
    return bool((np.diff(values) >= 0).all() or abs(np.sort(values) - even).max() < slack)


def _identifier_role(name: str, values: Floats, distinct: Floats, cells: pl.Series) -> Role | None:
    is_unique = len(distinct) == len(values)
    is_named = bool(_IDENTIFIER.fullmatch(name) or _ENDS_IN_ID.fullmatch(name))
    if re.fullmatch("id ?[0-9]+", name):
        is_named = _is_numbering(values, distinct)
    if is_named or (is_unique and _IDENTIFIER_IF_UNIQUE.fullmatch(name)):
        return Role.IDENTIFIER
    if _MEASURED.fullmatch(name):
        return None
    if not is_unique and _restarts_counting(values):
        return Role.ROW_NUMBER
    if is_unique and len(values) >= 5:
        steps = np.diff(values)
        is_complete = distinct[-1] - distinct[0] == len(values) - 1
        # Some rows may have been removed.
        is_dense = (steps == 1).mean() >= 0.8 or _RENAMED_BLANK.fullmatch(cells.name)
        is_counting = (steps > 0).all() and is_dense
        is_long = len(values) >= 20
        if (is_counting and (is_long or distinct[0] <= 1)) or (is_complete and is_long):
            return Role.ROW_NUMBER
    if cells.dtype != pl.String or len(distinct) <= MOST_CODES:
        return None
    matches = cells.head(2000).str.contains
    is_zero_padded = matches(r"^\s*0[0-9]{2,}\s*$").any()
    has_many_digits = matches(r"^\s*-?[0-9]{17,}\s*$").mean() == 1
    return Role.IDENTIFIER if is_zero_padded or has_many_digits else None
