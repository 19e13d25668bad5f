"""The findings as plain data, for `--json`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from miscela.report import estimates, fit_table, sentences
from miscela.report.findings import Findings

_UNRECORDED = ("rows", "is_uneven")


def record(findings: Findings) -> dict[str, Any]:
    """That of a mixture or of k-means."""
    choice, convergence, held = findings.choice, findings.convergence, findings.holdout
    chosen = choice.chosen
    own = {
        "n_components": findings.n_groups,
        **{
            name: chosen.get(name)
            for name in ("covariance_type", "log_likelihood", "n_parameters", "bic")
        },
        **{name: chosen[name] for name in ("icl", "aic", "inertia") if name in chosen},
        "converged": convergence.converged,
        "runner_up": choice.runner_up,
        "icl_choice": choice.by_icl,
        "selection": choice.candidates,
        "starts_agreeing": convergence.starts_agreeing,
        "starts_tried": convergence.starts_tried,
        "overlaps": findings.overlaps,
        "intervals": findings.intervals,
        "holdout": held and {n: x for n, x in held._asdict().items() if n not in _UNRECORDED},
    }
    if findings.fit_table:
        own |= fit_table.members(findings.fit_table)
    return record_with(findings, own)


def record_with(findings: Findings, own: dict[str, Any]) -> dict[str, Any]:
    """What every analysis records, followed by these members."""
    model = findings.model
    shared = {
        "n_rows": findings.source.n_rows,
        "columns": model.columns,
        "skipped": findings.source.skipped,
        "weights": model.weights,
        "means": np.where(findings.unseen, np.nan, model.means),
        "spreads": np.where(findings.unseen, np.nan, model._spreads),
        **model._record(),
        "warnings": sentences.warnings(findings),
        "total_weight": findings.total_weight,
        "uncertain": findings.uncertain,
        "typos": findings.typos,
        "comparisons": findings.comparisons,
        "group_names": findings.group_names,
        "unusual": findings.unusual,
        **estimates.members(findings),
    }
    if texts := findings.texts:
        shared |= {"text": texts.column, "keywords": texts.keywords}
    if moved := findings.movement:
        shared |= dict(zip(("movement", "rows_kept", "rows_unlike"), moved, strict=True))
    return {name: plain(value) for name, value in (shared | own).items()}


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
