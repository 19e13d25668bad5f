"""Reading the entries of a `selection_`, which differ between mixtures and k-means."""

import math

from miscela.report.findings import CandidateRow, Choice, count_of

CRITERIA = {
    "bic": "BIC",
    "icl": "ICL",
    "aic": "AIC",
    "heldout": "held-out log-likelihood",
    "gap": "the gap statistic",
}
_HIGHER_IS_BETTER = ("heldout", "gap")


def cost_of(candidate: CandidateRow, criterion: str) -> float:
    """Lower is better, and infinite is unknown."""
    score = candidate.get(criterion)
    if score is None or math.isnan(score):
        return math.inf
    return float(-score if criterion in _HIGHER_IS_BETTER else score)


def best_for_each_count(choice: Choice) -> list[CandidateRow]:
    def standing(each: CandidateRow) -> tuple[bool, float]:
        return not choice.status(each).is_credible, cost_of(each, choice.criterion)

    ranked = sorted(choice.candidates, key=standing)
    best = {count_of(candidate): candidate for candidate in reversed(ranked)}
    return [best[count] for count in sorted(best)]
