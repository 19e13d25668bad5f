"""With an empty cache, small work is done in NumPy, and gives what compiled code would."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from kernel_calls import standing_in
from numpy.testing import assert_allclose, assert_array_equal

import miscela
from miscela.fitting.search.cuts import best_cuts
from miscela.kernels import categorical, poisson

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")

MAIN = "from miscela.cli import main; main()"


@pytest.fixture
def with_empty_cache(tmp_path, examples):
    def run(*arguments):
        settings = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "cwd": examples}
        command = [sys.executable, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, **settings)

    return run


def test_a_small_fit_compiles_nothing_and_prints_what_a_later_run_does(
    with_empty_cache, tmp_path, examples
):
    command = "-m", "miscela", "fit", "penguins.csv", "-k", "3"
    first = with_empty_cache(*command)
    assert "is compiling" not in first.stderr
    assert not list(tmp_path.rglob("*.nbc"))
    compiled = "from miscela.kernels.stand_ins import account; account.compile_from_now_on()"
    later = [sys.executable, "-c", f"{compiled}; {MAIN}", *command[2:]]
    output = subprocess.check_output(later, cwd=examples, env=os.environ, text=True)
    assert first.stdout == output


SCRIPT = """
import numpy as np
from miscela.kernels import stand_ins
from miscela.kernels.mixing import Block
from miscela.kernels.nearest import dense

def report(n_rows):
    found = dense.distances(np.zeros((1, 2)), Block(np.tile([3.0, 4.0], (n_rows, 1))))
    assert (found == 5).all()
    print("kernel" if dense._distances.overloads else "stand-in")
"""


@pytest.mark.parametrize(
    "reason",
    ["report(100_000)", "stand_ins.account.seconds += 60; report(5)"],
    ids=["size", "time"],
)
def test_a_kernel_is_compiled_once_it_is_worth_it_and_then_kept(with_empty_cache, reason):
    first = with_empty_cache("-c", f"{SCRIPT}report(5); report(5); {reason}")
    assert first.stdout.split() == ["stand-in", "stand-in", "kernel"]
    assert with_empty_cache("-c", f"{SCRIPT}report(5)").stdout.split() == ["kernel"]


def test_a_command_that_lost_time_says_how_to_avoid_it(with_empty_cache):
    slow = "from miscela.kernels.stand_ins import account; account.seconds = 2"
    command = f"{slow}; {MAIN}", "kmeans", "heights.csv", "-k", "2"
    assert "miscela warm-up" in with_empty_cache("-c", *command).stderr


def penguins(examples, gaps=0.0):
    table = pl.read_csv(examples / "penguins.csv", null_values="NA")
    hidden = np.random.default_rng(0).random((len(table), table.width)) < gaps
    return table.select(
        pl.when(~pl.Series(own)).then(name)
        for name, own in zip(table.columns, hidden.T, strict=True)
    )


@pytest.mark.parametrize(
    ("gaps", "options"),
    [
        (0.0, {}),
        (0.1, {"k": 3, "covariance": "VVE"}),
        (0.1, {"k": 2, "columns": ["species", "island", "sex"]}),
        (
            0.0,
            {"k": 3, "columns": ["island", "bill_length_mm", "body_mass_g"], "covariance": "VVV"},
        ),
        (0.1, {"k": 3, "method": "kmeans"}),
    ],
    ids=["selection", "gaps", "categories", "mixed", "k-means"],
)
def test_a_seeded_fit_has_the_same_summary_by_both_paths(examples, gaps, options):
    table = penguins(examples, gaps)
    compiled = str(miscela.fit(table, **options))
    with standing_in():
        assert str(miscela.fit(table, **options)) == compiled


@pytest.mark.parametrize("d", [1, 2, 5, 20])
def test_groups_are_cut_alike(d):
    rng = np.random.default_rng(d)
    view = np.vstack([rng.exponential(size=(150, d)), rng.standard_t(3, (150, d))])
    arguments = view, rng.random(300), np.repeat([0, 1, -1, 3, 4], [100, 50, 20, 129, 1]), 5
    promises, leaves = best_cuts(*arguments)
    assert np.flatnonzero(promises).tolist() == [0, 1, 3]
    with standing_in():
        plain = best_cuts(*arguments)
    assert_allclose(plain[0], promises, 1e-9)
    assert_array_equal(plain[1], leaves)


def test_passes_over_categories_and_counts_agree():
    rng, offsets = np.random.default_rng(0), np.array([0, 2, 6, 9])
    rows = np.where(rng.random((40, 3)) < 0.2, np.nan, rng.integers(4, size=(40, 3)))
    shares, chances = rng.random((40, 2)), rng.random((2, 9)).round(1)

    def outcomes():
        return (
            categorical.log_densities(chances, offsets, rows),
            categorical.count(offsets, rows, shares),
            poisson.log_densities(chances[:, :3].copy(), 100 * rows),
        )

    compiled = outcomes()
    with standing_in():
        for plain, expected in zip(outcomes(), compiled, strict=True):
            assert_allclose(plain, expected, 1e-12)


def test_the_loop_for_ones_own_model_does_not_load_numba(with_empty_cache):
    loaded = with_empty_cache("-c", "import sys, miscela.em; print('numba' in sys.modules)")
    assert loaded.stdout.strip() == "False"
