"""Model files. Those in format_1/ must load in every later release, so never write them again."""

import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models.specimens import SPECIMENS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import miscela
from miscela import InputError
from miscela.covariance import STRUCTURES

KEPT = Path(__file__).parent / "format_1"
BILLS = pd.DataFrame({"bill_depth_mm": [18.7, 14.0, 19.5], "bill_length_mm": [39.1, 46.0, 51.0]})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture(scope="module")
def penguins(examples):
    table = pd.read_csv(examples / "penguins.csv")
    return table[table["bill_length_mm"].notna()]


def kept(name):
    return json.loads((KEPT / f"{name}.json").read_text())


def reloaded(model, path):
    model.save(path)
    return miscela.load(path)


def assert_same_answers(model, twin, rows, *methods):
    assert (type(twin), twin._schema, repr(twin)) == (type(model), model._schema, repr(model))
    for method in ("predict", *methods):
        assert_array_equal(getattr(twin, method)(rows), getattr(model, method)(rows))


def test_every_family_loads_to_the_same_bits(specimen, path):
    model, rows = specimen.model, specimen.table(specimen.codes(20, gaps=0.2))
    twin = reloaded(model, path)
    assert_same_answers(model, twin, rows, "predict_proba", "log_density", "typicality")
    assert_array_equal(twin.sample(5, seed=0), model.sample(5, seed=0))


def test_text_is_the_file_and_loads_to_the_same_model(specimen, path):
    specimen.model.save(path)
    text = specimen.model.dumps()
    assert text == path.read_text("utf-8")
    assert miscela.loads(text).dumps() == miscela.loads(text.encode()).dumps() == text


def test_a_blob_loads_and_text_is_not_taken_for_a_path():
    text = miscela.gaussian_mixture([1], [7.5], 1).dumps()
    assert miscela.loads(memoryview(text.encode())).dumps() == text
    with pytest.raises(InputError, match=r"^That is a model's text"):
        miscela.load(text)


def test_any_name_survives_as_text():
    names = ["größe", "lone \udc80"]
    text = miscela.gaussian_mixture([1], [[0, 0]], 1, names).dumps()
    assert miscela.loads(text.encode()).columns == names


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-20], "The text is not valid JSON"),
        (lambda text: text.replace("7.5", "7.6"), "The text was changed"),
        (lambda _: "model.json", r"read a file with miscela.load\(path\)"),
        (lambda _: None, "not NoneType"),
    ],
)
def test_damaged_text_is_refused(spoil, message):
    with pytest.raises(InputError, match=message):
        miscela.loads(spoil(miscela.gaussian_mixture([1], [7.5], 1).dumps()))


def test_marginals_and_conditionals_can_be_saved(specimen, path):
    rows = specimen.table(specimen.codes(5))
    first = {specimen.names[0]: rows[specimen.names[0]][0]}
    for model in (specimen.model.condition(first), specimen.model.marginal([1, 0])):
        assert_same_answers(model, reloaded(model, path), rows, "log_density")


@pytest.mark.parametrize("name", STRUCTURES)
@pytest.mark.parametrize("width", [1, 3])
def test_every_structure_loads_to_the_same_bits(name, width, penguins, path):
    rows = penguins.filter(regex="_mm").to_numpy()[:, :width]
    model = miscela.DiscriminantAnalysis(name).fit(rows, penguins["species"]).model_
    twin = reloaded(model, path)
    assert_same_answers(model, twin, rows, "predict_proba", "log_density")
    assert twin.mixture.covariance_type == name[:width]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("KMeans", {"n_clusters": 3}),
        ("GaussianMixture", {"n_components": 2, "noise": True}),
        ("StudentMixture", {"n_components": 2}),
        ("Mixture", {"n_components": 2}),
        ("BayesianGaussianMixture", {"n_components": 5}),
        ("DiscriminantAnalysis", {"n_components": 2}),
    ],
)
def test_a_loaded_model_predicts_as_its_estimator(name, settings, penguins, path):
    rows = penguins.filter(regex="bill|island|sex" if name == "Mixture" else "bill")
    fitted = getattr(miscela, name)(random_state=0, **settings).fit(rows, penguins["species"])
    twin = reloaded(fitted.model_, path)
    assert_array_equal(twin.predict(penguins), fitted.predict(rows))
    if name != "KMeans":
        assert_array_equal(twin.predict_proba(penguins), fitted.predict_proba(rows))
    assert path.stat().st_size < 3000  # too small to hold the rows


