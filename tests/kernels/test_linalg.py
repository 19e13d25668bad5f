import numpy as np
import pytest

from miscela.covariance.rotations import _decompose, decompose


@pytest.mark.parametrize("d", [1, 2, 3, 8, 33])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
@pytest.mark.parametrize("decompose", [_decompose, decompose], ids=["compiled", "python"])
def test_eigenpairs_agree_with_lapack(d, scale, decompose):
    roots = np.random.default_rng(d).normal(size=(3, d, 2 * d))
    matrices = np.concatenate([roots @ roots.mT, [np.eye(d), np.diag(1.0 + np.arange(d) // 2)]])
    values, axes = decompose(scale * matrices)
    np.testing.assert_allclose(values / scale, np.linalg.eigvalsh(matrices)[:, ::-1], rtol=1e-11)
    np.testing.assert_allclose(axes @ axes.mT, np.broadcast_to(np.eye(d), axes.shape), atol=1e-13)
    np.testing.assert_allclose((axes.mT * (values / scale)[:, None]) @ axes, matrices, atol=1e-11)
