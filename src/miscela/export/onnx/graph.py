"""A graph that is written in ONNX's own text form, and the steps that all graphs share."""

import re
from itertools import zip_longest
from typing import Any

import numpy as np
import onnx

from miscela.arrays import Array
from miscela.data.columns import Columns
from miscela.export.formulas import Formula, in_order
from miscela.kernels.gaussian.shapes import FARTHEST

_HEAD = '<ir_version: 8, opset_import: ["": 17], producer_name: "miscela">'
_CONSTANTS = {
    "zero": 0.0,
    "half": 0.5,
    "no_value": np.nan,
    "largest": np.finfo(np.float64).max,
    "farthest": FARTHEST,
    "first": 0,
    "second": 1,
    "axis_1": [1],
    "inner_axes": [1, 2],
}

CELLS = """
    gaps = IsNaN(cells)
    filled = Where(gaps, zero, cells)
    observed_flags = Not(gaps)
    observed = Cast <to = 11> (observed_flags)
    magnitudes = Abs(filled)
    peaks = ReduceMax <axes = [1]> (magnitudes)
    is_infinite = Greater(peaks, largest)
    all_observed = ReduceMin <axes = [1]> (observed)
"""
_WITHOUT_CODES = """
    stacked_cells = Unsqueeze(X, axis_1)
    code_flags = Equal(stacked_cells, codes)
    code_matches = Cast <to = 11> (code_flags)
    code_counts = ReduceMax <axes = [1], keepdims = 0> (code_matches)
    is_code = Greater(code_counts, half)
    cells = Where(is_code, no_value, X)
"""
_SQUARES = """
    squares_by_component = Scan <num_scan_inputs = {count}, body = component ({each})
        => (double[N] own_squares) {{
        all_offsets = Sub(rows, mean)
        is_left_out = IsNaN(all_offsets)
        offsets = Where(is_left_out, zero, all_offsets)
        {whiten}
        own_squares = ReduceSumSquare <axes = [1], keepdims = 0> (whitened)
    }}> ({stacks})
    complete_squares = Transpose(squares_by_component)
"""
_LABEL = """
    choices = Where(is_refused, $last, winners)
    positions = Squeeze(choices, axis_1)
    label = Gather($labels, positions)
"""


class OnnxGraph:
    def __init__(self) -> None:
        self.steps = self.prefix = ""
        self.arrays: dict[str, Any] = dict(_CONSTANTS)

    def add(self, steps: str, **arrays: Any) -> None:
        """The prefix takes the place of each $ in the steps, and goes before the arrays' names."""
        self.steps += "\n" + steps.replace("$", self.prefix)
        self.arrays |= {self.prefix + name: value for name, value in arrays.items()}

    def add_squares(self, whiten: str, **each: Array) -> None:
        """(n, k) `complete_squares`. For each keyword, a component has its slice of a stack."""
        stacks = {f"{name}s": stack for name, stack in each.items()}
        slices = (f"double{list(stack.shape[1:])} {name}" for name, stack in each.items())
        names = {"each": ", ".join(slices), "stacks": ", ".join(stacks)}
        self.add(_SQUARES.format(count=len(each), whiten=whiten, **names), **stacks)

    def cell(self, position: int) -> Formula:
        self.arrays[name := f"position_{position}"] = [position]
        return Formula("Gather <axis = 1> ", "cells", name)

    def add_formulas(self, results: list[Any]) -> list[str]:
        """Their names. Each is a constant, a name, or has a row for each row of X."""
        names = {formula: f"term_{at}" for at, formula in enumerate(in_order(results))}

        def name_of(value: Any) -> str:
            if isinstance(value, Formula):
                return names[value]
            if isinstance(value, str):
                return value
            self.arrays[name := f"constant_{len(self.arrays)}"] = np.asarray(value, np.float64)
            return name

        for formula, name in names.items():
            self.add(f"{name} = {formula.operation}({', '.join(map(name_of, formula.operands))})")
        return [*map(name_of, results)]

    def model(self, columns: Columns, labels: Array, others: str = "") -> onnx.ModelProto:
        """The last of the labels is for a row that miscela would refuse."""
        self.add(_LABEL, labels=labels, last=len(labels) - 1)
        # Each row of `codes` has one for each column, or NaN, which equals nothing.
        each = (columns.codes.get(at, ()) for at in range(len(columns)))
        codes = np.array([*zip_longest(*each, fillvalue=np.nan)])
        self.steps = (_WITHOUT_CODES if len(codes) else "cells = Identity(X)") + self.steps
        self.arrays["codes"] = codes
        kind = {"O": "string", "i": "int64", "f": "double"}[labels.dtype.kind]
        ends = f"(double[N, {len(columns)}] X) => ({kind}[N] label{others})"
        model = onnx.parser.parse_model(f"{_HEAD} miscela {ends} {{{self.steps}}}")
        used = set(re.findall(r"\w+", self.steps))
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(np.asarray(value), name)
            for name, value in self.arrays.items()
            if name in used
        )
        return model
