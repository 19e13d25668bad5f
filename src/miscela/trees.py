"""Nested tuples of numbers and arrays: the form of all parameters and statistics."""

import operator
from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any, TypeVar, cast

import numpy as np

Tree = TypeVar("Tree")


def map_leaves(function: Callable[..., Any], tree: Tree, *others: Any) -> Tree:
    """Apply `function` to the matching leaves of trees of one shape. None stays None."""
    if isinstance(tree, tuple):
        branches = [map_leaves(function, *same) for same in zip(tree, *others, strict=True)]
        return cast("Tree", getattr(tree, "_make", tuple)(branches))
    return tree if tree is None else function(tree, *others)


def add(first: Tree, second: Tree) -> Tree:
    """Add two trees leaf by leaf. A leaf is anything with `+`."""
    # Every block of every pass comes through here, and `map_leaves` would take twice as long.
    if isinstance(first, tuple):
        pairs = zip(first, cast("Any", second), strict=True)
        return cast("Tree", tuple.__new__(type(first), starmap(add, pairs)))
    return first if first is None else cast("Tree", operator.add(first, second))


def leaves(tree: Any) -> list[Any]:
    """Everything that is not a tuple, None included, from left to right."""
    if not isinstance(tree, tuple):
        return [tree]
    found = []
    for branch in tree:
        if isinstance(branch, tuple):
            found += leaves(branch)
        else:
            found.append(branch)
    return found


def describe(tree: Any) -> str:
    """The shapes of the leaves, as in "([3], [3, 2], [])"."""
    if isinstance(tree, tuple):
        return f"({', '.join(map(describe, tree))})"
    return "None" if tree is None else str(list(np.shape(tree)))


def with_leaves(tree: Tree, new_leaves: Iterable[Any]) -> Tree:
    """A tree of the same shape that holds `new_leaves`: the inverse of `leaves`."""
    supply = iter(new_leaves)
    if not isinstance(tree, tuple):
        return cast("Tree", next(supply))
    branches = [with_leaves(b, supply) if isinstance(b, tuple) else next(supply) for b in tree]
    rebuilt: Any = tuple.__new__(type(tree), branches)
    return rebuilt  # type: ignore[no-any-return]
