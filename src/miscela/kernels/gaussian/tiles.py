"""The inner loops of the Gaussian pass, which keep a tile of running sums in registers.

`columns` is a panel of rows, transposed. Every loop subtracts an origin near the component's mean
before it multiplies, so that nothing cancels however far the data lie from zero.
"""

from collections.abc import Iterator, Sequence

from miscela.kernels.staging import View, loop, spans, when
from miscela.kernels.strips import STRIP_REGISTERS, register_lanes, strip_lanes, tiles, totals
from miscela.kernels.values import Index, Value, Variable, fma

TILE = 4
BREADTH = STRIP_REGISTERS + 1  # with a tile's height, as many running sums as the registers hold


def whiten(
    columns: View, at: Value, origin: View, whitener: View, shift: View | None, centred: View
) -> Iterator[tuple[Index, Value]]:
    """Yield (i, zᵢ) for the strip z = W (x − origin) + shift. `centred` is working space."""
    kind, lanes, n_columns = columns.kind, strip_lanes(columns.kind), columns.shape[0]
    for first, height in tiles(n_columns, TILE):
        tile = range(height)
        sums = [Variable(0 if shift is None else shift[first + i], kind, lanes) for i in tile]
        for left in loop(first):
            offset = centred.load((left, 0), lanes)
            for i in tile:
                sums[i].add_product(whitener[first + i, left], offset)
        for j in tile:
            offset = columns[first + j, at] - origin[first + j]
            with when(n_columns > first + height):
                centred[first + j, 0] = offset
            for i in tile[j:]:
                sums[i].add_product(whitener[first + i, first + j], offset)
            yield first + j, sums[j]


def whiten_diagonal(
    columns: View, at: Value, origin: View, whitener: View, shift: View | None
) -> Iterator[tuple[Index, Value]]:
    """As `whiten`, given only the diagonal of W."""
    for j in loop(columns.shape[0]):
        offset = columns[j, at] - origin[j]
        yield j, offset * whitener[j] if shift is None else fma(offset, whitener[j], shift[j])


def shifted(columns: View, at: Value, shift: View) -> Iterator[tuple[Index, Value]]:
    """As `whiten`, for columns that are white already."""
    for j in loop(columns.shape[0]):
        yield j, columns[j, at] + shift[j]


def add_diagonal(
    columns: View,
    count: Value,
    responsibilities: View,
    origin: View,
    first: View,
    second: View | None,
) -> None:
    """With c = x − origin, add Σ s c to `first`, and Σ s c² to `second` if it is given."""
    kind, lanes = columns.kind, register_lanes(columns.kind)
    for top, height in tiles(columns.shape[0], TILE):
        tile = range(height)
        origins = [origin[top + i] for i in tile]
        sums, squares = ([Variable(0, kind, lanes) for _ in tile] for _ in range(2))
        for at in spans(0, count, lanes):
            share = responsibilities[at]
            for i in tile:
                offset = columns[top + i, at] - origins[i]
                if second is None:
                    sums[i].add_product(share, offset)
                else:
                    weighted = share * offset
                    sums[i] += weighted
                    squares[i].add_product(weighted, offset)
        first.add(top, totals(sums))
        if second is not None:
            second.add(top, totals(squares))


def add_triangle(
    columns: View,
    count: Value,
    responsibilities: View,
    origin: View,
    first: View,
    second: View,
    centred: View,
    weighted: View,
) -> None:
    """With c = x − origin, add Σ s c to `first`, and Σ s c cᵀ to the lower triangle of `second`.

    A tile on the diagonal leaves c in `centred` and its own s c in `weighted`, for the tiles
    to its left and below it.
    """
    kind, lanes, n_columns = columns.kind, register_lanes(columns.kind), columns.shape[0]
    for top, height in tiles(n_columns, TILE):
        tile = range(height)
        origins = [origin[top + i] for i in tile]
        sums = [Variable(0, kind, lanes) for _ in tile]
        products = [[Variable(0, kind, lanes) for _ in tile[: i + 1]] for i in tile]
        for at in spans(0, count, lanes):
            share = responsibilities[at]
            offsets = [columns[top + i, at] - origins[i] for i in tile]
            scaled = [share * offset for offset in offsets]
            for i in tile:
                sums[i] += scaled[i]
                for product, offset in zip(products[i], offsets, strict=False):
                    product.add_product(scaled[i], offset)
            with when(n_columns > top + height):
                for i in tile:
                    centred[top + i, at] = offsets[i]
            if isinstance(top, Value):
                with when(top > 0):
                    for i in tile:
                        weighted[i, at] = scaled[i]
        first.add(top, totals(sums))
        for i in tile:
            second.add((top + i, top), totals(products[i]))
        if isinstance(top, Value):
            _add_band(weighted, centred, count, top, second)


def _add_band(weighted: View, centred: View, count: Value, top: Value, second: View) -> None:
    """Add the products that lie to the left of the diagonal tile at `top`."""
    own = [weighted[i] for i in range(TILE)]
    for left, breadth in tiles(top, BREADTH):
        others = [centred[left + j] for j in range(breadth)]
        for i, sums in enumerate(inner_products(own, others, count)):
            second.add((top + i, left), sums)


def inner_products(lefts: Sequence[View], rights: Sequence[View], count: Value) -> list[Value]:
    """For each left line, a vector of its inner products with the right ones."""
    kind, lanes = lefts[0].kind, register_lanes(lefts[0].kind)
    products = [[Variable(0, kind, lanes) for _ in rights] for _ in lefts]
    # The registers have room for the shorter side, and for one of the longer at a time.
    is_tall = len(lefts) >= len(rights)
    held, streamed = (rights, lefts) if is_tall else (lefts, rights)
    rows = products if is_tall else list(map(list, zip(*products, strict=True)))
    for at in spans(0, count, lanes):
        values = [line[at] for line in held]
        for line, row in zip(streamed, rows, strict=True):
            other = line[at]
            for product, value in zip(row, values, strict=True):
                product.add_product(other, value)
    return [totals(row) for row in products]