@pytest.mark.parametrize(
    "classes",
    [[-1, 7], [False, True], [1.0, 2.0], ["1", "2"], ['é"\n', "\ud800"], [2**62, 2**62 + 1]],
    ids=ascii,
)
def test_classes_keep_their_values_and_their_type(classes, path):
    rows = np.array([[0.0], [1.0], [5.0], [7.0]])
    model = miscela.DiscriminantAnalysis().fit(rows, np.repeat(classes, 2)).model_
    found = reloaded(model, path).predict(rows[1:3]).tolist()
    assert (found, type(found[0])) == (classes, type(classes[0]))


@pytest.mark.parametrize("name", ["gaussian", "student-tied-noise", "student-diagonal", "mixed"])
def test_mixtures_of_format_1_still_load(name):
    specimen, model = SPECIMENS[name], miscela.load(KEPT / f"{name}.json")
    codes = specimen.codes(10, gaps=0.2)
    assert_allclose(model.log_density(specimen.table(codes)), specimen.log_density(codes))


def weighted_densities(document):
    (part,) = document["parts"]
    laws = map(stats.multivariate_normal, part["means"], part["covariances"])
    return np.column_stack([law.pdf(BILLS[part["columns"]]) for law in laws]) * document["weights"]


@pytest.mark.parametrize(
    ("name", "groups"),
    [("clusters", "101011311121121111112110321113"), ("rules", "101011311021121111112110121113")],
)
def test_edited_clusters_and_rules_of_format_4_still_load(name, groups, examples):
    model = miscela.load(path := KEPT.with_name("format_4") / f"{name}.json")
    assert "".join(map(str, model.predict(pd.read_csv(examples / "next-month.csv")[:30]))) == groups
    assert model.group_names == [None, "Joined", None, None]
    assert model.dumps() == path.read_text("utf-8")


def test_a_bayesian_mixture_of_format_1_still_loads():
    found = miscela.load(KEPT / "bayesian.json").log_density(BILLS)
    assert_allclose(np.exp(found), weighted_densities(kept("bayesian")).sum(1))


def test_a_classifier_of_format_1_still_loads():
    model, document = miscela.load(KEPT / "classifier.json"), kept("classifier")
    joint = weighted_densities(document) @ np.eye(2)[document["group_classes"]]
    assert_allclose(model.predict_proba(BILLS), joint / joint.sum(1, keepdims=True))
    assert model.predict(BILLS).tolist() == [["female", "male"][at] for at in joint.argmax(1)]


def test_centres_of_format_1_still_load():
    offsets = BILLS.to_numpy()[:, None, ::-1] - kept("kmeans")["means"]
    found = miscela.load(KEPT / "kmeans.json").distances(BILLS)
    assert_allclose(found, np.linalg.norm(offsets, axis=2))


@pytest.mark.parametrize("file", sorted(KEPT.iterdir()), ids=lambda file: file.stem)
def test_what_is_written_is_still_format_1(file, path):
    miscela.load(file).save(path)
    assert json.loads(path.read_text()) == kept(file.stem)


def test_names_of_groups_of_format_1_still_load():
    model = miscela.load(KEPT / "named-groups.json")
    assert model.group_names == ["Adelie", "Chinstrap", "Gentoo"]
    assert model.predict(BILLS).tolist() == [0, 2, 1]
    for part in (model.marginal(0), model.condition({"bill_depth_mm": 18})):
        assert part.group_names == model.group_names


