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

    def pinned() -> tuple[list[Any], ...]:
        values, groups, places, texts = [], [], list[str](), list[str | None]()
        for each in assigner.predictions(whole=assigner.text is not None):
            batch = each.batch
            luck = luck_of(np.array(batch.rows, float)[:, None], 0)
            own = np.flatnonzero(
                (luck <= chances[each.bins]) & ~each.is_blank & (batch.weights > 0)
            )
            own = own[: max(3 * most - len(places), 0)]
            values.append(batch.values[own])
            groups.append(each.groups[own])
            places += [place(batch.table, at) for at in own.tolist()]
            texts += [None] * len(own) if each.texts is None else each.texts.gather(own).to_list()
        return values, groups, places, texts

    values, groups, places, texts = assigner.dataset.file.gather(pinned)
    return Pinned(np.concatenate(values), np.concatenate(groups), places, texts)
