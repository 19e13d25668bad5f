"""How a candidate's fit ended, and messages that each front end words in its own terms."""

from enum import StrEnum
from typing import Any


class Status(StrEnum):
    """From the most fit to be chosen to the least."""

    CONVERGED = "converged"
    NOT_CONVERGED = "not converged"
    SCREENED_OUT = "screened out"
    SPURIOUS = "spurious"
    COLLAPSED = "collapsed"
    TOO_FEW_ROWS = "too few rows for its parameters"

    @property
    def is_credible(self) -> bool:
        """Whether the score can be believed, if only roughly."""
        return self in (Status.CONVERGED, Status.NOT_CONVERGED, Status.SCREENED_OUT)


class Diagnostic(str):
    """A message in the estimators' terms, which also knows those of `fit` and the command line."""

    plain: str


def either(message: str, plain: str) -> Diagnostic:
    diagnostic = Diagnostic(message)
    diagnostic.plain = plain
    return diagnostic


_TERMS = {
    "Component": either("Component", "Group"),
    "component": either("component", "group"),
    "covariance_type": either("covariance_type", "--covariance"),
}


def worded(template: str, **facts: Any) -> Diagnostic:
    """Fill in terms and facts. Users' text goes in as a fact, and so is never reworded."""
    facts = _TERMS | facts
    plain = {name: getattr(fact, "plain", fact) for name, fact in facts.items()}
    return either(template.format_map(facts), template.format_map(plain))


def in_plain_words(message: str) -> str:
    return getattr(message, "plain", message)
