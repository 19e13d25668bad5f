"""`miscela fit`."""

import sys
from typing import Any

from miscela.cli import options as shared
from miscela.cli.surroundings import print_json, screen_width, show, surrounded, warn
from miscela.errors import InputError


@shared.taking(
    shared.GROUPS,
    shared.MIXTURE,
    shared.WEIGHTS,
    shared.START,
    shared.BY,
    shared.RELATIONS,
    shared.ANALYSIS,
    shared.UNUSUAL,
    shared.SPEED,
    shared.STREAM,
    shared.READING,
)
def fit(file: shared.File, as_json: shared.Json = False, **options: Any) -> None:
    """Describe a table by a mixture model."""
    run_analysis(file, as_json, options)


def run_analysis(file: str, as_json: bool, keywords: dict[str, Any], verb: str = "fit") -> None:
    rows_are_printed = keywords["out"] == "-"
    with surrounded() as progress:
        if as_json and rows_are_printed:
            raise InputError("--json and --out - would both print. Give --out a file.")
        from miscela.analysis.api import run
        from miscela.analysis.options import Options

        analysis = run(verb, file, Options.of(keywords), progress)
    if as_json:
        print_json(analysis.to_dict())
    else:
        text = analysis._summary(screen_width(), with_warnings=False)
        if rows_are_printed:
            print(text, file=sys.stderr)
        else:
            show(text)
    for warning in analysis.warnings:
        warn(warning)
