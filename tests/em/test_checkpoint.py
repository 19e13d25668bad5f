import numpy as np
import pytest
from em.own_models import NORMALS_START, Normals, Share
from numpy.testing import assert_array_equal

from miscela import FitWarning, InputError, em

X = Share(3.0).simulate(500)


def interrupt(step):
    if step.iteration == 5:
        raise KeyboardInterrupt


@pytest.mark.parametrize("accelerate", [True, False])
def test_an_interrupted_fit_goes_on_from_where_it_was(accelerate, tmp_path):
    settings = {"accelerate": accelerate, "checkpoint": tmp_path / "fit.npz"}
    whole = em.fit(Normals(), X, NORMALS_START, accelerate=accelerate)
    with pytest.raises(KeyboardInterrupt):
        em.fit(Normals(), X, NORMALS_START, callback=interrupt, **settings)
    steps = []
    resumed = em.fit(Normals(), X, NORMALS_START, callback=steps.append, **settings)
    assert steps[0].iteration == 6
    assert_array_equal(resumed.trace[:6], whole.trace[:6])
    assert resumed.converged
    assert resumed.log_likelihood == pytest.approx(whole.log_likelihood, abs=1e-8)
    assert [path.name for path in tmp_path.iterdir()] == ["fit.npz"]


def test_max_iter_counts_the_saved_iterations(tmp_path):
    for max_iter in (4, 9):
        result = em.fit(Share(), X, 0.9, tol=0, max_iter=max_iter, checkpoint=tmp_path / "fit")
    assert result.n_passes == 6
    assert_array_equal(result.trace, em.fit(Share(), X, 0.9, tol=0, max_iter=9).trace)


def test_a_checkpoint_of_something_else_is_refused_and_kept(tmp_path):
    em.fit(Share(), X, 0.9, checkpoint=(path := tmp_path / "fit.npz"))
    saved = path.read_bytes()
    with pytest.raises(InputError, match="other data or another model"):
        em.fit(Share(), X + 1, 0.9, checkpoint=path)
    with pytest.raises(InputError, match="another shape"):
        em.fit(Normals(), X, NORMALS_START, checkpoint=path)
    assert path.read_bytes() == saved
    for content in (b"", b"x,y\n1,2\n", saved[:200]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="cannot be read as a checkpoint"):
            em.fit(Share(), X, 0.9, checkpoint=path)
        assert path.read_bytes() == content


def test_what_cannot_be_saved_fails_at_once(tmp_path):
    with pytest.raises(InputError, match="Cannot write"):
        em.fit(Share(), X, 0.9, checkpoint=tmp_path / "absent" / "fit.npz", callback=pytest.fail)
    model = Share()
    model.expect = lambda params, x: (0.0, np.ones(2))
    with pytest.raises(InputError, match="include a dict"):
        em.fit(model, X, {}, checkpoint=tmp_path / "fit.npz")


@pytest.mark.parametrize("has_hash", [True, False], ids=["now", "first release"])
def test_a_checkpoint_from_another_start_is_warned_of(has_hash, tmp_path, recwarn):
    em.fit(Share(), X, 0.9, checkpoint=(path := tmp_path / "fit.npz"))
    if not has_hash:
        with np.load(path) as file:
            saved = {name: file[name] for name in file if name != "origin"}
        np.savez(path, **saved)
    for _ in range(2):
        with pytest.warns(FitWarning, match="checkpoint .* another start"):
            em.fit(Share(), X, 0.2, checkpoint=path)
    assert em.fit(Share(), X, 0.9, checkpoint=path).converged
    assert not recwarn
