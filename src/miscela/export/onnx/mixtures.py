"""Centres and mixtures as ONNX graphs.

Components are taken one at a time, so that memory grows only with the rows. Each subtracts its
mean first, which keeps every digit far from the origin.
"""

from itertools import count

import numpy as np
import onnx

from miscela.arrays import Array
from miscela.export.forms import behind_forms
from miscela.export.onnx.graph import CELLS, OnnxGraph
from miscela.export.rules import BayesRule, ClassLabels, GaussianTerm, NearestCentre

_REFUSED = "is_refused = Identity(is_infinite)"
_AS_GIVEN = "rows = Identity(cells)"
_AS_LATENT = """
    latent = Concat <axis = 1> ({})
    rows = Where(gaps, no_value, latent)
"""
# A row with no direction becomes NaN, and so goes to the first centre like any empty row.
_AS_DIRECTIONS = """
    scaled = Div(filled, peaks)
    lengths = ReduceL2 <axes = [1]> (scaled)
    rows = Div(scaled, lengths)
    any_observed = ReduceMax <axes = [1]> (observed)
    is_partial = Greater(any_observed, all_observed)
    is_refused = Or(is_infinite, is_partial)
"""
_WHITEN_COLUMNS = "whitened = Mul(offsets, whitener)"
_WHITEN_ROWS = "whitened = MatMul(offsets, whitener)"
_WHITEN_FACTORS = """
    scaled_offsets = Mul(offsets, whitener)
    scores = Gemm <transB = 1> (scaled_offsets, scorer)
    explained = MatMul(scores, loading)
    residuals = Sub(scaled_offsets, explained)
    whitened = Concat <axis = 1> (residuals, scores)
"""

# With correlated columns, a gap is integrated out. That is a least-squares problem: the squared
# distance is what remains of `target` beside the span of `basis`, whose volume enters the density.
_INTEGRATE_GAPS = """
    is_incomplete = Less(all_observed, half)
    incomplete_flags = Squeeze(is_incomplete, axis_1)
    found = NonZero(incomplete_flags)
    places = Transpose(found)
    n_incomplete = Size(places)
    has_incomplete = Greater(n_incomplete, first)
    squares = If (has_incomplete) <then_branch = integrate () => (double[N, K] mended) {{
        their_rows = GatherND(rows, places)
        their_gaps = GatherND(gaps, places)
        their_squares = Scan <num_scan_inputs = 2, body = one_row (double[D] row, bool[D] gap)
            => (double[K] row_squares) {{
            row_offsets = Sub(row, means)
            seen_offsets = Where(gap, zero, row_offsets)
            {problem}
            basis_shape = Shape(basis)
            rank = Gather(basis_shape, second)
            spent, remainder, log_volumes = Loop (rank, "", basis, target, base_volumes) <
                body = gram_schmidt (int64 step, bool going, double[K, M, P] vectors,
                    double[K, 1, P] rest, double[K] volumes)
                => (bool still_going, double[K, M, P] next_vectors, double[K, 1, P] next_rest,
                    double[K] next_volumes) {{
                still_going = Identity(going)
                pivot = Gather <axis = 1> (vectors, step)
                pivot_row = Unsqueeze(pivot, axis_1)
                pivot_squares = ReduceSumSquare <axes = [2]> (pivot_row)
                dual_row = Div(pivot_row, pivot_squares)
                dual = Transpose <perm = [0, 2, 1]> (dual_row)
                vector_shares = MatMul(vectors, dual)
                vector_parts = Mul(vector_shares, pivot_row)
                next_vectors = Sub(vectors, vector_parts)
                rest_share = MatMul(rest, dual)
                rest_part = Mul(rest_share, pivot_row)
                next_rest = Sub(rest, rest_part)
                flat_squares = Squeeze(pivot_squares, inner_axes)
                log_squares = Log(flat_squares)
                next_volumes = Add(volumes, log_squares)
            }}>
            remainder_squares = ReduceSumSquare <axes = [1, 2], keepdims = 0> (remainder)
            row_squares = Add(remainder_squares, log_volumes)
        }}> (their_rows, their_gaps)
        mended = ScatterND(complete_squares, places, their_squares)
    }}, else_branch = keep () => (double[N, K] kept) {{
        kept = Identity(complete_squares)
    }}>
"""
_FREE_CELLS = """
    offset_rows = Unsqueeze(seen_offsets, axis_1)
    target = MatMul(offset_rows, whiteners)
    basis = Compress <axis = 1> (whiteners, gap)
"""
_FREE_FACTORS = """
    seen_scaled = Mul(seen_offsets, whiteners)
    scaled_rows = Unsqueeze(seen_scaled, axis_1)
    target = Concat <axis = 2> (scaled_rows, prior_means)
    seen_loadings = Where(gap, zero, loadings)
    basis = Concat <axis = 2> (seen_loadings, prior_roots)
"""

