"""Fitting one of the chooser's networks by Adam."""

from typing import NamedTuple

import numpy as np
from scipy import special

from miscela.clustering.chooser import FARTHEST

_RATE, _WARM_UP = 0.01, 20
_DIGITS = 3
# The linear term is held tighter, since it alone can act far from the training tables.
_DIRECT_DECAY = 3


class Plan(NamedTuple):
    units: int
    #: Networks from different starts, whose mean is one wider network.
    copies: int
    steps: int
    #: Tables in a step.
    batch: int
    decay: float


def listwise(scores, targets, sizes):
    """The gradient of the cross-entropy of a softmax over each table's proposals."""
    starts = np.cumsum(sizes) - sizes
    odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
    return odds / np.repeat(np.add.reduceat(odds, starts), sizes) - targets


def logistic(scores, targets, sizes):
    return (special.expit(scores) - targets) / np.repeat(sizes, sizes).astype("f")


def fit(inputs, targets, weights, gradient, plan, seed, sharpness=1):
    """The record that `Network.of` reads, from each table's named inputs."""
    tables = []
    for named in inputs:
        tables.append(np.column_stack(np.broadcast_arrays(*named.values())).astype("f"))
    some = np.concatenate([each[::7] for each in tables]).astype(float)
    means, spreads = some.mean(0).round(_DIGITS), np.maximum(some.std(0), 0.01).round(_DIGITS)
    for each in tables:
        each[:] = ((each - means) / spreads).clip(-FARTHEST, FARTHEST)
    given = (
        tables,
        [np.asarray(x, "f") for x in targets],
        np.divide(weights, sum(weights)),
        gradient,
    )
    copies = [
        _descend(*given, plan, np.random.default_rng([seed, at])) for at in range(plan.copies)
    ]
    hidden, offsets, outputs, direct, constant = zip(*copies, strict=True)
    hidden, offsets, outputs = (np.concatenate(each, -1) for each in (hidden, offsets, outputs))
    scale = sharpness / plan.copies
    is_alive = abs(outputs) * np.linalg.norm(hidden, axis=0) > 0.01
    table = np.column_stack([means, spreads, scale * sum(direct), hidden[:, is_alive]])
    return {
        "constant": _rounded(scale * sum(constant))[0],
        "offsets": _rounded(offsets[is_alive]),
        "outputs": _rounded(scale * outputs[is_alive]),
        "inputs": dict(zip(named, _rounded(table), strict=True)),
    }


def _descend(tables, targets, chances, gradient, plan, rng):
    d = tables[0].shape[1]
    hidden, outputs = (
        rng.normal(0, 0.5 / np.sqrt(d), (d, plan.units)),
        rng.normal(0, 0.1, plan.units),
    )
    weights = [
        np.asarray(x, "f") for x in (hidden, np.zeros(plan.units), outputs, np.zeros(d), [0])
    ]
    hidden, offsets, outputs, direct, constant = weights
    decays = plan.decay * np.array([1, 0, 1, _DIRECT_DECAY, 0], "f")
    firsts, seconds = ([np.zeros_like(each) for each in weights] for _ in range(2))
    for step in range(1, plan.steps + 1):
        batch = rng.choice(len(tables), plan.batch, p=chances)
        inputs, wanted = (np.concatenate([each[at] for at in batch]) for each in (tables, targets))
        units = np.maximum(inputs @ hidden + offsets, 0)
        scores = constant + inputs @ direct + units @ outputs
        errors = gradient(scores, wanted, np.array([len(tables[at]) for at in batch])) / plan.batch
        back = errors[:, None] * outputs * (units > 0)
        slopes = inputs.T @ back, back.sum(0), errors @ units, errors @ inputs, errors.sum()
        rate = _RATE * (1 - step / plan.steps) * min(1, step / _WARM_UP)
        for own, slope, decay, first, second in zip(
            weights, slopes, decays, firsts, seconds, strict=True
        ):
            total = slope + decay * own
            first += 0.1 * (total - first)
            second += 0.01 * (total**2 - second)
            own -= rate * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.99**step)) + 1e-8)
            own[abs(own) < 1e-12] = 0  # Subnormal numbers are slow.
    return weights


def _rounded(values):
    return (np.asarray(values, float).round(_DIGITS) + 0.0).tolist()
