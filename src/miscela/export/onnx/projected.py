"""A cluster model as an ONNX graph: code the row, fill its gaps, project it, and score it."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from miscela.errors import InputError
from miscela.export.onnx.graph import CELLS, OnnxGraph
from miscela.export.rules import ProjectedRule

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
        (double[Q] $mean, double{shape} $whitener) => (double[N] $own) {{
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
    winners = Identity({last}leaf)
    group_shares = MatMul({last}leaf_shares, leaf_groups)
    probabilities = Where(is_refused, no_value, group_shares)
"""


def projected(rule: ProjectedRule) -> onnx.ModelProto:
    """The leaf after the last stands for noise."""
    model, graph = rule.model, OnnxGraph()
    for at in (at for at, names in enumerate(rule.columns.categories) if names):
        raise InputError(
            f"The categorical {rule.columns.describe(at)} cannot be exported to ONNX. "
            "Export the model to SQL."
        )
    noise, n_leaves = len(model.groups), model.root.n_groups
    graph.add(CELLS, tiny=np.finfo(np.float64).tiny)
    leaves = np.array([*range(n_leaves), *[noise] * model.root.has_noise])
    _add(graph, "m0_", _ROOT, model.root, leaves, noise + 1)
    for turn, (divided, division) in enumerate(model.divisions):
        is_divided = np.isin(range(noise + 1), divided)
        arrays = {
            "divided": is_divided,
            "sums": is_divided[:, None] * 1.0,
            "undivided": ~is_divided * 1.0,
        }
        leaves, steps = (
            n_leaves + np.arange(division.n_groups),
            _DIVISION.format(before=f"m{turn}_"),
        )
        _add(graph, f"m{turn + 1}_", steps, division, leaves, noise + 1, **arrays)
        n_leaves += division.n_groups
    width, groups = model.n_groups + model.root.has_noise, np.append(model.groups, -1)
    leaf_groups = np.eye(model.n_groups + 1)[groups, :width]
    graph.add(_ANSWER.format(last=f"m{len(model.divisions)}_"), leaf_groups=leaf_groups)
    return graph.model(rule.columns, groups, f", double[N, {width}] probabilities")


def _add(
    graph: OnnxGraph,
    prefix: str,
    last_steps: str,
    model: "GroupModel",
    leaves: Any,
    n_leaves: int,
    **arrays: Any,
) -> None:
    """`leaves` are those that the model's groups, and any noise, stand for."""
    means, whiteners = model.components.means, model.components.whiteners
    steps, own = _projection(model.space)
    if model.components.are_spheres:
        whiteners, shape, product = whiteners[:, None], "[1]", "Mul"
    else:
        whiteners, shape, product = whiteners.mT, "[Q, Q]", "MatMul"
    own |= {
        "means": means,
        "whiteners": whiteners,
        "peaks": model.components.log_peaks,
        "owners": np.eye(len(leaves))[model.owners],
        "leaves": leaves,
        "spread": np.eye(n_leaves)[leaves],
    }
    steps += _SCORE.format(shape=shape.replace("Q", str(means.shape[1])), product=product)
    steps = (steps.replace("[Q]", f"[{means.shape[1]}]") + last_steps).replace("$", prefix)
    graph.add(steps, **{prefix + name: value for name, value in (own | arrays).items()})


def _projection(space: "Space") -> tuple[str, dict[str, Any]]:
    """The steps that end in `points`, and their arrays."""
    from miscela.clustering.space import SCALINGS

    scaling, p, donors = SCALINGS[space.scaling], len(space.numeric), space.donors - space.centre
    if not len(space.scales):
        return "$points = Mul(all_observed, zero)", {}
    straighten = _LOGARITHMS
    if scaling.has_unit_rows:
        straighten = (_ROOTS if scaling.takes_roots else "$amounts = Identity($given)") + _UNIT_ROWS
    parts = {"$numbers": _NUMBERS + straighten + _CLIP} if p else {}
    parts |= {"$circles": _CIRCLES} if len(space.cyclic) else {}
    steps = f"{''.join(parts.values())} $coded = Concat <axis = 1> ({', '.join(parts)}) {_PROJECT}"
    origins = np.zeros(p)
    origins[space.logged] = space.origins
    arrays = {
        "numeric": space.numeric,
        "origins": origins,
        "is_logged": np.isin(range(p), space.logged),
        "lows": space.bounds[0],
        "highs": space.bounds[1],
        "cyclic": np.tile(space.cyclic, 2),
        "speeds": np.tile(math.tau / space.periods, 2),
        "phases": np.repeat([math.pi / 2, 0], len(space.cyclic)),
        "scales": space.scales,
        "sources": space.sources,
        "centre": space.centre,
        "half_squares": donors.T**2 / 2,
        "donor_columns": donors.T,
        "donors": donors,
        "axes": space.axes,
        "radius": math.sqrt(space.axes.shape[1]),
    }
    return steps + (
        _DIRECTIONS if space.is_directional else "$points = Identity($projected)"
    ), arrays
