"""Rules on the source as a whole that no linter holds."""

import ast
import graphlib
import inspect
from pathlib import Path

import pytest

import miscela
from miscela.fitting.search import search

ROOT = Path(miscela.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for path in ROOT.rglob("*.py")
}


def imported(tree):
    """Local imports and those for type checkers count too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            within = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in TREES else node.module for name in within)


def test_no_module_imports_itself_by_any_route():
    graph = {name: set(imported(tree)) & set(TREES) for name, tree in TREES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


@pytest.mark.parametrize("options", [{"family": "gaussian"}, {"k": 3, "covariance": "full"}])
def test_fit_is_within_ten_calls_of_em(options, examples, monkeypatch):
    class Reached(BaseException):
        pass

    def run_em(*arguments):
        raise Reached([frame.filename for frame in inspect.stack(0)])

    monkeypatch.setattr(search, "run_em", run_em)
    with pytest.raises(Reached) as reached:
        miscela.fit(examples / "penguins.csv", **options)
    # Each of these frames makes one call, and `run_em` makes the last.
    callers = [name for name in reached.value.args[0] if Path(name).is_relative_to(ROOT)]
    assert 1 < len(callers) + 1 <= 10
