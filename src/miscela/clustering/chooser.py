"""The small learned model that says how likely each proposal is, and the answer that follows.

Its weights are in chooser.json, which training/learn.py writes.
"""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from miscela.arrays import Array, Floats, Integers

# In standard deviations of the training tables: a network is not to be trusted beyond them.
FARTHEST = 5
# Groupings that agree more than this are not worth showing side by side.
_ALIKE = 0.8
# The odds of one group are about 1 to 2 in training, and are taken to be 1 to 8 in use.
_RARER = 4


class Network:
    """A linear term and one layer of rectified units, over standardised inputs.

    Each input has its mean, its spread, its linear weight, and then a weight for each unit.
    """

    def __init__(self, record: Mapping[str, Any]) -> None:
        self._record, self._table = record, np.array([*record["inputs"].values()])

    def __call__(self, inputs: Mapping[str, Any]) -> Floats:
        record, (means, spreads, direct) = self._record, self._table.T[:3]
        values = np.column_stack(np.broadcast_arrays(*(inputs[name] for name in record["inputs"])))
        scores = ((values - means) / spreads).clip(-FARTHEST, FARTHEST)
        units = np.maximum(scores @ self._table[:, 3:] + record["offsets"], 0)
        return np.asarray(record["constant"] + scores @ direct + units @ record["outputs"])


class Case(NamedTuple):
    """All that the chooser is told of a table."""

    #: (m,) for each proposal.
    features: Mapping[str, Array]
    table: Mapping[str, float]
    evidence: Mapping[str, float]
    #: (m,) which partition each proposal is, and (u, u) the partitions' adjusted Rand indices.
    partitions: Integers
    agreements: Floats

    def for_choice(self) -> dict[str, Any]:
        """Each feature as it is, and against its mean in this table."""
        graded = {name: x for name, x in self.features.items() if x.dtype != bool}
        centred = {f"{name}, centred": values - values.mean() for name, values in graded.items()}
        return {**self.features, **centred, **self.table}

    def for_one_group(self, chances: Floats) -> dict[str, Any]:
        """What the likely proposals are like, and the most extreme ones."""
        found = {name: chances @ values for name, values in self.features.items()}
        for name, values in self.features.items():
            if name.startswith(("least", "total", "near copies", "own likelihood")):
                found[f"{name}, highest"] = values.max()
        signs = {name: np.arcsinh(value) for name, value in self.evidence.items()}
        return {**found, **signs, **self.table, "expected": self.expected(chances).max()}

    def for_confidence(self, chances: Floats) -> dict[str, Any]:
        expected = self.expected(chances)[self.partitions]
        doubt = np.log(1.02 - expected)
        return {**self.features, **self.table, "expected": expected, "doubt": doubt}

    def by_partition(self, chances: Floats) -> Floats:
        return np.bincount(self.partitions, chances, len(self.agreements)).astype(float)

    def expected(self, chances: Floats) -> Floats:
        """(u,) each partition's expected agreement with the truth, if that is a proposal."""
        return self.agreements @ self.by_partition(chances)


class Chooser(NamedTuple):
    choice: Network
    one_group: Network
    confidence: Network

    @staticmethod
    def of(record: Mapping[str, Any]) -> "Chooser":
        return Chooser(*(Network(record[name]) for name in Chooser._fields))

    def chances(self, case: Case) -> Floats:
        """(m,) that each proposal is the truth, if there are groups."""
        return np.asarray(special.softmax(self.choice(case.for_choice())))

    def chance_of_one(self, case: Case, chances: Floats) -> float:
        return float(special.expit(self.one_group(case.for_one_group(chances))[0]))

    def confidences(self, case: Case, chances: Floats) -> Floats:
        """(m,) the index that each proposal reaches on average, if there are groups.

        It is below the expected one, since the truth is seldom among the proposals.
        """
        return np.asarray(special.expit(self.confidence(case.for_confidence(chances))))


def confidence_in_one(chance: float) -> float:
    """The chooser learned from more tables with one group than users bring.

    That rightly makes it slow to claim groups, but it should not make it sure of there being none.
    """
    return chance / (chance + _RARER * (1 - chance))


@cache
def shipped() -> Chooser:
    text = resources.files(__package__).joinpath("chooser.json").read_text("utf-8")
    return Chooser.of(json.loads(text))


def ranked(
    case: Case, chances: Floats, is_allowed: Array, first: int | None = None
) -> Iterator[int]:
    """Proposals, of the (u,) allowed partitions, that differ from each other.

    Unless it is given, the first has the highest expected agreement with the truth. Each later one
    most raises the expected worth of the best so far, where only a close match is worth much.
    Otherwise it would be a compromise between other groupings, and none of them.
    """
    weights, best = case.by_partition(chances), np.zeros(len(is_allowed))
    gains, worth = case.agreements @ weights, case.agreements**3
    if first is not None:
        gains[case.partitions[first]] = np.inf
    while is_allowed.any():
        chosen = np.where(is_allowed, gains, -np.inf).argmax()
        yield int(np.where(case.partitions == chosen, chances, -1).argmax())
        best = np.maximum(best, worth[chosen])
        gains = np.maximum(worth, best) @ weights
        is_allowed = is_allowed & (case.agreements[chosen] < _ALIKE)
