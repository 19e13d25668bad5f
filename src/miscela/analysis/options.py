"""Every option of an analysis, declared once.

The keywords of `miscela.fit` and `miscela.cluster`, the command line's flags and help, what each
command refuses, and the command that repeats an analysis all follow from `Options`. So that help
is instant, importing this module loads no numerical library.
"""

# ruff: noqa: RUF009 (`_option` makes a dataclass field)

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple, Self

from miscela.analysis.values import (
    as_texts,
    check_any_names,
    check_column,
    check_counts,
    check_effects,
    check_families,
    check_names,
    check_numbers,
    check_pairs,
    check_share,
    check_whole,
    counts_in,
    one_of,
)
from miscela.errors import InputError
from miscela.files import AnyPath
from miscela.words import listed

MODEL, OUTPUT, OTHERS, CHECKS = "Model", "Output", "Other columns", "Checks"
STEERING, SPEED, LARGE, READING = "Steering", "Speed", "Large data", "Reading the file"

_FIT, _CLUSTER = ("fit",), ("cluster",)
_FITS = ("fit", "kmeans")
_ANALYSES = (*_FITS, "cluster")
_ALL = (*_ANALYSES, "predict", "score")

CONDITIONS = ("given", "common", "covariates", "subject", "transitions")
"""The options that make a mixture depend on other columns."""

Counts = int | str | Iterable[int]
"""Such as 3, [2, 4], "2-6" or "auto"."""
Names = str | Sequence[str] | None
"""A list, or text with commas between the names."""

_STAND_INS = "The columns that stand for the model's, in its order, if their names differ."


class Declaration(NamedTuple):
    verbs: Sequence[str]
    """The commands that take the option."""
    panel: str | None
    """Its place in their help, or None if it has no flag."""
    help: str
    metavar: str | None = None
    check: Callable[[str, Any], Any] | None = None
    """From the flag and a value to the value to keep. It raises if that cannot be used."""
    flag: str = ""
    """By default, the name with dashes. One that can be on or off has both, as in "--a/--no-a"."""
    help_in: Mapping[str, str] = {}
    """For a command in which it means something else."""
    advice: str = ""
    """For someone who gives it to a command that does not take it."""


def _option(default: Any, *declared: Any, **more: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(*declared, **more)})


