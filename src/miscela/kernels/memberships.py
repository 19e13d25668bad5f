"""Memberships from a matrix of log densities, for families that have no fused kernel."""

import math

import numpy as np

from miscela.arrays import Array
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals


def share(log_densities: Array, mixing: Mixing, block: Block) -> tuple[Totals, Array]:
    """A block's totals, and its (n, k) memberships times the rows' weights."""
    k = len(mixing.log_weights)
    log_density, shares = _normalise(log_densities, mixing, block)
    if block.weights is not None:
        log_density, shares = log_density * block.weights, shares * block.weights[:, None]
    mass = shares.sum(0)
    totals = Totals(float(log_density.sum()), mass[:k], float(mass[k:].sum()))
    return totals, np.ascontiguousarray(shares[:, :k])


def assign(
    log_densities: Array, mixing: Mixing, block: Block, with_memberships: bool
) -> Assignment:
    log_density, shares = _normalise(log_densities, mixing, block)
    groups = shares.argmax(1)
    groups[groups == len(mixing.log_weights)] = -1
    return Assignment(groups, log_density, shares.max(1), shares if with_memberships else None)


def _normalise(log_densities: Array, mixing: Mixing, block: Block) -> tuple[Array, Array]:
    joint = log_densities + mixing.log_weights
    if mixing.log_noise > -math.inf:
        joint = np.column_stack([joint, np.full(len(joint), mixing.log_noise)])
    components = np.arange(joint.shape[1])
    if block.labels is not None:
        labels = block.labels[:, None]
        joint = np.where((labels < 0) | (labels == components), joint, -math.inf)
    if mixing.hard:
        joint = np.where(joint.argmax(1)[:, None] == components, joint, -math.inf)
    peak = joint.max(1, keepdims=True)
    shares = np.exp(joint - peak)
    total = shares.sum(1, keepdims=True)
    return (peak + np.log(total))[:, 0], shares / total
