"""Nested tuples of numbers and arrays: the form of all parameters and statistics."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

Tree = TypeVar("Tree")


def map_leaves(function: Callable[..., Any], tree: Tree, *others: Any) -> Tree:
    """Apply `function` to the matching leaves of trees of one shape. None stays None."""
    if isinstance(tree, tuple):
        branches = [map_leaves(function, *same) for same in zip(tree, *others, strict=True)]
        return cast("Tree", getattr(tree, "_make", tuple)(branches))
    return tree if tree is None else function(tree, *others)


def add(first: Tree, second: Tree) -> Tree:
    """Add two trees leaf by leaf. A leaf is anything with `+`."""
    return map_leaves(operator.add, first, second)
