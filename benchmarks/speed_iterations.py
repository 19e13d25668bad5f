"""An iteration through `fit`, beside the peers."""

import math
import sys
from typing import NamedTuple

import numpy as np
import page
import speed_peers as peers
from speed_cases import Case, apart, fastest
from speed_chart import draw_chart

from miscela.kernels.strips import REGISTER_BITS

MIXTURES = {  # with the least speed-ups that we aim for
    Case("full", "float64", 1_000_000, 2, 8): {"scikit-learn": 50, "oneDAL": 3},
    Case("full", "float64", 500_000, 8, 16): {"scikit-learn": 30, "oneDAL": 3},
    Case("full", "float64", 200_000, 16, 32): {"scikit-learn": 20, "oneDAL": 3},
    Case("full", "float64", 50_000, 64, 16): {"scikit-learn": 6, "oneDAL": 3},
    Case("full", "float64", 20_000, 256, 8): {"scikit-learn": 2},
    Case("diag", "float32", 200_000, 39, 256): {"scikit-learn": 8},
    Case("tied", "float64", 200_000, 32, 32): {"scikit-learn": 15},
}
KMEANS = {
    Case("k-means", "float32", 1_000_000, 3, 16): 3,
    Case("k-means", "float32", 500_000, 16, 64): 3,
    Case("k-means", "float32", 100_000, 128, 256): 1.5,
}
_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
_MCLUST_SHARE, _MCLUST_COLUMNS = 0.025, 64  # With more rows or columns it takes many minutes.
_RATE_COLUMNS, _RATE_AIM = 64, 0.7
# On the root mean square difference in the means. Rounding sends a few rows of k-means to another
# centre, and every later iteration magnifies that.
_TOLERANCES = {"float64": 1e-8, "float32": 1e-3, "k-means": 0.05}


class Race(NamedTuple):
    """Seconds for an iteration."""

    case: Case
    ours: float
    avx2: float | None
    peers: dict[str, float]
    difference: float

    def own_cells(self):
        return [self.case, page.duration(self.ours), page.duration(self.avx2) if self.avx2 else ""]

    def peer_cell(self, name, aim=None):
        if name not in self.peers:
            return ""
        ratio = self.peers[name] / self.ours
        text = f"{page.duration(self.peers[name])}, {page.figure(ratio)}×"
        return text if aim is None else page.judged(f"{text} (aim {aim}×)", ratio >= aim)


def mixtures(options):
    names = [name for name in ("scikit-learn", "oneDAL", "mclust") if name in options.peers]
    races, rows = [], []
    for case, aims in MIXTURES.items():
        takes = {"oneDAL": case.model == "full", "mclust": case.n_columns <= _MCLUST_COLUMNS}
        able = [name for name in names if takes.get(name, True)]
        race = _race(case.scaled(options.scale), able, options.threads)
        cells = [race.peer_cell(name, aims.get(name)) for name in names]
        races.append(race)
        rows.append([*race.own_cells(), *cells, f"{race.difference:.0e}"])
    if options.write:
        draw_chart(races, page.PAGE.with_name("speed.svg"))
    table = page.table(["Work", "miscela", "with AVX2", *names, "Difference"], rows)
    wide = next(race for race in races if race.case.n_columns == _RATE_COLUMNS)
    return f"{table}\n\n{_compare_rates(wide, options.threads)}"


def kmeans(options):
    names = [name for name in ("scikit-learn", "oneDAL", "faiss") if name in options.peers]
    rows = []
    for case, aim in KMEANS.items():
        race = _race(case.scaled(options.scale), names, options.threads)
        best = min(race.peers, key=race.peers.get, default=None)
        cells = [race.peer_cell(name, aim if name == best else None) for name in names]
        rows.append([*race.own_cells(), *cells, f"{race.difference:.0e}"])
    return page.table(["Work", "miscela", "with AVX2", *names, "Difference"], rows)


def _race(case, names, threads):
    def run(function, part=case, **settings):
        seconds, means = apart(function, part, threads=threads, **settings)
        return seconds * case.n_rows / part.n_rows, means

    def check(name, theirs, ours):
        difference = math.sqrt(np.mean((theirs - ours) ** 2))
        if not difference < _TOLERANCES.get(case.model, _TOLERANCES[case.dtype]):
            raise RuntimeError(f"On {case}, the means of {name} differ by {difference:.1e}.")
        return difference

    print(f"Timing {case}", file=sys.stderr)
    ours, means = run(peers.miscela)
    avx2, times, differences = None, {}, [0.0]
    if REGISTER_BITS > 256:
        avx2, narrower = run(peers.miscela, environment=_AVX2)
        check("the AVX2 kernels", narrower, means)
    for name in names:
        part = case.scaled(_MCLUST_SHARE) if name == "mclust" else case
        times[name], theirs = run(peers.PEERS[name], part)
        reference = means if part == case else run(peers.miscela, part)[1]
        differences.append(check(name, theirs, reference))
    return Race(case, ours, avx2, times, max(differences))


def _compare_rates(race, threads):
    _, _, n_rows, n_columns, k, _ = race.case
    ours = 2 * (n_columns + 1) * (n_columns + 2) * n_rows * k / race.ours
    peak = apart(_matrix_product_rate, threads=threads)
    share = page.judged(f"{ours / peak:.0%} (aim {_RATE_AIM:.0%})", ours >= _RATE_AIM * peak)
    return (
        f"With {n_columns} columns, counting 2(d + 1)(d + 2) operations for each row and component,"
        f" a fit runs at {ours / 1e9:.0f} GFLOP/s. That is {share} of the {peak / 1e9:.0f} GFLOP/s"
        " of NumPy's matrix product."
    )


def _matrix_product_rate(threads, side=2048):
    left, right, product = np.random.default_rng(0).random((3, side, side))
    return 2 * side**3 / fastest(lambda: np.matmul(left, right, out=product), 2)[0]
