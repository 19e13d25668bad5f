"""The options of an analysis that cannot be combined. `fitting/support.py` has the engine's."""

from miscela.analysis.options import Options
from miscela.errors import InputError

_CONDITIONS = Options.CONDITIONS

UNSUPPORTED_OPTIONS: dict[tuple[tuple[str, ...], str], str] = {
    (_CONDITIONS, "stream"): "These models need the whole table in memory.",
    (_CONDITIONS, "scheduler"): "These models need the whole table in memory.",
    (_CONDITIONS, "checkpoint"): "Use --time-limit to bound the search.",
    (_CONDITIONS, "noise"): "Allow one more group, to take the outliers.",
    (_CONDITIONS, "labels"): "Make the known groups a column of --covariates or --given.",
    (_CONDITIONS, "intervals"): "The coefficients have standard errors and intervals without it.",
    (_CONDITIONS, "holdout"): "Save the model, and give other rows to `miscela score`.",
    (_CONDITIONS, "criterion heldout"): "Use bic, aic or icl.",
    (("given",), "unusual"): "Compare each response with its fitted value instead.",
    ((*_CONDITIONS, "outcomes"), "kmeans"): "It needs a mixture. Use `miscela fit`.",
    ((*_CONDITIONS, "outcomes"), "cluster"): "It needs a mixture. Use `miscela fit`.",
}


def check_combinations(options: Options, verb: str) -> None:
    defaults = dict(Options().items())
    used = {name: f"--{name}" for name, value in options.items() if value != defaults[name]}
    used |= {f"criterion {options.criterion}": f"--criterion {options.criterion}"}
    used |= {verb: verb, options.method: options.method}
    for (names, other), advice in UNSUPPORTED_OPTIONS.items():
        for name in names:
            if name in used and other in used:
                raise InputError(f"{used[name]} cannot be combined with {used[other]}. {advice}")
