import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from rich.cells import cell_len

import miscela
from miscela.families.poisson import PoissonFamily
from miscela.models.model import Score
from miscela.report import grids, sentences
from miscela.report.findings import Holdout, PlotSample
from miscela.report.text import summary
from miscela.report.traits import Trait


def prose(analysis):
    return " ".join(str(analysis).split())


def test_the_answer_for_one_column_gives_the_groups_and_their_cutoff(heights):
    low, high = heights.model.means[:, 0]
    (cutoff,) = heights.model.cutoffs()
    assert prose(heights).startswith(
        f"The 934 rows fall into 2 overlapping groups, with height around {low:.1f} (55%) and "
        f"{high:.1f} (45%), and a cut-off at {cutoff:.1f}."
    )


def test_one_group_reads_no_evidence_and_a_typo_is_named():
    values = np.append(np.random.default_rng(0).normal(170, 7, 200).round(), 57)
    text = prose(miscela.fit(pl.DataFrame({"height": values}), k="1-2"))
    assert "no evidence of groups" in text
    assert "row 200: height is 57" in text


def test_the_table_holds_each_groups_figures_in_the_columns_units(penguins):
    model, lines = penguins.model, str(penguins).splitlines()

    def figures(label):
        line = next(line for line in lines if line.startswith(label))
        return np.array(re.findall(r"[\d.]+", line), float)

    np.testing.assert_allclose(figures("Share"), 100 * model.weights, atol=0.05)
    np.testing.assert_allclose(figures("Effective count"), 308 * model.weights, atol=0.05)
    means, spreads = figures("body_mass_g").reshape(-1, 2).T
    np.testing.assert_allclose(means, model.means[:, 3], atol=0.5)
    np.testing.assert_allclose(spreads**2, model.covariances[:, 3, 3], rtol=0.005)


@pytest.mark.parametrize("width", [50, 80])
def test_a_narrow_terminal_loses_no_figure(penguins, width):
    narrow, wide = (summary(penguins._findings, each) for each in (width, 200))
    assert max(map(len, narrow.splitlines())) <= width
    assert set(narrow.split()) == set(wide.split())


def test_wide_characters_keep_the_columns_aligned(heights):
    model = miscela.gaussian_mixture([0.5, 0.5], [64, 70], 6.0, ["身長の測定値"])
    table = summary(replace(heights._findings, model=model)).split("\n\n")[1].splitlines()[:-1]
    assert len(set(map(cell_len, table))) == 1


def test_of_many_columns_the_table_keeps_those_that_part_the_groups(heights):
    means = np.zeros((2, 3000))
    means[1, 2500] = 4
    model = miscela.gaussian_mixture([0.5, 0.5], means, np.ones((2, 3000)))
    grid = grids.groups(replace(heights._findings, model=model, sample=PlotSample(means)))
    assert ["x2500", "0.0 (1.0)", "4.0 (1.0)"] in grid.rows
    assert "30 of 3,000" in grid.note


def test_a_rate_near_zero_does_not_bring_a_dozen_digits():
    rates = np.array([6e-15, 3.2597])
    trait = Trait(0, "visits", PoissonFamily, np.full(2, 0.5), rates, np.sqrt(rates))
    assert trait.shown() == ["0.00", "3.26"]


def test_a_candidate_that_was_ruled_out_shows_no_score(heights):
    findings = heights._findings
    chosen = findings.choice.chosen
    collapsed = {**chosen, "n_components": 3, "bic": -1.0, "status": "collapsed: on one value"}
    choice = findings.choice._replace(
        candidates=[chosen, collapsed], statuses={collapsed["status"]: "collapsed"}
    )
    grid = grids.candidates(choice)
    assert [row[2:] for row in grid.rows] == [
        [f"{chosen['bic']:,.1f}", "0.0", "chosen"],
        ["", "", "collapsed"],
    ]


@pytest.mark.parametrize(
    ("held_score", "is_kmeans", "verdict"),
    [(4.0, False, "worse"), (4.0, True, "better"), (6.0, True, "worse"), (5.1, False, "about")],
)
def test_the_holdout_verdict_follows_the_direction_of_its_score(held_score, is_kmeans, verdict):
    check = Holdout(30, "chosen at random", 5.0, held_score, 0.2)
    assert f"describes them {verdict}" in next(
        sentences.holdout(check, Score(sign=-1 if is_kmeans else 1))
    )


def test_users_text_reaches_the_terminal_literally(hostile):
    text = str(hostile)
    assert text.replace("\n", "").isprintable()
    for literal in ["<script>alert(1)</script>", r"$x$ $\oops{$", r"[b]\x1b[31m", "{{ 7 * 7 }}"]:
        assert literal in text


def test_the_summary_does_not_load_what_only_pictures_need():
    code = "import sys, miscela.report.text; print(*{'matplotlib', 'jinja2'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code], text=True).strip()
