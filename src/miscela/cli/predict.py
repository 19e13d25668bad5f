"""`miscela predict`."""

from typing import Any

from miscela.analysis.options import Options
from miscela.cli.options import File, Model, with_options
from miscela.cli.surroundings import surrounded


@with_options
def predict(model: Model, file: File, **options: Any) -> None:
    """Assign the rows of a table to the groups of a saved model."""
    with surrounded() as progress:
        from miscela.analysis import applying

        applying.predict(model, file, Options.of("predict", options), progress)
