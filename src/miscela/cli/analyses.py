"""`miscela cluster`, `fit` and `kmeans`, which differ only in the options that they take."""

import sys
from typing import Any

from miscela.analysis.options import Options
from miscela.cli.options import File, Json, with_options
from miscela.cli.surroundings import print_json, show, surrounded, warn
from miscela.errors import InputError
from miscela.layout import screen_width


@with_options
def cluster(file: File, as_json: Json = False, **options: Any) -> None:
    """Find the groups that a person would recognise, of any shape."""
    _run("cluster", file, as_json, options)


@with_options
def fit(file: File, as_json: Json = False, **options: Any) -> None:
    """Describe a table by a mixture model."""
    _run("fit", file, as_json, options)


@with_options
def kmeans(file: File, as_json: Json = False, **options: Any) -> None:
    """Give each row to the nearest of k centres."""
    _run("kmeans", file, as_json, options)


def _run(verb: str, file: str, as_json: bool, keywords: dict[str, Any]) -> None:
    rows_are_printed = keywords["out"] == "-"
    with surrounded() as progress:
        if as_json and rows_are_printed:
            raise InputError("--json and --out - would both print. Give --out a file.")
        from miscela.analysis.pipeline import analyse
        from miscela.models.loading import load

        analysis = analyse(file, Options.of(verb, keywords), progress)
    if as_json:
        print_json(analysis.to_dict())
    else:
        text = analysis._summary(screen_width(), with_warnings=False)
        if rows_are_printed:
            print(text, file=sys.stderr)
        else:
            show(text)
            if keywords["rules"] and not keywords["by"]:
                show(f"\n{load(keywords['rules'])}")
    for warning in analysis.warnings:
        warn(warning)
