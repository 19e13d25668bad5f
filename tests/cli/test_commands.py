import html
import json
import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import miscela

COLUMNS = "bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g"
QUICK = "penguins.csv -k 3 --covariance full"
PROMISED = {
    *("n_rows", "columns", "n_components", "covariance_type", "log_likelihood", "n_parameters"),
    *("bic", "converged", "weights", "means", "warnings"),
}


def test_the_first_command_of_the_readme(run, folder):
    printed = run(f"fit penguins.csv -k 3 --columns {COLUMNS} --out groups.csv").stdout
    assert "Effective count" in printed
    rows = pl.read_csv("groups.csv")
    assert adjusted_rand_score(rows["species"], rows["group"]) >= 0.95
    given, written = ((folder / n).read_text().splitlines() for n in ("penguins.csv", "groups.csv"))
    assert all(new.startswith(old + ",") for old, new in zip(given, written, strict=True))


@pytest.mark.parametrize("command", [f"fit {QUICK}", "kmeans penguins.csv -k 3"])
def test_json_is_alone_on_standard_output_and_repeats(run, command):
    printed = run(f"{command} --json").stdout
    found = json.loads(printed)
    assert found.keys() >= PROMISED
    assert (found["n_rows"], found["n_components"], found["converged"]) == (344, 3, True)
    assert run(f"{command} --json").stdout == printed


def test_warnings_go_to_standard_error(run):
    result = run("kmeans penguins.csv -k 3")
    assert "Warning: Column 'body_mass_g'" in result.stderr
    assert "Warning" not in result.stdout


@pytest.mark.parametrize(
    ("command", "total"),
    [(f"fit {QUICK}", "log_likelihood"), ("kmeans penguins.csv -k 3", "inertia")],
)
def test_a_saved_model_predicts_and_scores_as_the_fit_did(run, command, total):
    fitted = json.loads(run(f"{command} --json --save model.json --out fitted.csv").stdout)
    pl.read_csv("penguins.csv").select(pl.all().reverse())[:, ::-1].write_parquet("other.parquet")
    run("predict model.json other.parquet --out predicted.parquet")
    expected = pl.read_csv("fitted.csv")
    predicted = pl.read_parquet("predicted.parquet").reverse()
    for name in expected.columns[8:]:
        np.testing.assert_allclose(predicted[name], expected[name], atol=1e-9)
    scored = json.loads(run("score model.json other.parquet --json").stdout)
    assert scored[total] == pytest.approx(fitted[total])
    assert f"{scored[total]:,.7g}" in run("score model.json penguins.csv").stdout


def test_a_model_without_names_takes_columns_by_position_or_as_told(run, folder):
    miscela.gaussian_mixture([0.5, 0.5], [[0.0], [9.0]], [[[1.0]], [[1.0]]]).save("model.json")
    (folder / "one.csv").write_text("size\n8.5\n0.5\n")
    (folder / "two.csv").write_text("size,other\n8.5,0.1\n0.5,9.1\n")

    def groups(arguments):
        printed = run(f"predict model.json {arguments}").stdout
        return pl.read_csv(printed.encode())["group"].to_list()

    assert groups("one.csv") == [1, 0]
    assert groups("two.csv --columns other") == [0, 1]
    assert "--columns" in run("predict model.json two.csv", status=2).stderr


def test_a_classifier_predicts_its_classes(run):
    rows = pl.read_csv("penguins.csv").drop_nulls("body_mass_g")
    fitted = miscela.DiscriminantAnalysis().fit(rows[COLUMNS.split(",")], rows["species"])
    fitted.model_.save("model.json")
    run("predict model.json penguins.csv --out predicted.csv")
    predicted = pl.read_csv("predicted.csv").drop_nulls("body_mass_g")["group_name"]
    assert predicted.to_list() == fitted.predict(rows[COLUMNS.split(",")]).tolist()


def test_a_new_category_is_a_warning(run, folder):
    run(f"fit {QUICK} --columns island,body_mass_g --save model.json")
    (folder / "new.csv").write_text("island,body_mass_g\nAtlantis,4000\nDream,3500\n")
    assert "Warning: The model has not seen 'Atlantis'" in run("predict model.json new.csv").stderr


def test_samples_follow_the_model(run):
    model = miscela.gaussian_mixture([0.2, 0.8], [[0.0], [9.0]], [[[1.0]], [[4.0]]], ["size"])
    model.save("model.json")
    run("sample model.json -n 20000 --with-groups --out new.csv")
    rows = pl.read_csv("new.csv")
    assert rows.shape == (20_000, 2)
    assert rows["group"].mean() == pytest.approx(0.8, abs=0.01)
    assert rows.filter(group=1)["size"].std() == pytest.approx(2, abs=0.05)
    first, again, other = (run(f"sample model.json -n 2 {x}").stdout for x in ("", "", "--seed 1"))
    assert first == again != other


