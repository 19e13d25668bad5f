"""Reading the entries of a `selection_`, which differ between mixtures and k-means."""

import math
from collections.abc import Sequence

from miscela.covariance import structure_named
from miscela.report.findings import Candidate

CRITERIA = {
    "bic": "BIC",
    "icl": "ICL",
    "aic": "AIC",
    "heldout": "held-out log-likelihood",
    "gap": "the gap statistic",
}
_HIGHER_IS_BETTER = ("heldout", "gap")


def count_of(candidate: Candidate) -> int:
    return int(candidate["n_clusters" if "n_clusters" in candidate else "n_components"])


def shape_of(name: str) -> str:
    """A covariance structure's name, and what it means."""
    return f"{name}: {structure_named(name, len(name)).description}"


def cost_of(candidate: Candidate, criterion: str) -> float:
    """Lower is better, and infinite is unknown."""
    score = candidate.get(criterion)
    if score is None or math.isnan(score):
        return math.inf
    return float(-score if criterion in _HIGHER_IS_BETTER else score)


def is_sound(candidate: Candidate) -> bool:
    """Whether its score can be believed, if only roughly: it neither collapsed nor is spurious."""
    return str(candidate["status"]).partition(":")[0] in (
        "converged",
        "not converged",
        "screened out",
        "iteration limit",
    )


def best_for_each_count(candidates: Sequence[Candidate], criterion: str) -> list[Candidate]:
    ranked = sorted(candidates, key=lambda each: (not is_sound(each), cost_of(each, criterion)))
    best = {count_of(candidate): candidate for candidate in reversed(ranked)}
    return [best[count] for count in sorted(best)]
