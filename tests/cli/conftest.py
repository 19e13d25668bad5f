import shlex
import shutil

import pytest
from typer.testing import CliRunner

from miscela.cli import app


@pytest.fixture
def folder(examples, tmp_path, monkeypatch):
    """The working folder, which holds the penguins and nothing else."""
    shutil.copy(examples / "penguins.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(folder):
    def run(command, status=0, **arguments):
        result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False, **arguments)
        assert result.exit_code == status, result.output
        return result

    return run