_switch = partial(_option, False)
_column = partial(_option, None, metavar="COLUMN", check=check_column)
_columns = partial(_option, None, metavar="A,B", check=check_any_names)
_file = partial(_option, None, metavar="FILE")
_reading = partial(_option, None, _ALL, READING)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a command was asked to do. The docstring of `miscela.fit` describes each keyword."""

    verb: str = "fit"

    method: str = _option(
        "mixture", _FITS, None, "", None, one_of("mixture", "kmeans"), flag="method"
    )
    k: Counts = _option(
        "auto",
        _ANALYSES,
        MODEL,
        "The number of groups, or a range to choose from. By default, chosen.",
        "N|A-B",
        check_counts,
        flag="-k",
    )
    columns: Names = _option(
        None,
        _ALL,
        MODEL,
        "The columns to fit. By default, the measurements.",
        "A,B",
        check_names,
        help_in={
            "cluster": "The columns to use. By default, all but identifiers and labels.",
            "predict": _STAND_INS,
            "score": _STAND_INS,
        },
    )
    exclude: Names = _columns(
        _ANALYSES, MODEL, "Columns not to fit. They are compared with the groups instead."
    )
    covariance: str | Sequence[str] = _option(
        "auto",
        _FIT,
        MODEL,
        "full, tied, diag, spherical, or mclust's EII to VVV. By default, the best of all 14. "
        "For many columns, factor.",
        "NAME",
        check_names,
    )
    n_factors: Counts = _option(
        "auto", _FIT, MODEL, "For --covariance factor. By default, chosen.", "N|A-B", check_counts
    )
    metric: str = _option(
        "auto",
        ("kmeans", "cluster"),
        MODEL,
        "euclidean, or cosine to compare directions.",
        "NAME",
        one_of("auto", "euclidean", "cosine"),
        help_in={"cluster": "euclidean or cosine. By default, cosine for embeddings."},
        advice=" For directions, use --family vmf.",
    )
    family: str | Mapping[str, str] = _option(
        "auto",
        ("fit", "cluster"),
        MODEL,
        "gaussian, student, lognormal, gamma, categorical, ordinal, poisson, negative_binomial, "
        "either of those two after zero_inflated_, or vmf for directions; or for some columns, "
        "as in visits=poisson.",
        "NAME",
        check_families,
        help_in={"cluster": "Numbers that are codes with no order, as in region=categorical."},
    )
    criterion: str = _option(
        "bic",
        _FIT,
        MODEL,
        "What chooses the model: bic (default), icl, aic or heldout.",
        "NAME",
        one_of("bic", "icl", "aic", "heldout"),
    )
    noise: bool = _switch(
        ("fit", "cluster"),
        MODEL,
        "Add a uniform component for outliers, as group -1.",
        help_in={"cluster": "Give -1 to the rows that belong to no group."},
    )
    min_size: float | None = _option(
        None, _CLUSTER, MODEL, "The fewest rows in a group; below 1, a share of the rows.", "N"
    )
    cyclic: str | Mapping[str, float] | None = _option(
        None,
        _CLUSTER,
        MODEL,
        "Columns that wrap around, as in hour=24,heading=360.",
        "A=PERIOD",
        partial(check_numbers, "its period, as in hour=24"),
    )
    labels: str | None = _column(
        ("fit", "cluster"), MODEL, "Known groups, left empty where they are unknown."
    )
    weights: str | None = _column((*_ANALYSES, "score"), MODEL, "How much each row counts.")
    weight_kind: str = _option(
        "auto",
        _ANALYSES,
        MODEL,
        "frequency for counts of rows, or sampling for a survey's weights. By default, judged.",
        "NAME",
        one_of("auto", "frequency", "sampling"),
    )
    start: Any = _option(
        None,
        _ANALYSES,
        MODEL,
        "Refit a saved model, keeping its groups' numbers and names.",
        "MODEL",
    )
    by: Names = _columns(
        _ANALYSES, MODEL, "One fit for each value of these. --save then writes model-VALUE.json."
    )
    keep_typos: bool = _switch(_ANALYSES, MODEL, "Fit the rows whose values look like typos, too.")
    seed: int = _option(
        0,
        _ANALYSES,
        MODEL,
        "For samples, bootstraps and other random draws; 0 by default.",
        "N",
        check_whole,
    )

    importance: str | Mapping[str, float] | None = _option(
        None,
        _CLUSTER,
        STEERING,
        "How much a column counts, as in recency=3. 1 is usual, and 0 leaves it out.",
        "A=N",
        partial(check_numbers, "a number, as in recency=3"),
    )
    together: tuple[str, ...] = _option(
        (),
        _CLUSTER,
        STEERING,
        "Two rows that share a group, by their positions from 0. May be repeated.",
        "I,J",
        check_pairs,
    )
    apart: tuple[str, ...] = _option(
        (), _CLUSTER, STEERING, "Two rows that do not. May be repeated.", "I,J", check_pairs
    )
    ask: int = _option(
        0,
        _CLUSTER,
        STEERING,
        "Ask whether so many pairs of rows belong together.",
        "N",
        check_whole,
    )

    out: AnyPath | None = _file(
        (*_ANALYSES, "predict"),
        OUTPUT,
        "Every row with its group: .csv, .tsv, .parquet, .xlsx or -.",
        help_in={
            "predict": "A .csv, .tsv, .parquet or .xlsx file. By default, CSV on standard output."
        },
    )
    save: AnyPath | None = _file(_ANALYSES, OUTPUT, "The model, as JSON.")
    report: AnyPath | None = _file(_ANALYSES, OUTPUT, "A page with pictures, as HTML.")
    rules: AnyPath | None = _file(
        _ANALYSES, OUTPUT, "A few rules that give the groups, as a model in JSON."
    )
    unusual: float | None = _option(
        None,
        ("fit", "cluster", "predict"),
        OUTPUT,
        "Add each row's typicality, and flag those below P, such as 0.01.",
        "P",
        check_share,
    )

    covariates: Names = _columns(
        _FIT, OTHERS, "The groups' shares follow a multinomial logit in these."
    )
    given: Names = _columns(
        _FIT, OTHERS, "Within a group, each fitted column is a regression on these."
    )
    subject: str | None = _column(_FIT, OTHERS, "Rows with the same value share one group.")
    common: Names = _columns(_FIT, OTHERS, "Predictors whose coefficients all the groups share.")
    random_effects: str | Sequence[str] = _option(
        "auto",
        _FIT,
        OTHERS,
        "Terms that vary by subject, as in intercept,age, or none. By default, chosen.",
        "A,B",
        check_effects,
    )
    transitions: str | None = _column(
        _FIT, OTHERS, "The column that orders the rows. The group then follows a Markov chain."
    )
    steps: int = _option(
        1,
        _FIT,
        OTHERS,
        "With 2, the groups are found first, and the covariates do not move them.",
        "1|2",
        check_whole,
    )
    baseline: int | None = _option(
        None,
        _FIT,
        OTHERS,
        "The group that odds are taken against; 0 by default.",
        "GROUP",
        check_whole,
    )
    strata: str | None = _column(_FIT, OTHERS, "A survey's strata.")
    psu: str | None = _column(_FIT, OTHERS, "A survey's sampling units, such as schools.")
    outcomes: Names = _columns(
        ("fit", "cluster"),
        OTHERS,
        "Compare these across the groups, with the BCH correction.",
        help_in={"cluster": "Give the mean or the rate of these in each group."},
    )
    text: str | None = _column(
        _ANALYSES,
        OTHERS,
        "Free text, whose keywords describe the groups. By default, the only such column.",
    )

    intervals: bool = _switch(_FIT, CHECKS, "Bootstrap standard errors and 95% intervals.")
    lrt: bool = _switch(
        _FIT, CHECKS, "Test each number of groups against one fewer, by the bootstrap."
    )
    holdout: float | None = _option(
        None,
        _FITS,
        CHECKS,
        "Keep this share of rows from the fit, to test it on.",
        "FRACTION",
        check_share,
    )
    holdout_by: str | None = _option(
        None,
        _FITS,
        CHECKS,
        "order (the last rows; default), random, or a time column.",
        "HOW",
        check_column,
    )

    effort: str = _option(
        "normal",
        _ANALYSES,
        SPEED,
        "How hard to search: quick, normal (default) or thorough.",
        "LEVEL",
    )
    time_limit: float | None = _option(
        None, _ANALYSES, SPEED, "Then give the best answer so far.", "SECONDS"
    )
    n_jobs: int | None = _option(
        None, _ANALYSES, SPEED, "Threads. By default, all the cores that may be used.", "N"
    )

    scheduler: str | None = _option(
        None, _ANALYSES, LARGE, "Fit on the Dask cluster at this address.", "ADDRESS"
    )
    checkpoint: AnyPath | None = _file(_FITS, LARGE, "Save progress here, and resume from it.")
    stream: bool = _switch(_ALL, LARGE, "Never hold the whole file in memory.")

    separator: str | None = _reading("Between fields: one character, tab or space.", "CHAR")
    quote: str | None = _reading("Around text, or '' for none.", "CHAR")
    decimal: str | None = _reading("The decimal mark: . or ,", "CHAR")
    encoding: str | None = _reading("Such as cp1252 or shift_jis.", "NAME")
    header: bool | None = _reading(
        "Whether the first row names the columns.", flag="--header/--no-header"
    )
    skip_rows: int | None = _reading("Lines above the table.", "N")
    skip_footer: int | None = _reading("Rows below the table.", "N")
    sheet: str | int | None = _reading("A workbook's sheet, by name or by position from 1.", "NAME")
    missing: tuple[str, ...] = _option(
        (), _ALL, READING, "Another spelling of a missing value. May be repeated.", "TEXT", as_texts
    )
    as_typed: bool = _switch(_ANALYSES, READING, "Keep codes such as -999, and Yes apart from yes.")
    order: Names = _reading(
        "The answers of ordinal columns of text, from the lowest.", "A,B,C", check_names
    )
    pad_rows: bool = _switch(_ALL, READING, "Take short rows to end in missing values.")
    day_first: bool | None = _option(
        None,
        _FITS,
        READING,
        "How a predictor or the column of --holdout-by writes 01/02/2024.",
        flag="--day-first/--month-first",
    )

    @classmethod
    def of(cls, verb: str, keywords: Mapping[str, Any]) -> Self:
        """From a call's keywords, in which None stands for the default."""
        for name in keywords.keys() - DECLARED:
            taken = [x for x, own in DECLARED.items() if verb in own.verbs or own.panel == READING]
            nearest = difflib.get_close_matches(name, taken, 1, 0.7)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"It takes {', '.join(taken)}."
            raise TypeError(f"miscela.{verb} has no option {name!r}. {hint}")
        given = {
            name: value.tolist() if hasattr(value, "tolist") else value
            for name, value in keywords.items()
            if value is not None
        }
        is_kmeans = verb == "fit" and given.get("method") == "kmeans"
        return cls(verb="kmeans" if is_kmeans else verb, **given)

    def __post_init__(self) -> None:
        for name, value in (asked := self.asked()).items():
            if check := DECLARED[name].check:
                object.__setattr__(self, name, check(flag_of(name), value))
        if self.holdout_by is not None and self.holdout is None:
            raise InputError("--holdout-by needs --holdout, such as --holdout 0.1.")
        if self.holdout is not None and self.scheduler is not None:
            raise InputError("--holdout cannot be combined with --scheduler. Use --stream.")
        if self.time_column is not None and self.stream:
            raise InputError(
                "--holdout-by a column needs the whole table in memory. Leave out --stream, or "
                "sort the file by time and leave out --holdout-by."
            )
        for pair in sorted({*self.together} & {*self.apart}):
            raise InputError(f"Rows {pair.replace(',', ' and ')} are both --together and --apart.")
        if self.steps not in (1, 2):
            raise InputError(f"--steps must be 1 or 2, not {self.steps}.")
        for name in "steps", "baseline":
            if name in asked and self.covariates is None:
                raise InputError(f"--{name} needs --covariates.")
        if self.random_effects not in ("auto", "none") and not (
            self.subject and self.is_regression
        ):
            raise InputError(
                "--random-effects needs --subject, and predictors in --given or --common."
            )
        if self.transitions and not self.subject and (self.strata or self.psu):
            raise InputError("--strata and --psu need a --subject, if there are --transitions.")
        if self.ranks() and "factor" not in map(str.lower, self.covariances()):
            raise InputError("--n-factors needs --covariance factor.")

    def asked(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return {x: own for x in DECLARED if (own := getattr(self, x)) != getattr(Options, x)}

    def check_verb(self) -> None:
        """Refuse what this command does not take. How a file is written is no reason to."""
        for name in self.asked():
            declared = DECLARED[name]
            if self.verb not in declared.verbs and declared.panel != READING:
                raise InputError(
                    f"{flag_of(name)} cannot be combined with {self.verb}. "
                    f"It is an option of {listed(declared.verbs)}.{declared.advice}"
                )

    @property
    def time_column(self) -> str | None:
        return None if self.holdout_by in ("order", "random") else self.holdout_by

    @property
    def is_conditional(self) -> bool:
        return any(getattr(self, name) is not None for name in CONDITIONS)

    @property
    def is_regression(self) -> bool:
        return self.given is not None or self.common is not None

    def counts(self) -> list[int] | None:
        """The numbers of groups to choose among, or None to leave them open."""
        return counts_in("-k", self.k)

    def ranks(self) -> list[int] | None:
        """The numbers of factors to choose among, or None to leave them open."""
        return counts_in("--n-factors", self.n_factors)

    def covariances(self) -> list[str]:
        names = self.covariance
        return [str(x).strip() for x in (names.split(",") if isinstance(names, str) else names)]


DECLARED: dict[str, Declaration] = {
    each.name: each.metadata["declaration"] for each in fields(Options) if each.metadata
}


def flag_of(name: str) -> str:
    return DECLARED[name].flag or "--" + name.replace("_", "-")