def test_a_file_may_be_laid_out_again_by_other_tools(path):
    text = json.dumps(kept("mixed"), sort_keys=True, indent="\t").replace("12.0", "12")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert repr(miscela.load(path)) == repr(SPECIMENS["mixed"].model)


def test_a_file_cut_short_anywhere_is_refused(path):
    text = (KEPT / "kmeans.json").read_bytes().rstrip()
    for length in range(1, len(text), 7):
        path.write_bytes(text[:length])
        with pytest.raises(InputError, match="may be cut short"):
            miscela.load(path)


def test_an_edit_is_refused_until_the_checksum_is_cleared(path):
    document = kept("gaussian")
    document["parts"][0]["means"][0][0] = 0.25
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="was changed after it was saved"):
        miscela.load(path)
    path.write_text(json.dumps(document | {"checksum": None}))
    assert miscela.load(path).means[0, 0] == 0.25


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99, "kind": "new"}, "format_version 99, which is newer.*Upgrade"),
        ({"format_version": "1"}, "format_version must be 1"),
        ({"format": "other"}, "not a miscela model file"),
        ({"kind": "forest"}, "kind is 'forest', not one of"),
        ({"group_names": list("abcd")}, "more names than there are groups"),
        ({"weights": [0.5, 0.3, 0.3]}, "weights must sum to 1"),
        ({"weights": [0.5, 0.5]}, r"parts\[0\].means must be an array of 2 by 3"),
        ({"extra": 1}, "'extra' is not a key of format 1"),
    ],
)
def test_a_refusal_names_the_fault(changes, message, path):
    path.write_text(json.dumps(kept("gaussian") | {"checksum": None} | changes))
    with pytest.raises(InputError, match=message):
        miscela.load(path)


def places(value, trail=()):
    """The way to every member of a document, and to the first item of each list of numbers."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*trail, key)
            yield from places(value[key], (*trail, key))
            if isinstance(value, list) and not isinstance(value[key], dict):
                break


@pytest.mark.parametrize("name", ["student-tied-noise", "mixed", "classifier", "kmeans"])
def test_any_mistaken_edit_gives_a_model_or_a_refusal(name, path):
    original, refused = kept(name) | {"checksum": None}, 0
    mistakes = [..., None, True, "x", -1, 0, 1e308, 10**400, float("nan"), [], [[1], 2], {}]
    for *way, key in places(original):
        for mistake in mistakes:
            parent = document = copy.deepcopy(original)
            for step in way:
                parent = parent[step]
            if mistake is ...:
                del parent[key]
            else:
                parent[key] = mistake
            path.write_text(json.dumps(document))
            try:
                assert repr(miscela.load(path))
            except InputError:
                refused += 1
    assert refused > 0.85 * len(mistakes) * len([*places(original)])


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"[1, 2]", b"{}", b"\x80\x04\x95"])
def test_other_files_are_not_models(content, path):
    path.write_bytes(content)
    with pytest.raises(InputError, match="not a miscela model file"):
        miscela.load(path)


def test_paths_that_cannot_be_used_are_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent"):
        miscela.load(tmp_path / "absent.json")
    with pytest.raises(InputError, match=r"Cannot write .*absent"):
        SPECIMENS["gaussian"].model.save(tmp_path / "absent" / "model.json")


def test_an_interrupted_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def write_half(draft, data):
        with draft.open("wb") as file:
            file.write(data[: len(data) // 2])
        raise KeyboardInterrupt

    SPECIMENS["gaussian"].model.save(path)
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(KeyboardInterrupt):
        SPECIMENS["mixed"].model.save(path)
    assert list(path.parent.iterdir()) == [path]
    assert len(miscela.load(path).columns) == 3
