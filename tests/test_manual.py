"""The manual's examples run, and what it lists is what the code does."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from miscela.cli import app
from miscela.cli.examples import EXAMPLES
from miscela.fitting.support import UNSUPPORTED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def examples_of(page):
    """Its Python blocks and its `miscela` commands, in order."""
    for language, code in blocks_of(page):
        if language == "python":
            yield language, code
        elif language == "sh":
            lines = code.replace("\\\n", "").splitlines()
            found = (re.match(r"(?:uv run )?miscela (.*)", line) for line in lines)
            yield from ((language, each[1]) for each in found if each)


def run(command):
    arguments = shlex.split(command, comments=True)
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{command}: {result.output}"
    return result.output


@pytest.fixture
def clone(examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::miscela.FitWarning")
@pytest.mark.parametrize("page", [x for x in PAGES if any(examples_of(x))], ids=lambda x: x.name)
def test_a_pages_examples_run_in_order(page, clone):
    names = {"__name__": "__main__"}
    for language, code in examples_of(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            run(code)


def test_no_example_is_in_a_block_that_would_not_be_run():
    for page in PAGES:
        for language, code in blocks_of(page):
            if language not in ("python", "sh"):
                assert not re.search(r"^(\$ |uv run )?miscela |^import ", code, re.MULTILINE), page


def test_the_readme_shows_real_output(clone):
    text = PAGES[0].read_text("utf-8")
    shown = re.findall(r"```sh\nuv run miscela (.*)\n```\n\n```text\n([^`]*)```", text)
    assert [command.split()[0] for command, _ in shown] == ["cluster", "fit"]
    for command, output in shown:
        printed = " ".join(run(command).split())
        for piece in re.split(r"\n|\.\.\.", output):
            assert " ".join(piece.split()) in printed


def test_each_commands_help_ends_with_examples_that_run(clone, monkeypatch):
    monkeypatch.chdir("examples")
    assert set(EXAMPLES) == set(get_command(app).commands)
    for command, examples in EXAMPLES.items():
        shown = " ".join(run(f"{command} --help").split())
        for arguments in examples:
            assert f"miscela {command} {arguments}".strip() in shown
            run(f"{command} {arguments}")


def test_the_limits_page_lists_just_the_refused_combinations():
    section = (ROOT / "docs" / "limits.md").read_text("utf-8").split("## Combinations")[1]
    rows = re.findall(r"^\| (.+?) \| (.+?) \|$", section.split("##")[0], re.MULTILINE)
    assert rows[1:] == list(UNSUPPORTED)
