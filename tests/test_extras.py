"""The advice on installing agrees with what the package declares."""

import re
import tomllib
from pathlib import Path

from miscela.extras import EXTRAS

ROOT = Path(__file__).parents[1]


def test_messages_and_the_manual_name_the_declared_packages():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert declared["optional-dependencies"] == {name: [x] for name, x in EXTRAS.items()}
    pages = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/*.md"))
    assert {*re.findall(r'"([\w\[\],-]+>=[0-9.]+)"', pages)} == {*EXTRAS.values()}
