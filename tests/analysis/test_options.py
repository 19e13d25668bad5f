"""An option is declared once, and all that mentions it agrees with the declaration."""

import re
import shlex
import subprocess
import sys
from dataclasses import fields

import pytest
from typer.main import get_command

import miscela
from miscela.analysis.options import DECLARED, Options, flag_of
from miscela.analysis.repeating import repeat_command
from miscela.cli import app
from miscela.fitting.settings import CRITERIA
from miscela.models.centres import METRICS
from miscela.tables import ReadOptions

READING = {each.name: each.default for each in fields(ReadOptions)}


def described_by(function):
    """The names under Parameters and Other Parameters."""
    entries = re.findall(r"^ *([a-z_]+(?:, [a-z_]+)*) : ", function.__doc__, re.MULTILINE)
    return {name for entry in entries for name in entry.split(", ")} - {"data"}


def taken_by(*verbs):
    return {name for name, declared in DECLARED.items() if {*verbs} & {*declared.verbs}}


def test_the_docstrings_describe_just_the_declared_keywords():
    assert described_by(miscela.fit) == taken_by("fit", "kmeans")
    assert taken_by("fit", "kmeans", "cluster") == {*DECLARED}
    assert described_by(miscela.cluster) == taken_by("cluster") - {*READING}


def test_the_defaults_and_choices_are_those_of_the_layers_below():
    assert {name: getattr(Options, name) for name in READING} == READING
    for name, choices in ("criterion", CRITERIA), ("metric", ("auto", *METRICS)):
        with pytest.raises(miscela.InputError, match=f"one of {', '.join(choices)}, not"):
            Options.of("fit", {name: "other"})


@pytest.mark.parametrize("verb", ["fit", "kmeans", "cluster", "predict", "score"])
def test_a_command_has_the_flags_declared_for_it(verb):
    shown = {each.name for each in get_command(app).commands[verb].params}
    assert shown - {"model", "file", "as_json"} == taken_by(verb) - {"method"}


@pytest.mark.parametrize(
    ("call", "keywords", "verb"),
    [
        (miscela.cluster, {"lrt": True}, "cluster"),
        (miscela.cluster, {"checkpoint": "unused"}, "cluster"),
        (miscela.fit, {"lrt": True, "method": "kmeans"}, "kmeans"),
        (miscela.fit, {"family": "student", "method": "kmeans"}, "kmeans"),
        (miscela.fit, {"metric": "cosine"}, "fit"),
    ],
)
def test_a_call_refuses_what_is_declared_for_others(pair, call, keywords, verb):
    flag = flag_of(next(iter(keywords)))
    with pytest.raises(miscela.InputError, match=f"{flag} cannot be combined with {verb}"):
        call(pair, **keywords)


def test_the_repeat_command_parses_back_to_the_same_options():
    keywords = {"k": "2-4", "noise": True, "header": False, "missing": [-99, "?"], "holdout": 0.2}
    options = Options.of("fit", keywords)
    _, verb, *words = shlex.split(repeat_command("a file.csv", options))
    parsed = get_command(app).commands[verb].make_context(verb, words).params
    assert (parsed.pop("file"), parsed.pop("as_json")) == ("a file.csv", False)
    assert Options.of(verb, parsed) == options


def test_help_loads_no_numerical_library():
    script = "import sys, miscela.cli; sys.exit(bool({'numpy', 'polars'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["out", "save", "report", "rules", "checkpoint"])
def test_an_output_must_be_a_path(name):
    with pytest.raises(miscela.InputError, match=f"--{name} needs the name of a file, not True"):
        miscela.fit([[1.0], [2.0], [4.0]], 1, **{name: True})
