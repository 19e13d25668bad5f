"""The fewest rules that give rows their groups: a grown tree, pruned to each size at its best."""

import math
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from miscela.arrays import Floats, Integers
from miscela.data.columns import Columns
from miscela.errors import InputError
from miscela.export.rules import Clause, Condition
from miscela.models.rules import Rules, apply, meets

_USUAL, _FOLDS = 12, 5
_GROWN, _DEEPEST, _MOST_LEVELS = 6, 40, 30
# More rules must place this much more of the rows.
_WORTHWHILE = 0.005
# A threshold with three digits may misplace this share of the rows that come to it.
_SLACK, _READABLE = 0.004, 3


class Examples(NamedTuple):
    rows: Floats
    #: From 0, which stands for noise.
    classes: Integers
    weights: Floats

    def take(self, which: Any) -> "Examples":
        return Examples(*(each[which] for each in self))


def fit_rules(
    examples: Examples, columns: Columns, tried: Sequence[int], n_groups: int, most: int | None
) -> Rules:
    """On the `tried` columns. The size and the fidelity come from cross-validation."""
    if most is not None and not (isinstance(most, Integral) and most > 0):
        raise InputError(f"max_rules must be a whole number from 1, not {most!r}.")
    if len(examples.rows) < 2:
        raise InputError("Rules need at least two rows, so that one can be held out.")
    n_classes, weights = len(np.unique(examples.classes)), examples.weights
    most = min(most or max(_USUAL, 2 * n_classes), len(weights))
    # Copies of a row are held out together, and the order of the rows does not matter.
    kinds = np.unique(np.fmin(examples.rows[:, tried], np.inf), axis=0, return_inverse=True)[1]
    is_varied = kinds.max() >= len(kinds) / 2
    order = np.random.default_rng(0).permutation(len(kinds))
    folds = order[kinds if is_varied else kinds.argsort(kind="stable").argsort()] % _FOLDS
    held = [folds == at for at in np.unique(folds) if (folds != at).any()]
    trees = [_Tree(examples.take(~own), columns, tried, most) for own in held]
    pairs = [*zip(trees, map(examples.take, held), strict=True)]
    right = sum(tree.right_by_size(own) for tree, own in pairs) / weights.sum()
    fewest = min(n_classes, most)
    size = fewest + int((right[fewest - 1 :] >= right[fewest - 1 :].max() - _WORTHWHILE).argmax())
    placed = (x.weights @ (apply(tree.clauses(size), x.rows) + 1 == x.classes) for tree, x in pairs)
    fidelity = float(sum(placed) / weights.sum())
    clauses = _Tree(examples, columns, tried, most).clauses(size)
    clauses.sort(key=lambda clause: (clause.group % (n_groups + 1), -clause.share))
    used = sorted({x.position for clause in clauses for x in clause.conditions}) or [0]
    if columns.names == Columns.numbered(len(columns)).names:  # An array is matched by position.
        used = [*range(len(columns))]
    had_gaps = [bool(np.isnan(column).any()) for column in examples.rows.T]
    for at, clause in enumerate(clauses):
        own = (
            x._replace(position=used.index(x.position), had_gaps=had_gaps[x.position])
            for x in clause.conditions
        )
        clauses[at] = clause._replace(conditions=tuple(own))
    return Rules(clauses, columns.select(used), n_groups, fidelity)


