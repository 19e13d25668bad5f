"""The flags that follow from the declared options, and the arguments that commands share."""

import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from miscela.analysis import options
from miscela.analysis.options import DECLARED, Options, flag_of

Command = TypeVar("Command", bound=Callable[..., None])

# The type of a flag, by that of its keyword. All others are text.
_TYPES: dict[Any, Any] = {
    bool | None: bool,
    int | None: int,
    float | None: float,
    tuple[str, ...] | None: list[str],
}


def option(*names: str, panel: str, help: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, show_default=False, **settings)


def with_options(command: Command) -> Command:
    """Show Typer the command's declared options, for its `**options`. One not given is None."""
    verb, parameters = command.__name__, []
    for name, declared in DECLARED.items():
        if verb in declared.verbs and declared.panel:
            flag = option(
                flag_of(name),
                panel=declared.panel,
                help=declared.help_in.get(verb, declared.help),
                metavar=declared.metavar,
                callback=_limit_reading if name == "n_jobs" else None,
            )
            kind = _TYPES.get(Options.__annotations__[name] | None, str)
            parameters.append(
                inspect.Parameter(
                    name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=None,
                    annotation=Annotated[kind | None, flag],
                )
            )
    *own, _ = inspect.signature(command).parameters.values()
    parameters += [each.replace(kind=each.KEYWORD_ONLY) for each in own]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


def _limit_reading(n_jobs: int | None) -> int | None:
    """Polars sizes its pool of threads when it is imported, which is yet to come."""
    if n_jobs and n_jobs > 0:
        os.environ["POLARS_MAX_THREADS"] = str(n_jobs)
    return n_jobs


File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV, text, Excel, Parquet, SPSS, Stata, .npy, a folder, a quoted pattern such as "
        "'2024/*.csv', a Delta table, or - for standard input.",
    ),
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model that --save wrote.")]
Json = Annotated[
    bool, option("--json", panel=options.OUTPUT, help="Print one JSON object instead.")
]
