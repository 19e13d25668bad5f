"""`ask`: two rows at a time are shown, and the user says whether they belong together."""

import sys

import polars as pl

from miscela.analysis.conditions import place
from miscela.analysis.steps import Step
from miscela.errors import InputError
from miscela.layout import TextTable, paragraph, screen_width, table
from miscela.report.describing import described_columns
from miscela.words import counted, exact, short

_MOST_COLUMNS, _LONGEST_TEXT = 12, 400
_ANSWERS = {
    **dict.fromkeys(["y", "yes"], "together"),
    **dict.fromkeys(["n", "no"], "apart"),
    **dict.fromkeys(["", "?", "d", "dont know", "do not know", "s", "skip"], "unsure"),
    **dict.fromkeys(["q", "quit"], "enough"),
}


def ask(step: Step, n_questions: int) -> Step:
    """The grouping after the answers. They are read from standard input, until it ends."""
    unsure: list[int] = []
    for turn in range(1, n_questions + 1):
        try:
            pair = step.question(unsure)
        except InputError as error:
            _say(str(error))
            break
        n_groups = counted(len(step.outcome.model.weights), "group")
        _say(f"\nQuestion {turn} of {n_questions} (now {n_groups})\n{_side_by_side(step, pair)}")
        if (answer := _answer()) == "enough":
            break
        if answer == "unsure":
            unsure += pair
        else:
            step = step.steer(**{answer: [pair]})
    return step


def _answer() -> str:
    while True:
        _say("Do they belong in one group? [y]es, [n]o, [d]on't know or [q]uit: ", end="")
        try:
            typed = " ".join(input().lower().replace("'", "").replace("’", "").split())
        except EOFError:
            return "enough"
        if typed in _ANSWERS:
            return _ANSWERS[typed]


def _side_by_side(step: Step, pair: tuple[int, int]) -> str:
    """With the columns in which the groups differ most, and any text."""
    job, width = step.job, screen_width()
    cells, start = dict[str, pl.DataFrame](), 0
    for own in job.dataset.file.batches():
        for row in (row for row in pair if 0 <= row - start < own.frame.height):
            cells[f"{place(own, row - start)} (position {row})"] = own.frame[row - start]
        if (start := start + own.frame.height) > max(pair):
            break
    model, text = step.outcome.model, job.choice.text
    shown = (job.dataset.names[at] for at in described_columns(model, _MOST_COLUMNS, bool(text)))
    rows = [[short(name), *(_shown(each[0, name]) for each in cells.values())] for name in shown]
    texts = (
        paragraph(f"{heading}: {short(str(each[0, text] or ''), _LONGEST_TEXT)}", width)
        for heading, each in cells.items()
        if text
    )
    return "\n".join(filter(None, [table(TextTable(["", *cells], rows), width), *texts]))


def _shown(cell: object) -> str:
    return exact(cell if cell is None or isinstance(cell, float) else str(cell))


def _say(text: str, end: str = "\n") -> None:
    """Standard output is kept for the result."""
    print(text, end=end, file=sys.stderr, flush=True)
