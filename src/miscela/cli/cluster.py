"""`miscela cluster`."""

from typing import Any

from miscela.cli import options as shared
from miscela.cli.fit import run_analysis

_TAKEN = ("seed", "out", "save", "report", "scheduler")
_OWN = shared.group(
    shared.MODEL,
    ("--columns", str, "A,B", "The columns to use. By default, all but identifiers and labels."),
    ("--metric", str, "NAME", "euclidean or cosine. By default, cosine for embeddings."),
    ("--family", str, "A=categorical", "Numbers that are codes with no order."),
)


@shared.taking(
    shared.GROUPS | _OWN,
    shared.WEIGHTS,
    shared.BY,
    {name: shared.ANALYSIS[name] for name in _TAKEN},
    shared.SPEED,
    shared.STREAM,
    shared.READING,
)
def cluster(file: shared.File, as_json: shared.Json = False, **options: Any) -> None:
    """Find the groups that a person would recognise, of any shape."""
    run_analysis(file, as_json, options, "cluster")
