"""Gaussian components that are narrower than the data can justify."""

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.covariance import Covariances
from miscela.families.family import Degeneracy

SINGULAR = 1e4  # the floor as a multiple of the variance
HANDFUL = 5.5
_FLAT = 0.01  # a tenth of the largest component's spread
_APART = 4.0  # standard deviations beyond the typical row of every other component
_TIE_PENALTY = 0.5  # for each row: enough to prefer a sound fit that is nearly as good


def count_flat_directions(whiteners: Floats, floor: Floats, floored: bool) -> Integers:
    """For each matrix, the directions in which its rows vary less than rounding alone would."""
    # A guarded variance has the floor added to it.
    limit = 0.5 if floored else 1.0
    ratios = floor_ratios(whiteners, floor)
    if ratios.sum(1).max() <= limit:
        return np.zeros(len(whiteners), int)
    if whiteners.ndim == 3:
        scaled = whiteners * np.sqrt(floor)
        ratios = np.linalg.eigvalsh(scaled.mT @ scaled).astype(np.float64, copy=False)
    return np.count_nonzero(ratios > limit, axis=1)  # type: ignore[no-any-return]


def narrow_components(
    means: Floats,
    covariances: Covariances,
    counts: Floats,
    floor: Floats,
    floored: bool,
    n_flat_directions: int,
    own_shapes: bool,
) -> list[Degeneracy]:
    """Components that collapsed on tied or too few rows, or are small and flat by chance."""
    k, d = means.shape
    flat = count_flat_directions(covariances.whiteners, floor, floored).tolist()
    # A few rows that lie near a line or a plane can be found in any sample.
    small = [k > 1 and count < max(10, 3 * (d + 1)) for count in counts.tolist()]
    if not any(flat) and not any(small):
        return []
    flat *= k // len(flat)
    ratios = np.broadcast_to(floor_ratios(covariances.whiteners, floor), (k, d))
    spreads = _relative_variances(covariances, counts)
    narrowness = np.maximum(-np.log(spreads), 0).sum(1) / 2
    penalties = (counts * np.where(small, narrowness, _TIE_PENALTY)).tolist()
    degeneracies = []
    for index, least in enumerate(spreads.min(1).tolist()):
        if flat[index]:
            own = ratios[index]
            columns = tuple(np.flatnonzero(own >= min(own.max(), 1) / 10).tolist())
            if (k > 1 and flat[index] > n_flat_directions) or own.max() > SINGULAR:
                reason = "is a spike: its rows repeat one value, or are too few to have a spread"
                degeneracies.append(
                    Degeneracy(index, "collapsed", reason, penalties[index], columns)
                )
                continue
            degeneracies.append(
                Degeneracy(index, "degenerate", "has next to no spread", 0.0, columns)
            )
        # Up to 2(d + 1) rows can be cut off by a plane wherever they lie (Cover, 1965).
        fewest = 2 * (d + 1) if own_shapes else min(HANDFUL, counts.mean() / 4)
        shapeless = counts[index] < fewest
        suspect = small[index] and (least < _FLAT or shapeless)
        if suspect and not _stands_apart(index, means, covariances):
            why = (
                "that happen to lie close together" if least < _FLAT else "and does not stand apart"
            )
            reason = f"has only about {counts[index]:.0f} rows {why}"
            degeneracies.append(Degeneracy(index, "spurious", reason, penalties[index]))
    return degeneracies


def floor_ratios(whiteners: Floats, floor: Floats) -> Floats:
    """The floor as a multiple of each column's variance given the other columns."""
    squares = whiteners * whiteners
    ratios: Floats = (squares if squares.ndim == 2 else squares.sum(1)) * floor
    return ratios


def _relative_variances(covariances: Covariances, counts: Floats) -> Floats:
    """(k, d) each component's principal variances, as multiples of the largest one's."""
    matrices, whiteners = covariances[:2]
    if len(matrices) < len(counts):
        return np.ones((len(counts), matrices.shape[-1]))
    reference = whiteners[counts.argmax()]
    if matrices.ndim == 2:
        relative: Floats = matrices * reference**2
    else:
        relative = np.linalg.eigvalsh(reference @ matrices @ reference.T)
    return np.maximum(relative, 1e-300)


def _stands_apart(index: int, means: Floats, covariances: Covariances) -> bool:
    whiteners, offsets = covariances.whiteners, means[index] - means
    whitened = whiteners * offsets if whiteners.ndim == 2 else whiteners @ offsets[:, :, None]
    distances = np.linalg.norm(whitened.reshape(means.shape), axis=1)
    return bool(np.delete(distances, index).min() > _APART + means.shape[1] ** 0.5)
