"""Time an iteration on a PyTorch device, beside the EM that one would write in PyTorch.

uv run --with torch python benchmarks/device.py [--device cuda] [--scale 1]
"""

import argparse
import math
import warnings
from functools import partial

import numpy as np
import page
import torch
from speed_cases import Case, fastest

import miscela
from miscela.data.device import DeviceRows

CASES = [
    Case("full", "float64", 5_000_000, 3, 8),
    Case("full", "float64", 2_000_000, 16, 16),
    Case("full", "float32", 2_000_000, 16, 16),
    Case("full", "float64", 200_000, 100, 50),
    Case("diag", "float64", 1_000_000, 64, 64),
    Case("k-means", "float32", 2_000_000, 64, 256),
]
_FEW, _MANY = 2, 10  # iterations: the difference leaves out what a fit does once
_AGREEMENT = {"float64": 1e-7, "float32": 2e-2}


def ours(case, rows, start, n_iterations):
    if case.model == "k-means":
        estimator = case.estimator(miscela.KMeans, start)
    else:
        estimator = case.estimator(miscela.GaussianMixture, start, accelerate=False)
    # A tensor in main memory would otherwise go to the compiled kernels.
    return estimator.set_params(max_iter=n_iterations).fit(DeviceRows(rows)).model_.means


def plain_mixture(case, rows, start, n_iterations):
    """In the rows' precision, one component at a time, and with no test of convergence."""
    (k, d), like = start.shape, {"dtype": rows.dtype, "device": rows.device}
    is_full, means = case.model == "full", torch.as_tensor(start, **like)
    weights = torch.full((k,), 1 / k, **like)
    covariances = torch.eye(d, **like).repeat(k, 1, 1) if is_full else torch.ones(k, d, **like)
    for _ in range(n_iterations):
        if is_full:
            roots = torch.linalg.cholesky(covariances)
            whiteners, spreads = roots.inverse().mT, roots.diagonal(0, 1, 2)
            white = ((rows - mean) @ each for mean, each in zip(means, whiteners, strict=True))
            squares = torch.stack([each.square().sum(1) for each in white], 1)
        else:
            precisions, spreads = 1 / covariances, covariances.sqrt()
            squares = rows.square() @ precisions.T - 2 * rows @ (means * precisions).T
            squares += (means.square() * precisions).sum(1)
        peaks = weights.log() - spreads.log().sum(1) - d / 2 * math.log(2 * math.pi)
        shares = torch.softmax(peaks - squares / 2, 1).T
        counts = shares.sum(1, keepdim=True)
        shares /= counts
        weights, means = counts[:, 0] / len(rows), shares @ rows
        if is_full:
            pairs = zip(shares, (rows - mean for mean in means), strict=True)
            covariances = torch.stack([(own * offsets.T) @ offsets for own, offsets in pairs])
        else:
            covariances = shares @ rows.square() - means.square()
    return means.cpu().numpy()


def plain_kmeans(case, rows, start, n_iterations):
    centres = torch.as_tensor(start, device=rows.device)
    for _ in range(n_iterations):
        labels = (centres.square().sum(1) - 2 * rows @ centres.T).argmin(1)
        sums = torch.zeros_like(centres).index_add_(0, labels, rows)
        centres = sums / labels.bincount(minlength=case.k)[:, None]
    return centres.cpu().numpy()


def one_iteration(fit):
    """Its time, and the means after a few. They come to the host, so the device is waited for."""
    fit(1)  # may compile
    (few, means), (many, _) = (fastest(partial(fit, count)) for count in (_FEW, _MANY))
    return (many - few) / (_MANY - _FEW), means


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of rows")
    options = parser.parse_args()
    if options.device.type == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. To try the benchmark: --device cpu --scale 0.01")
    warnings.simplefilter("ignore")  # A fixed number of iterations is not convergence.
    table = []
    for case in (case.scaled(options.scale) for case in CASES):
        rows, start = case.draw()
        rows = torch.as_tensor(rows, device=options.device)
        (seconds, found), (peer, expected) = (
            one_iteration(partial(fit, case, rows, start))
            for fit in (ours, plain_kmeans if case.model == "k-means" else plain_mixture)
        )
        if not np.abs(found - expected).mean() <= _AGREEMENT[case.dtype]:
            raise RuntimeError(f"The two disagree on {case}.")
        table.append([case, *map(page.duration, (seconds, peer)), f"{peer / seconds:.2f}×"])
    is_cuda = options.device.type == "cuda"
    name = torch.cuda.get_device_name(options.device) if is_cuda else options.device
    print(f"One iteration on {name}, with PyTorch {torch.__version__}\n")
    print(page.table(["Work", "miscela", "Plain PyTorch", "Speed-up"], table))


if __name__ == "__main__":
    main()
