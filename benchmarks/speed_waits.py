"""What a user waits for: default fits, predictions and the command line."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

import page
from speed_cases import DISTINCT, Case, apart, fastest, timed

_DEFAULT_FITS = {  # with the greatest share of scikit-learn's time that we aim for
    Case("full", "float64", 200_000, 9, 15, 10.6): 0.067,
    Case("full", "float64", 200_000, 9, 15, 5.1): 0.125,
    Case("full", "float64", 200_000, 9, 15, 3.0): 0.25,
    Case("k-means", "float32", 500_000, 16, 64, DISTINCT): 1,
    Case("k-means", "float32", 500_000, 16, 64): 1,
}
_SEEDS = range(3)
_PREDICTED = Case("full", "float64", 500_000, 8, 16)
_COMMAND = Path(sysconfig.get_path("scripts"), "miscela")
_FIT = [_COMMAND, "fit", page.ROOT / "examples" / "penguins.csv"]
_NUMERICAL = {"matplotlib", "numba", "numpy", "pandas", "polars", "scipy", "sklearn"}


def defaults(options):
    rows = []
    for case, aim in _DEFAULT_FITS.items():
        case = case.scaled(options.scale)
        (ours, our_score), (theirs, their_score) = (
            apart(_fit_by_default, case, is_ours, threads=options.threads)
            for is_ours in (True, False)
        )
        share, gain = ours / theirs, our_score - their_score
        rows.append(
            [
                f"{case}, {case.separation:g} apart",
                page.duration(ours),
                page.duration(theirs),
                page.judged(f"{share:.3f} (aim {aim})", share <= aim),
                page.judged(f"{gain:+,.1f}", gain >= 0),
            ]
        )
    return page.table(["Work", "miscela", "scikit-learn", "Share of its time", "Gain"], rows)


def _classes(is_ours, threads):
    from sklearn import cluster, mixture

    import miscela

    if is_ours:
        return [partial(each, n_jobs=threads) for each in (miscela.GaussianMixture, miscela.KMeans)]
    return mixture.GaussianMixture, cluster.KMeans


def _fit_by_default(case, is_ours, threads):
    """The mean time over seeds, and the mean total log-likelihood or minus the inertia."""
    rows, _ = case.draw()
    library = _classes(is_ours, threads)[case.model == "k-means"]
    library(case.k, random_state=0).fit(rows[: len(rows) // 10] if is_ours else rows[:2000])
    seconds = score = 0
    for seed in _SEEDS:
        elapsed, fitted = timed(partial(library(case.k, random_state=seed).fit, rows))
        seconds += elapsed
        if case.model == "k-means":
            errors = rows - fitted.cluster_centers_.astype(float)[fitted.labels_]
            score -= (errors**2).sum()
        else:
            score += fitted.score_samples(rows).sum()
    return seconds / len(_SEEDS), score / len(_SEEDS)


def predictions(options):
    case = _PREDICTED.scaled(options.scale)
    ours, theirs = (
        apart(_predict, case, is_ours, threads=options.threads) for is_ours in (True, False)
    )
    rows = []
    for (method, n_rows), (seconds, answer) in ours.items():
        peer, expected = theirs[method, n_rows]
        if abs(answer - expected).max() > 1e-8:
            raise RuntimeError(f"The two libraries disagree in {method}.")
        ratio, aim = peer / seconds, 10 if n_rows > 1 else 1
        verdict = page.judged(f"{page.figure(ratio)}× (aim {aim}×)", ratio >= aim)
        rows.append([f"`{method}`", f"{n_rows:,}", *map(page.duration, (seconds, peer)), verdict])
    return page.table(["Method", "Rows", "miscela", "scikit-learn", "Speed-up"], rows)


def _predict(case, is_ours, threads):
    rows, start = case.draw()
    fitted = case.estimator(_classes(is_ours, threads)[0], start).fit(rows[:10_000])
    return {
        (method, len(part)): fastest(partial(getattr(fitted, method), part), 0.5)
        for part in (rows, rows[:1])
        for method in ("predict", "score_samples")
    }


def command_line(options):
    with tempfile.TemporaryDirectory() as folder:
        # Installers compile to bytecode, so the first calls here do that, untimed.
        environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}

        def run(command, **settings):
            piped = {"capture_output": True, "text": True, "check": True}
            return subprocess.run(command, env=environment | settings, **piped).stderr

        small, importing = [*_FIT, "-k", "3", "--covariance", "full"], "import sklearn.mixture"
        for command in [_COMMAND, "warm-up"], small, _FIT, [sys.executable, "-c", importing]:
            run(command)
        rows = []
        for name, command, aim in (
            ("-k 3 --covariance full", small, 2.5),
            ("-k 3", [*_FIT, "-k", "3"], 2.5),
            ("with no options", _FIT, 4),
        ):
            cold = min(
                timed(partial(run, command, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)))[0]
                for _ in range(3)
            )
            warm = fastest(partial(run, command), 4)[0]
            verdict = page.judged(f"{cold / warm:.1f}× (aim {aim}×)", cold <= aim * warm)
            rows.append([name, cold, warm, verdict])
        peer = fastest(partial(run, [sys.executable, "-c", importing]), 6)[0]
        helping = fastest(partial(run, [_COMMAND, "--help"]))[0]
        imports = run([_COMMAND, "--help"], PYTHONPROFILEIMPORTTIME="1").split()
    ratio, loaded = rows[0][2] / peer, sorted(_NUMERICAL.intersection(imports))
    verdict = page.judged(f"{ratio:.2f}× (aim 1.5×)", ratio <= 1.5)
    rows = [[name, *map(page.duration, times), slower] for name, *times, slower in rows]
    heads = ["`miscela fit examples/penguins.csv`", "First run ever", "After `warm-up`", "Ratio"]
    return (
        page.table(heads, rows) + f"\n\nOnce warmed up, the first takes {verdict}"
        f' as long as `python -c "{importing}"`, which takes {page.duration(peer)}.'
        f" `miscela --help` takes {page.duration(helping)} and loads"
        f" {page.judged(', '.join(loaded) or 'no numerical library', not loaded)}."
    )
