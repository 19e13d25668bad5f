"""How the cost of a fit grows: with threads, size and features, and in memory."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import page
import speed_peers as peers
from speed_cases import DISTINCT, Case, apart, fastest

_BASE = Case("full", "float64", 500_000, 8, 16)
_FEATURED = Case("full", "float64", 200_000, 8, 8)
_FEATURE_AIMS = {"Sample weights": 1.2, "Student-t": 2, "10% of cells missing": 5}
_MOST_GROWTH = 12  # for ten times the work
_STATUS = Path("/proc/self/status")


def scaling(options):
    base, threads = _BASE.scaled(options.scale), options.threads
    changes = {
        "Two threads, not one": (base, 1, base, 2),
        "Ten times the rows": (base, threads, base.scaled(10), threads),
        "Ten times the components": (base, threads, base._replace(k=10 * base.k), threads),
    }
    rows = []
    for name, (first, its_threads, second, other_threads) in changes.items():
        before, after = (
            apart(peers.miscela, case, threads=count)[0]
            for case, count in ((first, its_threads), (second, other_threads))
        )
        if first == second:
            verdict = page.judged(
                f"{before / after:.2f}× as fast (aim 1.7×)", before >= 1.7 * after
            )
        else:
            verdict = page.judged(f"{after / before:.1f}× as long", after <= _MOST_GROWTH * before)
        rows.append([name, page.duration(before), page.duration(after), verdict])
    return page.table([f"From {base}", "Before", "After", "Ratio"], rows)


def features(options):
    case = _FEATURED.scaled(options.scale)
    plain, *others = apart(_time_features, case, threads=options.threads)
    rows = [["None", page.duration(plain), ""]]
    for (name, aim), seconds in zip(_FEATURE_AIMS.items(), others, strict=True):
        verdict = page.judged(f"{seconds / plain:.2f}× (aim {aim}×)", seconds <= aim * plain)
        rows.append([name, page.duration(seconds), verdict])
    return page.table([f"Feature, on {case}", "One iteration", "Cost"], rows)


def _time_features(case, threads):
    import miscela

    (rows, start), rng = case.draw(), np.random.default_rng(1)
    gaussian, student = (
        case.estimator(library, start, n_jobs=threads)
        for library in (miscela.GaussianMixture, miscela.StudentMixture)
    )
    fits = [
        partial(gaussian.fit, rows),
        partial(gaussian.fit, rows, sample_weight=rng.uniform(0.5, 2, len(rows))),
        partial(student.fit, rows),
        partial(gaussian.fit, np.where(rng.random(rows.shape) < 0.1, np.nan, rows)),
    ]
    # In turns, so that a slow spell of the machine falls on all alike.
    rounds = [[fastest(fit, 0.2)[0] for fit in fits] for _ in range(5)]
    return np.min(rounds, axis=0) / case.n_iterations


def memory(options):
    if not _STATUS.exists():
        return "Memory is measured only on Linux."
    large = Case("full", "float64", 2_000_000, 8, 16, DISTINCT).scaled(options.scale)
    works = {
        "Given start": large,
        "Given start, many components": large._replace(k=512).scaled(0.25),
        "Default fit": large,
        "Default k-means": large._replace(model="k-means", k=512).scaled(0.25),
    }
    rows = []
    for name, case in works.items():
        size, extra = apart(
            _measure_memory, case, name.startswith("Given"), threads=options.threads
        )
        aim = 100 + size / 10
        verdict = page.judged(f"{extra:.0f} MB (aim {aim:.0f} MB)", extra < aim)
        rows.append([f"{name}: {case}", f"{size:.0f} MB", verdict])
    return page.table(["Work", "Input", "Extra memory at the peak"], rows)


def _measure_memory(case, is_given, threads):
    import miscela

    rows, start = case.draw()
    library = miscela.KMeans if case.model == "k-means" else miscela.GaussianMixture
    library(2).fit(rows[:50_000])  # The code itself is not counted.
    estimator = case.estimator(library, start) if is_given else library(case.k, random_state=0)
    _STATUS.with_name("clear_refs").write_text("5")  # Forgets the peak so far.
    before = _megabytes("VmRSS")
    estimator.set_params(n_jobs=threads).fit(rows)
    return rows.nbytes / 1e6, _megabytes("VmHWM") - before


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+) kB", _STATUS.read_text())[1]) * 1024 / 1e6
