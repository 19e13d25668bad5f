"""The findings as plain data, for `--json`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from miscela.report import estimates, fit_table, movement, text
from miscela.report.findings import Findings

_FIGURES = ("covariance_type", "log_likelihood", "n_parameters", "bic")
_FURTHER_FIGURES = ("icl", "aic", "inertia")
_OF_ALL = ("total_weight", "uncertain", "typos", "comparisons")
_OF_FITS = ("group_names", "unusual", "overlaps", "intervals")
_UNRECORDED = ("rows", "is_uneven")


def record(findings: Findings) -> dict[str, Any]:
    """That of a mixture or of k-means."""
    choice, convergence, held = findings.choice, findings.convergence, findings.holdout
    own = {
        "n_components": len(findings.model.weights),
        **{name: choice.chosen.get(name) for name in _FIGURES},
        **{name: choice.chosen[name] for name in _FURTHER_FIGURES if name in choice.chosen},
        "converged": convergence.converged,
        "runner_up": choice.runner_up,
        "icl_choice": choice.by_icl,
        "selection": choice.candidates,
        "starts_agreeing": convergence.starts_agreeing,
        "starts_tried": convergence.starts_tried,
        **{name: getattr(findings, name) for name in _OF_FITS},
        "holdout": held and {n: x for n, x in held._asdict().items() if n not in _UNRECORDED},
        **estimates.members(findings),
        **fit_table.members(findings),
        **movement.members(findings),
    }
    return record_with(findings, own)


def record_with(findings: Findings, own: Mapping[str, Any]) -> dict[str, Any]:
    """What every analysis records, followed by these members."""
    model = findings.model
    shared = {
        "n_rows": findings.source.n_rows,
        "columns": model.columns,
        "skipped": findings.source.skipped,
        "weights": model.weights,
        "means": model.means,
        "spreads": model._spreads,
        **model._record(),
        "warnings": text.warnings(findings),
        **{name: getattr(findings, name) for name in _OF_ALL},
    }
    return {name: plain(value) for name, value in {**shared, **own}.items()}


def plain(value: Any) -> Any:
    """As what strict JSON holds, in which a number that is not finite is null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
