"""The fewest rules that give rows their groups: a grown tree, pruned to each size at its best."""

import math
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from miscela.arrays import Array, Floats, Integers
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
    held = (folds == at for at in np.unique(folds) if (folds != at).any())
    trees = [_Tree(examples.take(~x), examples.take(x), columns, tried, most) for x in held]
    right = sum(tree.right_by_size for tree in trees) / weights.sum()
    fewest = min(n_classes, most)
    size = fewest + int((right[fewest - 1 :] >= right[fewest - 1 :].max() - _WORTHWHILE).argmax())
    fidelity = sum(tree.placed(size) for tree in trees) / float(weights.sum())
    clauses = [*_Tree(examples, examples, columns, tried, most).clauses(size)]
    clauses.sort(key=lambda clause: (clause.group % (n_groups + 1), -clause.share))
    used = sorted({x.position for clause in clauses for x in clause.conditions}) or [0]
    if columns.names == Columns.numbered(len(columns)).names:  # An array is matched by position.
        used = [*range(len(columns))]
    n_gaps = np.isnan(examples.rows).sum(0)

    def renumbered(x: Condition) -> Condition:
        return x._replace(position=used.index(x.position), had_gaps=bool(n_gaps[x.position]))

    clauses = [x._replace(conditions=tuple(map(renumbered, x.conditions))) for x in clauses]
    return Rules(clauses, columns.select(used), n_groups, fidelity)


