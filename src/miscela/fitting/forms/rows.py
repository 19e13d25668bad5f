"""Rows as the Gaussians behind their columns' forms see them, so that any fit can take them."""

from dataclasses import replace
from functools import partial

import numpy as np

from miscela import censoring
from miscela.arrays import Floats
from miscela.data.blocks import weights_of
from miscela.data.mapped import MappedRows
from miscela.data.memory import MemoryRows
from miscela.data.rows import Rows
from miscela.kernels.mixing import Block
from miscela.models.forms import Forms


def normalised(forms: Forms, data: Rows) -> Forms:
    """Scaled so that the rows' log Jacobians add up to 0 (Box and Cox, 1964).

    The likelihood of the latent rows is then that of the rows themselves.
    """
    if not any(form.warp for form in forms.columns.values()):
        return forms
    logs, weights = data.sum(partial(_jacobians, forms))
    scaled = dict(forms.columns)
    for at, form in forms.columns.items():
        if warp := form.warp:
            scale = float(warp.scale * np.exp(-logs[at] / (weights[at] or 1.0)))
            scaled[at] = form._replace(warp=warp._replace(scale=scale))
    return Forms(scaled)


def latent_rows(forms: Forms, data: Rows) -> Rows:
    if not forms:
        return data
    own, heaped, n_missing = data.columns, forms.heaped, data.census.n_missing
    names = (*own.names, *(f"the heap of {own.names[at]}" for at in heaped))
    categories = (*own.categories, *[("off", "on")] * len(heaped))
    limited = (at for at, form in forms.columns.items() if form.is_limited)
    columns = replace(own, names=names, categories=categories).with_censored(limited)
    census = data.census._replace(n_missing=np.append(n_missing, n_missing[heaped]))
    rows = MappedRows(data, partial(latent_block, forms), columns, census)
    if not isinstance(data, MemoryRows):
        return rows
    return MemoryRows(*rows.take_all()[:3], rows.columns, data.threads)


def latent_block(forms: Forms, block: Block) -> Block:
    """A cell at a heap is a gap, and a further column of two categories says which cells are."""
    if not forms:
        return block
    hidden = forms.hidden(block)[0]
    return hidden._replace(rows=np.hstack([hidden.rows, forms.flags(block.rows)]))


def _jacobians(forms: Forms, block: Block) -> Floats:
    """(2, d) their sums, and the weight of the cells that have one."""
    (hidden, logs), weights = forms.hidden(block), weights_of(block)
    return np.array([weights @ logs, weights @ ~np.isnan(censoring.exact_only(hidden.rows))])
