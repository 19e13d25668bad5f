"""Starting from the groups of a fitted model, on rows whose categories may be other ones."""

from typing import NamedTuple

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.data.blocks import weights_of
from miscela.data.columns import Columns
from miscela.fitting.forms.rows import latent_block
from miscela.kernels.mixing import Block
from miscela.models.forms import Forms
from miscela.models.model import Grouping
from miscela.objectives.mixture import MixtureEM, MixtureParams

_BLUR = 0.01  # of the shares, so that a group that had no rows can come back
_SHARE_STEPS = 30
_SPARE_DRAWS = 20
_DRAWS_WORTH = 3.0  # rows


class Resumption(NamedTuple):
    """Some groups of a model, in the order that they are to have, and a sample of the new rows."""

    model: Grouping
    groups: Integers
    sample: Block
    columns: Columns
    seed: int
    is_one_step: bool = False
    """Whether each group is only to be fitted to the rows that the model gives it."""

    def memberships(self) -> Floats:
        """(n, groups), once the groups' shares have been fitted to the sample, but nothing else."""
        density, block = self.model._density, _block(self._rows)
        if density is None or self.is_one_step:
            return np.asarray(
                self.model.predict(self.model._coded(self._rows))[:, None] == self.groups,
                np.float64,
            )
        shares = density.weights * (1 - _BLUR) + _BLUR * density.weights.mean()
        blurred = density.with_weights(shares, density.noise)
        is_grouped = blurred.memberships(block)[:, : len(shares)].sum(1, keepdims=True)
        joint = blurred.log_joint(block)[:, self.groups]
        found: Floats = np.exp(joint - joint.max(1, keepdims=True))
        found /= found.sum(1, keepdims=True)
        shares, weights = shares[self.groups], weights_of(self.sample)
        for _ in range(_SHARE_STEPS):
            fitted = np.maximum(weights @ found / weights.sum(), 1e-12)
            found *= fitted / shares
            found /= found.sum(1, keepdims=True)
            shares = fitted
        return np.asarray(found * is_grouped)

    def start(self, objective: MixtureEM, forms: Forms) -> MixtureParams:
        """An M-step from the memberships, which any family can take.

        A few rows drawn from each group stand in where the sample has too few to show it.
        """
        density, k = self.model._density, len(self.groups)
        assert density
        n_each = len(self.columns) + _SPARE_DRAWS
        owners, rng = np.arange(k).repeat(n_each), np.random.default_rng(self.seed)
        drawn = density.draw_from(self.groups[owners], rng)
        rows = np.concatenate([self.sample.rows, density.columns.recoded(drawn, self.columns)])
        weights = weights_of(self.sample)
        weights = np.append(weights / weights.mean(), np.full(len(drawn), _DRAWS_WORTH / n_each))
        memberships = np.concatenate([self.memberships(), np.eye(k)[owners]])
        return objective.start(latent_block(forms, _block(rows, weights)), memberships)

    @property
    def _rows(self) -> Floats:
        return self.columns.recoded(self.sample.rows, self.model._schema)


def _block(rows: Floats, weights: Floats | None = None) -> Block:
    return Block(np.ascontiguousarray(rows), weights, None, bool(np.isnan(rows).any()))
