"""`miscela score`."""

from typing import Any

from miscela.analysis.options import Options
from miscela.cli.options import File, Json, Model, with_options
from miscela.cli.surroundings import print_json, show, surrounded
from miscela.layout import headed, screen_width

_LABELS = {
    "n_rows": "Rows",
    "log_likelihood": "Log-likelihood",
    "inertia": "Sum of squared distances",
    "mean_log_density": "Mean log density",
    "mean_squared_distance": "Mean squared distance",
    "standard_error": "Its standard error",
}


@with_options
def score(model: Model, file: File, as_json: Json = False, **options: Any) -> None:
    """Say how well a saved model describes a table, and whether its rows have drifted."""
    with surrounded() as progress:
        from miscela.analysis import applying
        from miscela.report import drift
        from miscela.report.record import plain

        figures = applying.score(model, file, Options.of("score", options), progress)
    found = figures["drift"]
    if as_json:
        print_json(plain(figures | {"drift": found and found.record()}))
        return
    for name, label in _LABELS.items():
        if name in figures:
            show(f"{label:<26}{figures[name]:,.{12 if name == 'n_rows' else 7}g}")
    show("\n" + headed(screen_width(), ("Drift", drift.sentences(found))))
