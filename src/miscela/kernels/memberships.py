"""Memberships from a matrix of log densities, in the array API, where there is no fused kernel."""

import math

import numpy as np

from miscela.arrays import Array, Floats
from miscela.kernels.devices import namespace, to_device
from miscela.kernels.mixing import Assignment, Block, Mixing, Totals


def expect(log_densities: Array, mixing: Mixing, block: Block) -> tuple[Totals, Array]:
    """A block's totals, and its (n, k) memberships times the rows' weights, on its device."""
    xp, k = namespace(log_densities), len(mixing.log_weights)
    log_density, responsibilities = _normalise(log_densities, mixing, block)
    if block.weights is not None:
        log_density = log_density * block.weights
        responsibilities = responsibilities * block.weights[:, None]
    log_likelihood, counts = xp.sum(log_density), xp.sum(responsibilities, axis=0)
    if counts.shape[0] == k:
        return Totals(log_likelihood, counts, 0.0), responsibilities
    responsibilities = xp.asarray(responsibilities[:, :k], copy=True)
    return Totals(log_likelihood, counts[:k], counts[k]), responsibilities


def assign(
    log_densities: Array, mixing: Mixing, block: Block, with_memberships: bool
) -> Assignment:
    xp = namespace(log_densities)
    log_density, responsibilities = _normalise(log_densities, mixing, block)
    groups = xp.argmax(responsibilities, axis=1)
    groups = xp.where(groups == len(mixing.log_weights), -1, groups)
    certainty = xp.max(responsibilities, axis=1)
    memberships = responsibilities if with_memberships else None
    return Assignment(groups, log_density, certainty, memberships)


def summarise(assignment: Assignment, weights: Array | None) -> tuple[Array, Array]:
    """The weighted sums of log densities and of -log(certainty), on their device."""
    xp = namespace(assignment.log_density)
    terms = assignment.log_density, xp.log(assignment.certainty)
    log_likelihood, log_certainty = (
        xp.sum(term if weights is None else term * weights) for term in terms
    )
    return log_likelihood, -log_certainty


def log_softmax(logits: Floats) -> Floats:
    """Log probabilities along the last axis of a NumPy array."""
    logs: Floats = logits - logits.max(-1, keepdims=True)
    logs -= np.log(np.exp(logs).sum(-1, keepdims=True))
    return logs


def _normalise(log_densities: Array, mixing: Mixing, block: Block) -> tuple[Array, Array]:
    xp = namespace(log_densities)
    # A finite floor lets a labelled row belong to a component of weight zero.
    joint = log_densities + to_device(np.maximum(mixing.log_weights, -1e303), log_densities)
    if mixing.log_noise > -math.inf:
        noise = xp.full_like(joint[:, :1], mixing.log_noise)
        if block.has_missing:
            missing = xp.astype(xp.isnan(block.rows), xp.float64)
            noise = noise + missing @ to_device(mixing.ranges_for_missing()[:, None], missing)
        joint = xp.concat([joint, noise], axis=1)
    components = xp.arange(joint.shape[1], device=joint.device)
    if block.labels is not None:
        labels = block.labels[:, None]
        joint = xp.where((labels < 0) | (labels == components), joint, -math.inf)
    if mixing.hard:
        joint = xp.where(xp.argmax(joint, axis=1)[:, None] == components, joint, -math.inf)
    peak = xp.max(joint, axis=1, keepdims=True)
    responsibilities = xp.exp(joint - peak)
    total = xp.sum(responsibilities, axis=1, keepdims=True)
    return (peak + xp.log(total))[:, 0], responsibilities / total
