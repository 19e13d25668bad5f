"""`miscela kmeans`."""

from typing import Any

from miscela.cli import options as shared
from miscela.cli.fit import run_analysis


@shared.taking(
    shared.GROUPS,
    shared.METRIC,
    shared.WEIGHTS,
    shared.START,
    shared.BY,
    shared.ANALYSIS,
    shared.SPEED,
    shared.STREAM,
    shared.READING,
)
def kmeans(file: shared.File, as_json: shared.Json = False, **options: Any) -> None:
    """Give each row to the nearest of k centres."""
    run_analysis(file, as_json, options | {"method": "kmeans"})