class _Tree:
    def __init__(
        self, examples: Examples, columns: Columns, tried: Sequence[int], most: int
    ) -> None:
        self._examples, self._columns, self._most = examples, columns, most
        rows = examples.rows
        # Ranks, since the tree works in single precision. A category is a column of its own.
        self._values = {at: np.unique(rows[~np.isnan(rows[:, at]), at]) for at in tried}
        self._features: list[tuple[int, int | None]] = []
        for at in tried:
            if columns.categories[at] is None:
                self._features.append((at, None))
            else:
                counts = (rows[:, at, None] == self._values[at]).sum(0)
                codes = self._values[at][np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
                self._features += [(at, int(code)) for code in codes]
        self._fitted = DecisionTreeClassifier(
            max_depth=_DEEPEST, max_leaf_nodes=_GROWN * most + 20, random_state=0
        ).fit(self._coded(rows), examples.classes, examples.weights)
        tree = self._fitted.tree_
        self._children = np.c_[tree.children_left, tree.children_right]
        self._winners = self._fitted.classes_[tree.value[:, 0].argmax(1)]
        self._lefts = self._prune(tree.value[:, 0].max(1) * tree.weighted_n_node_samples)

    def right_by_size(self, held: Examples) -> Floats:
        """(most,) the weight of these rows that the best tree with so many leaves gets right."""
        rows, nodes = self._fitted.decision_path(self._coded(held.rows)).nonzero()
        is_right = self._winners[nodes] == held.classes[rows]
        as_leaves = np.bincount(nodes, held.weights[rows] * is_right, len(self._winners))
        found: dict[int, Floats] = {}
        for node in reversed(range(len(as_leaves))):
            found[node] = np.full(len(lefts := self._lefts[node]), as_leaves[node])
            if len(sizes := np.flatnonzero(lefts)):
                left, right = (found.pop(child) for child in self._children[node])
                found[node][sizes] = left[lefts[sizes] - 1] + right[sizes - lefts[sizes]]
        return np.pad(found[0], (0, self._most - len(found[0])), "edge")

    def clauses(self, size: int) -> list[Clause]:
        """With at most so many."""
        return [*self._clauses(0, min(size, len(self._lefts[0])), ())]

    def _prune(self, as_leaves: Floats) -> dict[int, Integers]:
        """For each node, and at most 1, 2, … leaves: how many go to the left, or 0 for a leaf."""
        best: dict[int, Floats] = {}
        lefts: dict[int, Integers] = {}
        for node, children in reversed([*enumerate(self._children)]):
            left, right = (best.pop(child, np.empty(0)) for child in children)
            best[node] = np.full(min(max(len(left) + len(right), 1), self._most), as_leaves[node])
            lefts[node] = np.zeros(len(best[node]), np.intp)
            for n_left, own in enumerate(left, 1):
                sums = own + right[: len(best[node]) - n_left]
                is_better = sums > best[node][n_left : n_left + len(sums)] * (1 + 1e-9)
                sizes = n_left + np.flatnonzero(is_better)
                best[node][sizes], lefts[node][sizes] = sums[is_better], n_left
        return lefts

    def _clauses(self, node: int, size: int, conditions: tuple[Condition, ...]) -> Iterator[Clause]:
        _, classes, weights = own = self._examples.take(meets(conditions, self._examples.rows))
        if not (n_left := self._lefts[node][size - 1]):
            purity = weights @ (classes == self._winners[node]) / (weights.sum() or 1)
            share = weights.sum() / self._examples.weights.sum()
            yield Clause(conditions, int(self._winners[node]) - 1, float(share), float(purity))
            return
        sides = self._children[node], (n_left, size - n_left), self._sides(node, own)
        for child, n_leaves, side in zip(*sides, strict=True):
            yield from self._clauses(child, n_leaves, _joined(conditions, side))

    def _sides(self, node: int, own: Examples) -> tuple[Condition, Condition]:
        tree = self._fitted.tree_
        (at, code), rank = self._features[tree.feature[node]], tree.threshold[node]
        gaps_go_left = bool(tree.missing_go_to_left[node])
        every = tuple(range(len(self._columns.categories[at] or ()))) or None
        if rank >= (len(self._values[at]) - 1 if code is None else 1):
            return Condition(at, codes=every), Condition(at, codes=(), takes_gaps=True)
        if code is not None:
            others = tuple(x for x in every or () if x != code)
            left, right = Condition(at, codes=others), Condition(at, codes=(code,))
            return left._replace(takes_gaps=gaps_go_left), right._replace(
                takes_gaps=not gaps_go_left
            )
        threshold = _round_threshold(own.rows[:, at], *self._values[at][int(rank) :][:2])
        return (
            Condition(at, high=threshold, takes_gaps=gaps_go_left),
            Condition(at, low=threshold, takes_gaps=not gaps_go_left),
        )

    def _coded(self, rows: Floats) -> Floats:
        coded = np.zeros((len(rows), max(len(self._features), 1)))
        for column, (at, code) in zip(coded.T, self._features, strict=False):
            own = (
                self._values[at].searchsorted(rows[:, at]) if code is None else rows[:, at] == code
            )
            column[:] = np.where(np.isnan(rows[:, at]), np.nan, own)
        return coded


def _joined(conditions: tuple[Condition, ...], new: Condition) -> tuple[Condition, ...]:
    """With one condition for each column."""
    for at, old in enumerate(conditions):
        if old.position == new.position:
            known = [{*each.codes} for each in (old, new) if each.codes is not None]
            codes = tuple(sorted(set.intersection(*known))) if known else None
            ends = max(old.low, new.low), min(old.high, new.high)
            both = Condition(new.position, *ends, codes, old.takes_gaps and new.takes_gaps)
            return (*conditions[:at], both, *conditions[at + 1 :])
    return (*conditions, new)


def _round_threshold(values: Floats, last: float, first: float) -> float:
    """A number with few digits that parts the values up to `last` from those from `first` on."""
    lows, highs = -np.sort(-values[values <= last]), np.sort(values[values >= first])
    lows, highs = (
        lows if len(lows) else np.array([last]),
        highs if len(highs) else np.array([first]),
    )
    middle, spare = lows[0] / 2 + highs[0] / 2, int(_SLACK * len(values))
    size = math.floor(math.log10(max(abs(lows[0]), abs(highs[0]))))
    for digits in range(1, 16):
        at, unit = spare * (digits >= _READABLE), 10.0 ** (size + 1 - digits)
        near = (float(f"{x(middle / unit) * unit:.{digits}g}") for x in (round, math.floor))
        for threshold in near:
            if lows[min(at, len(lows) - 1)] <= threshold < highs[min(at, len(highs) - 1)]:
                return threshold + 0.0
    return float(lows[0])