_JOINT = """
    bounded_squares = Min(squares, farthest)
    padded_squares = Pad(bounded_squares, pads)
    half_squares = Mul(padded_squares, half)
    cell_terms = MatMul(observed, cell_constants)
    peak_terms = Add(cell_terms, constants)
    latent_joint = Sub(peak_terms, half_squares)
"""
_SHARES = """
    best = ReduceMax <axes = [1]> (joint)
    shortfalls = Sub(joint, best)
    odds = Exp(shortfalls)
    total = ReduceSum(odds, axis_1)
    shares = Div(odds, total)
    log_total = Log(total)
    log_densities = Add(best, log_total)
    kept_densities = Where(is_refused, no_value, log_densities)
    log_density = Squeeze(kept_densities, axis_1)
"""
_BY_COMPONENT = """
    probabilities = Where(is_refused, no_value, shares)
    winners = ArgMax <axis = 1> (joint)
"""
_BY_CLASS = """
    class_shares = MatMul(shares, owners)
    probabilities = Where(is_refused, no_value, class_shares)
    winners = ArgMax <axis = 1> (class_shares)
"""


def nearest_centre(rule: NearestCentre) -> onnx.ModelProto:
    graph = OnnxGraph()
    graph.add(CELLS + (_AS_DIRECTIONS if rule.is_cosine else f"{_AS_GIVEN} {_REFUSED}"))
    graph.add_squares("whitened = Identity(offsets)", mean=rule.centres.astype(np.float64))
    graph.add("winners = ArgMin <axis = 1> (complete_squares)")
    return graph.model(rule.columns, np.array([*range(len(rule.centres)), -1]))


def bayes(rule: BayesRule) -> onnx.ModelProto:
    graph, term = OnnxGraph(), rule.only_gaussians("ONNX")
    graph.add(CELLS + _REFUSED)
    latent, extra = behind_forms(rule, term, [*map(graph.cell, term.positions)], True)
    rest = "latent_joint" if latent else rule.mixing.log_weights
    rest, extra, *names = graph.add_formulas([rest, extra, *(latent if rule.forms else ())])
    if latent:
        graph.add(_AS_LATENT.format(", ".join(names)) if names else _AS_GIVEN)
        _add_joint(graph, rule, term)
    graph.add(f"joint = Add({rest}, {extra})" + _SHARES)
    if rule.classes and rule.classes.are_mixtures:
        graph.add(_BY_CLASS, owners=np.eye(len(rule.groups))[rule.classes.owners])
    else:
        graph.add(_BY_COMPONENT)
    labels = _class_labels(rule.classes) if rule.classes else np.array([*rule.groups, -1])
    others = f", double[N, {len(rule.groups)}] probabilities, double[N] log_density"
    return graph.model(rule.columns, labels, others)


def _add_joint(graph: OnnxGraph, rule: BayesRule, term: GaussianTerm) -> None:
    _add_distances(graph, term)
    constants, cells = rule.mixing.log_weights + term.constants, term.cell_constants
    if rule.has_noise:
        log_ranges = rule.mixing.ranges_for_missing()
        constants = np.append(constants, rule.mixing.log_noise + log_ranges.sum())
        cells = np.vstack([cells, -log_ranges])
    # The noise component is at no distance from any row.
    graph.add(
        _JOINT, constants=constants, cell_constants=cells.T, pads=[0, 0, 0, int(rule.has_noise)]
    )


def _add_distances(graph: OnnxGraph, term: GaussianTerm) -> None:
    """(n, k) `squares`: squared distances, plus what gaps change in the log determinants."""
    k = len(term.means)
    if term.is_diagonal:
        graph.add_squares(_WHITEN_COLUMNS, mean=term.means, whitener=term.whiteners)
        graph.add("squares = Identity(complete_squares)")
    elif term.loadings is None or term.scorers is None:
        graph.add_squares(_WHITEN_ROWS, mean=term.means, whitener=term.whiteners.mT)
        graph.add(_INTEGRATE_GAPS.format(problem=_FREE_CELLS), base_volumes=np.zeros(k))
    else:
        factors = {"loading": term.loadings, "scorer": term.scorers}
        graph.add_squares(_WHITEN_FACTORS, mean=term.means, whitener=term.whiteners, **factors)
        q = term.loadings.shape[1]
        graph.add(
            _INTEGRATE_GAPS.format(problem=_FREE_FACTORS),
            base_volumes=2 * term.constants,  # takes back the volume of a complete row
            prior_means=np.zeros((k, 1, q)),
            prior_roots=np.broadcast_to(np.eye(q), (k, q, q)),
        )


def _class_labels(classes: ClassLabels) -> Array:
    """With one more, which is no class. Booleans have none to spare, and so become 0 and 1."""
    labels = classes.plain_labels()
    if isinstance(labels[0], str):
        spare = next(text for text in ("?" * n for n in count()) if text not in labels)
        return np.array([*labels, spare], object)
    return np.array([*labels, np.nan if isinstance(labels[0], float) else min(*labels, 0) - 1])