class _Tree:
    """Grown and pruned on some examples, and judged on the `held` ones."""

    def __init__(
        self, examples: Examples, held: Examples, columns: Columns, tried: Sequence[int], most: int
    ) -> None:
        self._examples, self._held, self._columns, rows = examples, held, columns, examples.rows
        # Ranks, since the tree works in single precision. A category is a column of its own.
        self._values: dict[int, Floats] = {}
        self._features: list[tuple[int, int | None]] = []
        for at in tried:
            self._values[at], counts = np.unique(
                rows[~np.isnan(rows[:, at]), at], return_counts=True
            )
            commonest = self._values[at][np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
            codes = map(int, commonest) if columns.categories[at] else [None]
            self._features += [(at, code) for code in codes]
        self._fitted = DecisionTreeClassifier(
            max_depth=_DEEPEST, max_leaf_nodes=_GROWN * most + 20, random_state=0
        ).fit(self._coded(rows), examples.classes, examples.weights)
        tree = self._fitted.tree_
        self._children = np.c_[tree.children_left, tree.children_right]
        self._winners = self._fitted.classes_[tree.value[:, 0].argmax(1)]
        self._lefts, right = self._pruned(np.c_[self._right(examples), self._right(held)], most)
        self.right_by_size = np.pad(right, (0, most - len(right)), "edge")
        """(most,) the weight of the held rows that the best tree with so many leaves gets right."""

    def placed(self, size: int) -> float:
        """The weight of the held rows that so many rules get right, with their round thresholds."""
        rows, classes, weights = self._held
        return float(weights @ (apply([*self.clauses(size)], rows) + 1 == classes))

    def clauses(self, size: int) -> Iterator[Clause]:
        """With at most so many."""
        return self._clauses(0, min(size, len(self._lefts[0])), {})

    def _right(self, examples: Examples) -> Array:
        """The weight that each node would get right, if it were a leaf."""
        rows, nodes = self._fitted.decision_path(self._coded(examples.rows)).nonzero()
        is_right = self._winners[nodes] == examples.classes[rows]
        return np.bincount(nodes, examples.weights[rows] * is_right, len(self._winners))

    def _pruned(self, as_leaves: Floats, most: int) -> tuple[dict[int, Integers], Floats]:
        """For each node, and at most 1, 2, … leaves: how many go to the left, or 0 for a leaf.

        The first of the nodes' two scores decides. The second is added up for the root's sizes.
        """
        best: dict[int, Floats] = {}
        lefts: dict[int, Integers] = {}
        for node, children in reversed([*enumerate(self._children)]):
            left, right = (best.pop(child, np.empty(0)) for child in children)
            n_sizes = min(max(len(left) + len(right), 1), most)
            best[node], lefts[node] = np.tile(as_leaves[node], (n_sizes, 1)), np.zeros(n_sizes, int)
            for n_left, own in enumerate(left, 1):
                sums = own + right[: n_sizes - n_left]
                is_better = sums[:, 0] > best[node][n_left : n_left + len(sums), 0] * (1 + 1e-9)
                sizes = n_left + np.flatnonzero(is_better)
                best[node][sizes], lefts[node][sizes] = sums[is_better], n_left
        return lefts, best[0][:, 1]

    def _clauses(self, node: int, size: int, above: dict[int, Condition]) -> Iterator[Clause]:
        """`above` has one condition for each column that the way to the node asks about."""
        conditions = tuple(above.values())
        rows, classes, weights = self._examples.take(meets(conditions, self._examples.rows))
        if not (n_left := self._lefts[node][size - 1]):
            purity = weights @ (classes == self._winners[node]) / (weights.sum() or 1)
            share = weights.sum() / self._examples.weights.sum()
            yield Clause(conditions, int(self._winners[node]) - 1, float(share), float(purity))
            return
        sides = self._children[node], (n_left, size - n_left), self._sides(node, rows)
        for child, n_leaves, side in zip(*sides, strict=True):
            joined = {side.position: _both(above.get(side.position, side), side)}
            yield from self._clauses(child, n_leaves, above | joined)

    def _sides(self, node: int, rows: Floats) -> tuple[Condition, Condition]:
        tree = self._fitted.tree_
        (at, code), rank = self._features[tree.feature[node]], tree.threshold[node]
        every = tuple(range(len(self._columns.categories[at] or ())))
        if rank >= (len(self._values[at]) - 1 if code is None else 1):  # Only gaps lie beyond.
            return Condition(at, codes=every or None), Condition(at, codes=(), takes_gaps=True)
        if code is None:
            threshold = _round_threshold(rows[:, at], *self._values[at][int(rank) :][:2])
            left, right = Condition(at, high=threshold), Condition(at, low=threshold)
        else:
            left = Condition(at, codes=tuple(x for x in every if x != code))
            right = Condition(at, codes=(code,))
        gaps_go_left = bool(tree.missing_go_to_left[node])
        return left._replace(takes_gaps=gaps_go_left), right._replace(takes_gaps=not gaps_go_left)

    def _coded(self, rows: Floats) -> Floats:
        coded = np.zeros((len(rows), max(len(self._features), 1)))
        for column, (at, code) in zip(coded.T, self._features, strict=False):
            values = rows[:, at]
            column[:] = self._values[at].searchsorted(values) if code is None else values == code
            column[np.isnan(values)] = np.nan
        return coded


def _both(old: Condition, new: Condition) -> Condition:
    known = [{*each.codes} for each in (old, new) if each.codes is not None]
    codes = tuple(sorted(set.intersection(*known))) if known else None
    ends = max(old.low, new.low), min(old.high, new.high)
    return Condition(new.position, *ends, codes, old.takes_gaps and new.takes_gaps)


def _round_threshold(values: Floats, last: float, first: float) -> float:
    """A number with few digits that parts the values up to `last` from those from `first` on."""
    lows = np.sort(values[values <= last])[::-1].tolist() or [last]
    highs = np.sort(values[values >= first]).tolist() or [first]
    middle, spare = lows[0] / 2 + highs[0] / 2, int(_SLACK * len(values))
    size = math.floor(math.log10(max(abs(lows[0]), abs(highs[0]))))
    for digits in range(1, 16):
        at, unit = spare * (digits >= _READABLE), 10.0 ** (size + 1 - digits)
        near = (float(f"{x(middle / unit) * unit:.{digits}g}") for x in (round, math.floor))
        for threshold in near:
            if lows[min(at, len(lows) - 1)] <= threshold < highs[min(at, len(highs) - 1)]:
                return threshold + 0.0
    return float(lows[0])
