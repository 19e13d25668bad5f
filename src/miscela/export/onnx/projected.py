"""A cluster model as an ONNX graph: code the row, fill its gaps, project it, and score it."""

import math
from typing import TYPE_CHECKING

import numpy as np
import onnx

from miscela.arrays import Integers
from miscela.export.onnx.graph import CELLS, OnnxGraph
from miscela.export.rules import ProjectedRule, check_numeric

if TYPE_CHECKING:
    from miscela.clustering.model import GroupModel
    from miscela.clustering.space import Space

# A name that starts with $ is one model's own, and a hierarchy has several.
_NUMBERS = """
    $given = Gather <axis = 1> (filled, $numeric)
"""
_ROOTS = """
    $positive = Max($given, zero)
    $amounts = Sqrt($positive)
"""
_UNIT_ROWS = """
    $radii = ReduceL2 <axes = [1]> ($amounts)
    $divisors = Max($radii, tiny)
    $straight = Div($amounts, $divisors)
"""
_LOGARITHMS = """
    $above = Sub($given, $origins)
    $positive = Max($above, tiny)
    $logs = Log($positive)
    $straight = Where($is_logged, $logs, $given)
"""
_CLIP = """
    $raised = Max($straight, $lows)
    $numbers = Min($raised, $highs)
"""
# Runtimes have a sine in double precision, but not always a cosine.
_CIRCLES = """
    $turning = Gather <axis = 1> (filled, $cyclic)
    $turned = Mul($turning, $speeds)
    $angles = Add($turned, $phases)
    $circles = Sin($angles)
"""
_PROJECT = """
    $coded = Concat <axis = 1> ({})
    $scaled = Mul($coded, $scales)
    $present = Gather <axis = 1> (observed, $sources)
    $offsets = Sub($scaled, $centre)
    $known = Mul($offsets, $present)
    $donor_squares = MatMul($present, $half_squares)
    $products = MatMul($known, $donor_columns)
    $apart = Sub($donor_squares, $products)
    $donor = ArgMin <axis = 1, keepdims = 0> ($apart)
    $lent = Gather($donors, $donor)
    $is_gap = Less($present, half)
    $centred = Where($is_gap, $lent, $known)
    $projected = MatMul($centred, $axes)
"""
_DIRECTIONS = """
    $lengths = ReduceL2 <axes = [1]> ($projected)
    $bounded = Max($lengths, tiny)
    $units = Div($projected, $bounded)
    $points = Mul($units, $radius)
"""
_SCORE = """
    $squares = Scan <num_scan_inputs = 2, body = $component
        (double[{size}] $mean, double{shape} $whitener) => (double[N] $own) {{
        $from_mean = Sub($points, $mean)
        $whitened = {product}($from_mean, $whitener)
        $own = ReduceSumSquare <axes = [1], keepdims = 0> ($whitened)
    }}> ($means, $whiteners)
    $by_row = Transpose($squares)
    $halves = Mul($by_row, half)
    $joint = Sub($peaks, $halves)
    $responsibilities = Softmax <axis = 1> ($joint)
    $shares = MatMul($responsibilities, $owners)
    $winner = ArgMax <axis = 1> ($shares)
    $own_leaf = Gather($leaves, $winner)
    $own_shares = MatMul($shares, $spread)
"""
_ROOT = """
    $leaf = Identity($own_leaf)
    $leaf_shares = Identity($own_shares)
"""
_DIVISION = """
    $is_divided = Gather($divided, {before}leaf)
    $leaf = Where($is_divided, $own_leaf, {before}leaf)
    $total = MatMul({before}leaf_shares, $sums)
    $parts = Mul($total, $own_shares)
    $others = Mul({before}leaf_shares, $undivided)
    $leaf_shares = Add($others, $parts)
"""
_ANSWER = """
    any_observed = ReduceMax <axes = [1]> (observed)
    is_empty = Less(any_observed, half)
    is_refused = Or(is_infinite, is_empty)
    winners = Identity($leaf)
    group_shares = MatMul($leaf_shares, $leaf_groups)
    probabilities = Where(is_refused, no_value, group_shares)
"""


