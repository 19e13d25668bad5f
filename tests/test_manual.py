"""The manual's examples run, and what it lists is what the code does."""

import re
import shutil
from pathlib import Path

import pytest

from miscela.fitting.support import UNSUPPORTED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return "\n".join(blocks)


@pytest.mark.filterwarnings("ignore::miscela.FitWarning")
@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    exec(compile(code_of(page), page.name, "exec"), {"__name__": "__main__"})


def test_the_limits_page_lists_just_the_refused_combinations():
    section = (ROOT / "docs" / "limits.md").read_text("utf-8").split("## Combinations")[1]
    rows = re.findall(r"^\| (.+?) \| (.+?) \|$", section.split("##")[0], re.MULTILINE)
    assert rows[1:] == list(UNSUPPORTED)
