"""Pickles and checkpoints that earlier releases wrote open whole, and carry on as they did."""

import importlib
import io
import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from promises import store

import miscela

pytestmark = pytest.mark.filterwarnings("ignore::miscela.FitWarning")

STORED = Path(__file__).with_name("stored")


def each(suffix):
    paths = sorted(STORED.glob(f"*/*{suffix}"))
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}-{path.stem}"
    )


def expected_of(path):
    return json.loads(path.with_name("expected.json").read_text())[path.name]


def check_answers(estimator, expected):
    found = store.answers(estimator)
    assert_allclose(found.pop("numbers"), expected["numbers"], rtol=1e-6, atol=1e-9)
    assert set(expected["attributes"]) <= set(found.pop("attributes"))
    assert found.items() <= expected.items()


@each(".pickle")
def test_a_pickle_predicts_and_learns_as_it_did(path):
    check_answers(pickle.loads(path.read_bytes()), expected_of(path))


@each(".npz")
def test_a_checkpoint_is_resumed(path, tmp_path):
    expected = expected_of(path)
    assert_allclose(store.resumed(path, tmp_path), expected, rtol=1e-8)
    afresh = store.checkpointed(path.stem, None, seed=1, max_iter=3)
    assert afresh != pytest.approx(expected, rel=1e-6)


def test_the_first_releases_checkpoint_with_noise_and_empty_rows_is_resumed(tmp_path):
    """Its noise had another density, so what is kept is the parameters and not their score."""
    path = shutil.copy(STORED / "0.1" / "noise" / "empty-rows.npz", tmp_path)
    with pytest.raises(miscela.InputError, match="other data or another model"):
        store.with_noise_and_empty_rows(path, max_iter=6, shift=0.01)
    with np.load(path) as file:
        saved = file["trace"]
    fit = store.with_noise_and_empty_rows(path, max_iter=6)
    assert_allclose(np.multiply(fit.lower_bounds_[:4], len(store.X)), saved[1:5])
    assert fit.log_likelihood_ > saved[-1]


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        if module.partition(".")[0] == "miscela":
            assert name in importlib.import_module(module).__all__
            assert module in ("miscela", "miscela.em")
        return super().find_class(module, name)


def test_a_new_pickle_names_nothing_private_and_loses_nothing():
    for _, estimator in store.estimators():
        copy = PublicOnly(io.BytesIO(pickle.dumps(estimator))).load()
        if (online := vars(estimator).get("_online")) and getattr(online, "early_rows", None):
            estimator._online = replace(online, early_rows=None)  # which a pickle must not hold
        assert store.answers(copy) == store.answers(estimator)


SETTINGS = """n_components covariance_type n_factors families criterion reg_covar tol param_tol
max_iter accelerate search n_init init_params assignment prior noise fixed dof start"""
GAUSSIAN = "floor floored ridge prior fixed_means fixed_covariances n_flat_directions censored"
MEASURE = "floor floored steps flat_columns shares_variance"
FAMILY_KEYS = {
    "full": [GAUSSIAN],
    "student": [f"{GAUSSIAN} dof"],
    "mixed": [GAUSSIAN, "", "pseudo_count"],
    "vmf": ["floor floored"],
    "with-gamma": [GAUSSIAN, MEASURE],
}


def test_the_keys_of_stored_state_stay_fixed():
    """Earlier pickles hold them, so a field may be renamed only if its key stays."""
    fitted = dict(store.estimators())
    for name, families in FAMILY_KEYS.items():
        state = fitted[name].__getstate__()["_online"]
        progress = "structure is_floored stats weight n_rows n_searched params early_rows"
        assert {*state} == {"settings", "floored", *progress.split()}
        assert {*state["settings"]} == {*SETTINGS.split()}
        model = state["floored"]
        assert {*model} == {"family", "noise_density", "hard", "fixed_weights", "noise_box"}
        assert sorted(map(sorted, model["family"])) == sorted(sorted(x.split()) for x in families)


def test_errors_and_the_results_of_em_are_pickled_by_their_public_names():
    result = miscela.em.Result(1.0, 0.0, None, [0.0], miscela.em.Stop.CONVERGED, 1)
    kept = [result, miscela.InputError, miscela.FitWarning]
    assert PublicOnly(io.BytesIO(pickle.dumps(kept))).load() == kept


@pytest.mark.parametrize("path", sorted(STORED.glob("0.1/[bk]*.pickle")), ids=lambda p: p.stem)
def test_an_old_pickle_opens_in_a_process_that_has_imported_nothing(path):
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).model_)"
    shown = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert shown.stdout.strip() == expected_of(path)["model"], shown.stderr