def test_rows_can_be_piped_in_and_out(run, folder):
    text = (folder / "penguins.csv").read_text()
    result = run("fit - -k 3 --covariance full --out -", input=text)
    assert pl.read_csv(result.stdout.encode()).height == 344
    assert "Effective count" in result.stderr


def test_reading_options_reach_the_reader_and_the_report_repeats_them(run, folder):
    rows = "".join(f"{n % 7},5!{n * n % 11},25\n" for n in range(30))
    (folder / "odd file.txt").write_text(f"1!2\n{rows}-9!1,0\n4,0\n5!5\n", encoding="utf-16")
    reading = "--separator ! --decimal , --encoding utf-16 --no-header --skip-rows 1"
    reading += " --skip-footer 1 --missing -9 --pad-rows --quote ''"
    printed = run(f"fit 'odd file.txt' -k 1 --covariance diag {reading} --json --report r.html")
    found = json.loads(printed.stdout)
    assert found["n_rows"] == 32
    assert found["means"][0][0] == pytest.approx(np.mean([n % 7 + 0.5 for n in range(30)] + [4]))
    command = re.search(r"miscela (fit [^<]*)", (folder / "r.html").read_text())[1]
    assert run(html.unescape(command) + " --json").stdout == printed.stdout


def test_users_text_stays_text(run, folder):
    name = "[bold]$x$\x1b[2J"
    sizes = [*np.random.default_rng(0).normal(size=39), 1e3]
    pl.DataFrame({name: sizes, "note": ["=1+1", "plain"] * 20}).write_csv("odd.csv")
    result = run("fit odd.csv -k 1 --out out.csv", color=True)
    assert "[bold]$x$\\x1b[2J" in result.stdout
    assert "[bold]$x$\\x1b[2J" in result.stderr
    assert "\x1b" not in result.output + run("fit odd.csv --columns no", 2, color=True).output
    assert pl.read_csv("out.csv")["note"][0] == "'=1+1"


def test_a_checkpoint_is_resumed(run, folder):
    first, second = (json.loads(run(f"fit {QUICK} --checkpoint c.npz --json").stdout) for _ in "12")
    assert (folder / "c.npz").exists()
    assert second["log_likelihood"] == pytest.approx(first["log_likelihood"], abs=1e-3)


def test_a_cluster_gives_the_same_fit(run):
    from distributed import LocalCluster

    rows = pl.read_csv("penguins.csv")
    rows[7, "body_mass_g"] = 46_750
    rows.write_csv("penguins.csv")
    expected = json.loads(run(f"fit {QUICK} --json").stdout)
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **settings) as cluster:
        found = json.loads(
            run(f"fit {QUICK} --json --scheduler {cluster.scheduler_address}").stdout
        )
    np.testing.assert_allclose(found["means"], expected["means"], rtol=1e-9)
    assert found["typos"] == expected["typos"] != []


def test_a_row_with_no_value_has_no_distance(run):
    run("kmeans penguins.csv -k 3 --out out.csv")
    rows = pl.read_csv("out.csv")
    assert rows["distance"].is_null().equals(rows["body_mass_g"].is_null())


def test_a_tilde_is_the_home_folder_in_every_path(run, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(home := folder / "home"))
    home.mkdir()
    run("fit penguins.csv -k 2 --covariance full --out=~/a.csv --save=~/m.json")
    run("sample ~/m.json -n 5 --out=~/b.csv")
    assert sorted(path.name for path in home.iterdir()) == ["a.csv", "b.csv", "m.json"]
    assert "also an input" in run("fit home/a.csv --out=~/a.csv", 2).stderr


@pytest.mark.parametrize(
    ("command", "member", "shape"),
    [
        ("fit --covariance factor --n-factors 1", "loadings", (2, 4, 1)),
        ("fit --family vmf", "directions", (2, 4)),
        ("kmeans --metric cosine", "metric", ()),
    ],
)
def test_the_models_for_wide_data_are_fitted_saved_and_applied(run, command, member, shape):
    printed = run(f"{command} penguins.csv -k 2 --json --save model.json --out fitted.csv").stdout
    assert np.shape(json.loads(printed)[member]) == shape
    run("predict model.json penguins.csv --out predicted.csv")
    assert pl.read_csv("predicted.csv")["group"].equals(pl.read_csv("fitted.csv")["group"])
