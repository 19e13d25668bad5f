"""Options that several commands share, each declared once."""

import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer
from typer.models import OptionInfo

Command = TypeVar("Command", bound=Callable[..., None])
Group = dict[str, tuple[Any, OptionInfo]]
"""For each keyword of `miscela.fit`, its type and its option."""

MODEL, OUTPUT, OTHERS, CHECKS = "Model", "Output", "Other columns", "Checks"
EFFORT, LARGE, READ = "Speed", "Large data", "Reading the file"
_PANELS = [None, MODEL, OUTPUT, OTHERS, CHECKS, EFFORT, LARGE, READ]


def option(*names: str, panel: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False
    )


def taking(*groups: Group) -> Callable[[Command], Command]:
    """Show Typer these options in place of a command's `**options`. One not given is None."""

    def declare(command: Command) -> Command:
        parameters = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, declaration],
            )
            for each in groups
            for name, (kind, declaration) in each.items()
        ]
        own = inspect.signature(command).parameters.values()
        parameters += [x.replace(kind=x.KEYWORD_ONLY) for x in own if x.kind is not x.VAR_KEYWORD]
        parameters.sort(key=lambda x: _PANELS.index(x.annotation.__metadata__[0].rich_help_panel))
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return declare


def _limit_reading(n_jobs: int | None) -> int | None:
    """Polars sizes its pool of threads when it is imported, which is yet to come."""
    if n_jobs and n_jobs > 0:
        os.environ["POLARS_MAX_THREADS"] = str(n_jobs)
    return n_jobs


def group(panel: str, *rows: tuple[str, Any, str | None, str]) -> Group:
    return {
        flag.partition("/")[0].lstrip("-").replace("-", "_"): (
            kind,
            option(flag, panel=panel, help=help, metavar=metavar),
        )
        for flag, kind, metavar, help in rows
    }


File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV, text, Excel, Parquet, SPSS, Stata, .npy, a folder, a quoted pattern such as "
        "'2024/*.csv', a Delta table, or - for standard input.",
    ),
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model that --save wrote.")]
Json = Annotated[bool, option("--json", panel=OUTPUT, help="Print one JSON object instead.")]
Out = Annotated[
    str,
    option(
        "--out",
        panel=OUTPUT,
        metavar="FILE",
        help="A .csv, .tsv, .parquet or .xlsx file. By default, CSV on standard output.",
    ),
]
Columns = Annotated[
    str | None,
    option(
        "--columns",
        panel=MODEL,
        metavar="A,B",
        help="The columns that stand for the model's, in its order, if their names differ.",
    ),
]

WEIGHTS = group(MODEL, ("--weights", str, "COLUMN", "How many times each row counts."))
START = group(MODEL, ("--start", str, "MODEL", "Refit a saved model, keeping its groups' numbers."))
BY = group(
    MODEL,
    ("--by", str, "A,B", "One fit for each value of these. --save then writes model-VALUE.json."),
)
METRIC = group(MODEL, ("--metric", str, "NAME", "euclidean, or cosine to compare directions."))
UNUSUAL = group(
    OUTPUT,
    ("--unusual", float, "P", "Add each row's typicality, and flag those below P, such as 0.01."),
)
STREAM = group(LARGE, ("--stream", bool, None, "Never hold the whole file in memory."))

GROUPS = group(
    MODEL,
    ("-k", str, "N|A-B", "The number of groups, or a range to choose from. By default, chosen."),
    ("--columns", str, "A,B", "The columns to fit. By default, the measurements."),
)
MIXTURE = group(
    MODEL,
    (
        "--covariance",
        str,
        "NAME",
        "full, tied, diag, spherical, or mclust's EII to VVV. By default, the best of all 14. "
        "For many columns, factor.",
    ),
    ("--n-factors", str, "N|A-B", "For --covariance factor. By default, chosen."),
    (
        "--family",
        str,
        "NAME",
        "gaussian, student, lognormal, gamma, categorical, ordinal, poisson, negative_binomial, "
        "either of those two after zero_inflated_, or vmf for directions; or for some columns, "
        "as in visits=poisson.",
    ),
    ("--criterion", str, "NAME", "What chooses the model: bic (default), icl, aic or heldout."),
    ("--noise", bool, None, "Add a uniform component for outliers, as group -1."),
    ("--labels", str, "COLUMN", "Known groups, left empty where they are unknown."),
) | group(
    CHECKS,
    ("--intervals", bool, None, "Bootstrap standard errors and 95% intervals."),
    ("--lrt", bool, None, "Test each number of groups against one fewer, by the bootstrap."),
)

RELATIONS = group(
    OTHERS,
    ("--covariates", str, "A,B", "The groups' shares follow a multinomial logit in these."),
    ("--given", str, "A,B", "Within a group, each fitted column is a regression on these."),
    ("--subject", str, "COLUMN", "Rows with the same value share one group."),
    ("--outcomes", str, "A,B", "Compare these across the groups, with the BCH correction."),
)

ANALYSIS = (
    group(
        MODEL,
        ("--keep-typos", bool, None, "Fit the rows whose values look like typos, too."),
        ("--seed", int, "N", "For the starts and all other random draws; 0 by default."),
    )
    | group(
        CHECKS,
        ("--holdout", float, "FRACTION", "Keep this share of rows from the fit, to test it on."),
        ("--holdout-by", str, "HOW", "order (the last rows; default), random, or a time column."),
        ("--day-first/--month-first", bool, None, "How that column writes 01/02/2024."),
    )
    | group(
        OUTPUT,
        ("--out", str, "FILE", "Every row with its group: .csv, .tsv, .parquet, .xlsx or -."),
        ("--save", str, "FILE", "The model, as JSON."),
        ("--report", str, "FILE", "A page with pictures, as HTML."),
    )
    | group(
        LARGE,
        ("--scheduler", str, "ADDRESS", "Fit on the Dask cluster at this address."),
        ("--checkpoint", str, "FILE", "Save progress here, and resume from it."),
    )
)

SPEED = group(
    EFFORT,
    ("--effort", str, "LEVEL", "How hard to search: quick, normal (default) or thorough."),
    ("--time-limit", float, "SECONDS", "Then give the best answer so far."),
    ("--n-jobs", int, "N", "Threads. By default, all the cores that may be used."),
)
SPEED["n_jobs"][1].callback = _limit_reading

READING = group(
    READ,
    ("--separator", str, "CHAR", "Between fields: one character, tab or space."),
    ("--quote", str, "CHAR", "Around text, or '' for none."),
    ("--decimal", str, "CHAR", "The decimal mark: . or ,"),
    ("--encoding", str, "NAME", "Such as cp1252 or shift_jis."),
    ("--header/--no-header", bool, None, "Whether the first row names the columns."),
    ("--skip-rows", int, "N", "Lines above the table."),
    ("--skip-footer", int, "N", "Rows below the table."),
    ("--sheet", str, "NAME", "A workbook's sheet, by name or by position from 1."),
    ("--missing", list[str], "TEXT", "Another spelling of a missing value. May be repeated."),
    ("--order", str, "A,B,C", "The answers of ordinal columns of text, from the lowest."),
    ("--pad-rows", bool, None, "Take short rows to end in missing values."),
)
