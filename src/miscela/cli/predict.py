"""`miscela predict`."""

from typing import Any

from miscela.cli import options as shared
from miscela.cli.surroundings import surrounded


@shared.taking(shared.UNUSUAL, shared.STREAM, shared.READING)
def predict(
    model: shared.Model,
    file: shared.File,
    out: shared.Out = "-",
    columns: shared.Columns = None,
    **options: Any,
) -> None:
    """Assign the rows of a table to the groups of a saved model."""
    with surrounded() as progress:
        from miscela.analysis import applying
        from miscela.analysis.options import Options

        applying.predict(
            model, file, Options.of(options | {"out": out, "columns": columns}), progress
        )