def projected(rule: ProjectedRule) -> onnx.ModelProto:
    """The leaf after the last stands for noise."""
    check_numeric(rule.columns, "ONNX")
    model, graph = rule.model, OnnxGraph()
    noise, n_leaves = len(model.groups), model.root.n_groups
    graph.add(CELLS, tiny=np.finfo(np.float64).tiny)
    graph.prefix = "m0_"
    _add_scores(
        graph, model.root, np.array([*range(n_leaves), *[noise] * model.root.has_noise]), noise
    )
    graph.add(_ROOT)
    for turn, (leaves, division) in enumerate(model.divisions, 1):
        before, graph.prefix = graph.prefix, f"m{turn}_"
        _add_scores(graph, division, n_leaves + np.arange(division.n_groups), noise)
        is_divided = np.isin(range(noise + 1), leaves)
        graph.add(
            _DIVISION.format(before=before),
            divided=is_divided,
            sums=is_divided[:, None] * 1.0,
            undivided=~is_divided * 1.0,
        )
        n_leaves += division.n_groups
    width, groups = model.n_groups + model.root.has_noise, np.append(model.groups, -1)
    graph.add(_ANSWER, leaf_groups=np.eye(model.n_groups + 1)[groups, :width])
    return graph.model(rule.columns, groups, f", double[N, {width}] probabilities")


def _add_scores(graph: OnnxGraph, model: "GroupModel", leaves: Integers, last_leaf: int) -> None:
    """`leaves` are those that the model's groups, and any noise, stand for."""
    _add_points(graph, model.space)
    parts = model.components
    whiteners = parts.whiteners[:, None] if parts.are_spheres else parts.whiteners.mT
    product = "Mul" if parts.are_spheres else "MatMul"
    graph.add(
        _SCORE.format(size=parts.means.shape[1], shape=[*whiteners.shape[1:]], product=product),
        means=parts.means,
        whiteners=whiteners,
        peaks=parts.log_peaks,
        owners=np.eye(len(leaves))[model.owners],
        leaves=leaves,
        spread=np.eye(last_leaf + 1)[leaves],
    )


def _add_points(graph: OnnxGraph, space: "Space") -> None:
    if not len(space.scales):
        graph.add("$points = Mul(all_observed, zero)")
        return
    coded, donors = [], space.donors - space.centre
    if len(space.numeric):
        _add_numbers(graph, space)
        coded.append("$numbers")
    if len(space.cyclic):
        graph.add(
            _CIRCLES,
            cyclic=np.tile(space.cyclic, 2),
            speeds=np.tile(math.tau / space.periods, 2),
            phases=np.repeat([math.pi / 2, 0], len(space.cyclic)),
        )
        coded.append("$circles")
    graph.add(
        _PROJECT.format(", ".join(coded)),
        scales=space.scales,
        sources=space.sources,
        centre=space.centre,
        half_squares=donors.T**2 / 2,
        donor_columns=donors.T,
        donors=donors,
        axes=space.axes,
    )
    last_steps = _DIRECTIONS if space.is_directional else "$points = Identity($projected)"
    graph.add(last_steps, radius=math.sqrt(space.axes.shape[1]))


def _add_numbers(graph: OnnxGraph, space: "Space") -> None:
    from miscela.clustering.space import SCALINGS

    scaling, origins = SCALINGS[space.scaling], np.full(len(space.numeric), np.nan)
    origins[space.logged], steps = space.origins, _LOGARITHMS
    if scaling.has_unit_rows:
        steps = (_ROOTS if scaling.takes_roots else "$amounts = Identity($given)") + _UNIT_ROWS
    graph.add(
        _NUMBERS + steps + _CLIP,
        numeric=space.numeric,
        origins=origins,
        is_logged=~np.isnan(origins),
        lows=space.bounds[0],
        highs=space.bounds[1],
    )
