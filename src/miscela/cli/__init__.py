"""The command line. A command imports the engine only when it runs, so that help is instant."""

import gc
import inspect
import io
import os
import sys
from collections.abc import Callable

import typer

from miscela.cli.analyses import cluster, fit, kmeans
from miscela.cli.examples import epilog
from miscela.cli.export import export
from miscela.cli.predict import predict
from miscela.cli.sample import sample
from miscela.cli.score import score
from miscela.cli.surroundings import OneTableCommand
from miscela.cli.warm_up import warm_up
from miscela.machine import threads_asked

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Find groups": (cluster, fit, kmeans),
    "Use a saved model": (predict, score, sample),
    "Deploy": (export, warm_up),
}
for panel, commands in _COMMANDS.items():
    for command in commands:
        name, takes = command.__name__.replace("_", "-"), inspect.signature(command).parameters
        app.command(
            name,
            cls=OneTableCommand if "file" in takes else None,
            epilog=epilog(name),
            no_args_is_help=bool(takes),
            rich_help_panel=panel,
        )(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"miscela {version('miscela')}")
        raise typer.Exit


@app.callback()
def _miscela(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Find the groups in data. Start with: miscela cluster FILE

    Use cluster to learn which groups a table has, whatever their shape.
    Use fit for a statistical model, with likelihoods and standard errors.
    Use kmeans for a set number of compact groups, in columns on one scale.
    """


def main() -> None:
    # Loading the libraries makes many objects that all stay, and looking through them for garbage,
    # on the way and again at the exit, would take a sixth of a small fit's time.
    gc.set_threshold(200_000)
    os.environ["MPLBACKEND"] = "agg"  # A notebook passes on its own, which may not load here.
    if threads := threads_asked():
        os.environ.setdefault("POLARS_MAX_THREADS", str(threads))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Files and pipes get UTF-8 whatever the code page. A terminal may lack a name's letters.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        app(prog_name="miscela", windows_expand_args=False)  # Patterns are ours to expand.
    finally:
        gc.freeze()
