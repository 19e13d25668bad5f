"""The findings as plain data, for `--json`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from miscela.report import estimates, fit_table, movement, text
from miscela.report.findings import Findings

_FIGURES = ("covariance_type", "log_likelihood", "n_parameters", "bic")
_FURTHER_FIGURES = ("icl", "aic", "inertia")


def record(findings: Findings) -> dict[str, Any]:
    model, source, choice = findings.model, findings.source, findings.choice
    members = {
        "n_rows": source.n_rows,
        "columns": model.columns,
        "n_components": len(model.weights),
        **{name: choice.chosen.get(name) for name in _FIGURES},
        "converged": findings.convergence.converged,
        "weights": model.weights,
        "means": model.means,
        "warnings": text.warnings(findings),
        **{name: choice.chosen[name] for name in _FURTHER_FIGURES if name in choice.chosen},
        "spreads": model._spreads,
        **model._record(),
        "group_names": findings.group_names,
        "total_weight": findings.total_weight,
        "skipped": source.skipped,
        "runner_up": choice.runner_up,
        "icl_choice": choice.by_icl,
        "selection": choice.candidates,
        "starts_agreeing": findings.convergence.starts_agreeing,
        "starts_tried": findings.convergence.starts_tried,
    }
    for name in ("uncertain", "unusual", "typos", "overlaps", "comparisons", "intervals"):
        members[name] = getattr(findings, name)
    held = findings.holdout
    private = ("rows", "is_uneven")
    members["holdout"] = held and {n: x for n, x in held._asdict().items() if n not in private}
    members |= estimates.members(findings) | fit_table.members(findings)
    members |= movement.members(findings)
    return {name: plain(value) for name, value in members.items()}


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
