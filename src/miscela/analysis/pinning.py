"""The input rows that a report's map shows."""

from typing import Any

import numpy as np

from miscela.analysis.conditions import place
from miscela.analysis.predictions import Assigner
from miscela.clustering.sampling import luck_of
from miscela.report.findings import Findings, Pinned

_MOST_ROWS, _MOST_ROWS_IN_A_PLANE, _FEWEST_IN_GROUP = 2500, 8000, 8


def pinned_rows(findings: Findings, assigner: Assigner) -> Pinned:
    """An even sample, but with a few rows of even the rarest group."""
    model, n_rows = findings.model, findings.source.n_rows
    most = _MOST_ROWS_IN_A_PLANE if len(model.columns) <= 2 else _MOST_ROWS
    sizes = np.append(model.weights, model._noise_share) * n_rows
    chances = np.maximum(most / n_rows, min(_FEWEST_IN_GROUP, most / len(sizes)) / sizes.clip(1))

    def pinned() -> list[tuple[Any, ...]]:
        found: list[tuple[Any, ...]] = []
        for each in assigner.predictions(whole=assigner.text is not None):
            batch = each.batch
            luck = luck_of(np.array(batch.rows, float)[:, None], 0)
            is_pinned = (luck <= chances[each.bins]) & ~each.is_blank & (batch.weights > 0)
            found += [
                (batch.values[at].copy(), each.groups[at], place(batch.table, at), each.text(at))
                for at in np.flatnonzero(is_pinned)[: 3 * most - len(found)].tolist()
            ]
        return found

    values, groups, places, texts = zip(*assigner.dataset.file.gather(pinned), strict=True)
    return Pinned(np.array(values), np.array(groups), places, texts)
