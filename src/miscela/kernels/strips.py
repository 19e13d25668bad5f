"""SIMD building blocks for `staged` kernels, sized for the processor at hand.

Kernels transpose their rows, so that a vector holds one number for each of several rows. A strip
is such a vector a few registers wide, which gives the processor independent work while it waits
for a multiply-add. LLVM splits it into registers, so one source serves every processor.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from llvmlite import ir

from miscela.kernels.jit import CPU_FEATURES
from miscela.kernels.staging import View, loop, when
from miscela.kernels.values import (
    FLOAT64,
    INT32,
    INT64,
    Index,
    Kind,
    Value,
    Variable,
    bits_of,
    convert,
    count_ones,
    fma,
    shuffle,
    vector,
    where,
)

_FEATURES = CPU_FEATURES.split(",")
REGISTER_BITS = 512 if "+avx512f" in _FEATURES else 256 if "+avx2" in _FEATURES else 128
# Four strips of running sums fill half of the registers: AVX-512 and NEON have 32, others 16.
STRIP_REGISTERS = 4 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 2

# log 2 in two parts. The first is short enough that its product with any exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = 355 / 512, -2.1219444005469058e-4


def register_lanes(kind: Kind) -> int:
    return REGISTER_BITS // bits_of(kind)


def strip_lanes(kind: Kind) -> int:
    return STRIP_REGISTERS * register_lanes(kind)


def tiles(count: Value, size: int) -> Iterator[tuple[Index, int]]:
    """Cover `range(count)` with (first, length), where the length is known while compiling.

    The remainder comes first. The body of the `for` is compiled once for each possible length.
    """
    remainder = count % size
    for length in range(1, size):
        with when(remainder.equals(length)):
            yield 0, length
    for first in loop(remainder, count, size):
        yield first, size


def transpose(rows: Sequence[View], columns: View, at: Index) -> None:
    """Write `rows[i][j]` to `columns[j, at + i]`."""
    for j in loop(rows[0].shape[0]):
        columns[j, at] = vector(row[j] for row in rows)


def lane_numbers(kind: Kind, lanes: int) -> Value:
    """0, 1, 2, ..."""
    return vector(convert(lane, kind) for lane in range(lanes))


def lane_bits(condition: Value) -> Value:
    """A whole number whose bit i says whether the condition holds in lane i."""
    bits = condition.reinterpret(ir.IntType(condition.lanes), 0)
    return bits.to(INT64) & ((1 << condition.lanes) - 1)


def set_bits(bits: Value) -> Iterator[Value]:
    """The places of the ones in a whole number, from the lowest up."""
    left = Variable(bits)
    for _ in loop(count_ones(bits)):
        yield count_ones(~left & (left - 1))
        left.set(left & (left - 1))


def totals(vectors: Sequence[Value]) -> Value:
    """A vector whose lane i is the sum of all lanes of `vectors[i]`.

    Adding neighbours of two vectors at once takes a third of the instructions of separate sums.
    """
    level = [_fold(value) for value in vectors]
    spread = level[0].lanes  # The lanes over which each sum is still spread.
    while len(level) > 1:
        pairs = zip(level[::2], [*level[1::2], level[-1]], strict=False)
        lanes = 2 * level[0].lanes
        if spread > 1:
            level, spread = [_add_neighbours(a, b, lanes) for a, b in pairs], spread // 2
        else:
            level = [shuffle(a, range(lanes), b) for a, b in pairs]
    result = level[0]
    while spread > 1:
        result, spread = _add_neighbours(result, result, result.lanes), spread // 2
    return shuffle(result, range(len(vectors)))


def total(value: Value) -> Value:
    """The sum of all lanes."""
    return totals([value])[0]


def _fold(value: Value) -> Value:
    """Add the halves of a strip until it fits one register."""
    while value.lanes > register_lanes(value.kind):
        half = value.lanes // 2
        value = shuffle(value, range(half)) + shuffle(value, range(half, 2 * half))
    return value


def _add_neighbours(first: Value, second: Value, lanes: int) -> Value:
    evens, odds = (shuffle(first, range(start, lanes, 2), second) for start in (0, 1))
    return evens + odds


def exp(x: Value) -> Value:
    """eˣ for x ≤ 0, to within two roundings; zero for NaN and for x below -500 (-50 in float32).

    The cutoff keeps later products from going subnormal, which can be a hundred times slower.
    With x = n·log 2 + r, a polynomial gives eʳ, and n is added to its exponent.
    """
    mantissa, degree, cutoff = (52, 11, -500) if x.kind == FLOAT64 else (23, 6, -50)
    rounder = 1.5 * 2**mantissa  # Adding this leaves the nearest whole number in the lowest bits.
    rounded = fma(x, 1 / math.log(2), rounder)
    power = rounded - rounder
    rest = fma(power, -_LOG_2_LOW, fma(power, -_LOG_2_HIGH, x))
    whole = ir.IntType(bits_of(x.kind))
    series = _polynomial(rest, _exp_coefficients(degree)).reinterpret(whole)
    result = series + (rounded.reinterpret(whole) << mantissa)
    return where(x > cutoff, result.reinterpret(x.kind), 0)


def _exp_coefficients(degree: int) -> list[float]:
    """Taylor's series on |r| ≤ log(2)/2, shortened by Chebyshev economisation."""
    taylor = np.polynomial.Polynomial([1 / math.factorial(order) for order in range(degree + 4)])
    series = taylor.convert(np.log([0.5, 2]) / 2, np.polynomial.Chebyshev).cutdeg(degree)
    return list(series.convert(kind=np.polynomial.Polynomial).coef)


def log(x: Value) -> Value:
    """log x for finite, normal x > 0, to within three roundings.

    With x = 2ⁿ·m and m near 1, log m = 2·artanh((m - 1) / (m + 1)), whose series is short.
    """
    mantissa, terms = (52, 10) if x.kind == FLOAT64 else (23, 5)
    whole = ir.IntType(bits_of(x.kind))
    bits = x.reinterpret(whole)
    exponent = (bits - convert(math.sqrt(0.5), x.kind).reinterpret(whole)) >> mantissa
    near_one = (bits - (exponent << mantissa)).reinterpret(x.kind)
    ratio = (near_one - 1) / (near_one + 1)
    series = _polynomial(ratio * ratio, [2 / (2 * term + 1) for term in range(terms)])
    return fma(exponent.to(INT32).to(x.kind), math.log(2), ratio * series)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Even and odd terms apart, since Horner's one long chain leaves the processor waiting.

    The first two terms are added last, and so settle the rounding.
    """
    square = x * x
    even, odd = (_horner(square, coefficients[first::2]) for first in (2, 3))
    return fma(fma(fma(odd, x, even), x, coefficients[1]), x, coefficients[0])


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    result = convert(coefficients[-1], x.kind, x.lanes)
    for coefficient in reversed(coefficients[:-1]):
        result = fma(result, x, coefficient)
    return result
