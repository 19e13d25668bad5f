"""The function that EM climbs, one argument at a time."""

import numpy as np
from numpy.typing import ArrayLike

from miscela.data.blocks import check_weights, one_for_each_row
from miscela.errors import InputError

_ROUNDING = 1e-5  # admits memberships in single precision


def lower_bound(
    log_joint: ArrayLike, memberships: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """J(Q, θ) = Σ_i Σ_k Q_ik [log p(x_i, k | θ) − log Q_ik], for any mixture.

    J is at most the log-likelihood, and equals it when Q is the posterior. The E-step maximises
    J over Q, and the M-step over θ (Neal and Hinton, 1998).

    Parameters
    ----------
    log_joint : array of shape (n, k)
        log p(x_i, k | θ). For a fitted mixture this is ``model.log_joint(X)``.
    memberships : array of shape (n, k)
        Q: any probabilities that sum to one in each row.
    sample_weight : array of shape (n,), optional
        Frequencies.
    """
    joint, shares = np.asarray(log_joint, np.float64), np.asarray(memberships, np.float64)
    if joint.ndim != 2 or shares.shape != joint.shape:
        raise InputError(
            "log_joint and memberships must both be rows by components, but their shapes are "
            f"{joint.shape} and {shares.shape}."
        )
    is_valid = (shares >= 0).all(1) & (abs(shares.sum(1) - 1) <= _ROUNDING)
    if not is_valid.all():
        raise InputError(
            f"Row {is_valid.argmin()} of the memberships is not a set of probabilities that sum "
            "to one."
        )
    counts = shares
    if sample_weight is not None:
        weights = check_weights(one_for_each_row(sample_weight, len(joint), "weights"), 0)
        counts = shares * weights[:, None]
    held = counts > 0  # 0 · log 0 is 0
    return float(counts[held] @ (joint[held] - np.log(shares[held])))
