"""Linear interpolation on a Delaunay triangulation, compiled, for millions of points.

SciPy's triangulation is ten times slower, and holds the GIL. Here vertices lie on an integer
lattice, so which side of an edge a point is on is exact, and the mesh cannot fold.
Edge 3t + k of triangle t runs from its corner k to the next, anticlockwise.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats

_MOST_STEPS = 2**26  # across the lattice; products of two differences then fit 64 bits
_PER_HINT = 2  # vertices to a cell of the grid from which searches start


def interpolate(vertices: Floats, xy: Floats, longest: float) -> Floats:
    """(N,) z at these points. NaN outside the mesh, and in circumcircles wider than `longest`.

    A triangle within that limit is the same whatever lies further than `longest` from it.
    """
    step = 1e-3
    low, span = vertices[:, :2].min(axis=0), float(np.ptp(vertices[:, :2], axis=0).max())
    step *= max(1, np.ceil(span / (step * _MOST_STEPS)))
    origin = np.floor(low / step)
    x, y = np.round(vertices[:, :2] / step - origin).astype(np.int64).T
    size = int(max(x.max(), y.max())) + 1
    hint = size / max(1, int((len(x) / _PER_HINT) ** 0.5))
    # Back and forth in rows, so that each vertex lands near the last. Of twins the lowest stays.
    row = (y / (8 * hint)).astype(np.int64)
    places = (row * size + np.where(row % 2, size - 1 - x, x)) * 2**18 + y % 2**18
    order = _sorted_by(places, then=vertices[:, 2])
    x = np.append(x[order], (-16 * size, 17 * size, 0))
    y = np.append(y[order], (-8 * size, -8 * size, 17 * size))
    corners, twins = _triangulate(x, y)
    lattice = (origin, step, size, hint, longest / step)
    found: Floats = _sample(xy, x, y, vertices[order, 2], corners, twins, *lattice)
    return found


def _sorted_by(keys: NDArray[np.int64], then: Floats) -> NDArray[np.intp]:
    """As `np.lexsort`, which is several times slower where ties are few."""
    order = np.argsort(keys)
    equal = np.flatnonzero(np.diff(keys[order]) == 0)
    ties = np.union1d(equal, equal + 1)
    tied = order[ties]
    order[ties] = tied[np.lexsort((then[tied], keys[tied]))]
    return order


@numba.njit(inline="always")
def _next(edge):  # type: ignore[no-untyped-def]
    return edge - 2 if edge % 3 == 2 else edge + 1


@numba.njit(inline="always")
def _left(x, y, a, b, px, py):  # type: ignore[no-untyped-def]
    """Twice the area of a, b and the point; positive if that is left of the line from a to b."""
    return (x[b] - x[a]) * (py - y[a]) - (y[b] - y[a]) * (px - x[a])


@numba.njit(inline="always")
def _walk(x, y, corners, twins, first, px, py):  # type: ignore[no-untyped-def]
    """The first edge of the triangle that holds the point, found from that of another."""
    while True:
        a, b, c = corners[first], corners[first + 1], corners[first + 2]
        if _left(x, y, a, b, px, py) < 0:
            edge = twins[first]
        elif _left(x, y, b, c, px, py) < 0:
            edge = twins[first + 1]
        elif _left(x, y, c, a, px, py) < 0:
            edge = twins[first + 2]
        else:
            return first
        first = np.int64(edge - edge % 3)


@numba.njit(inline="always")
def _must_flip(x, y, a, b, p, d):  # type: ignore[no-untyped-def]
    """Whether p lies on the edge from a to b, or d is inside their circle beyond any rounding."""
    if _left(x, y, a, b, x[p], y[p]) == 0:
        return True
    ax, ay, bx, by = x[a] - x[d], y[a] - y[d], x[b] - x[d], y[b] - y[d]
    px, py = x[p] - x[d], y[p] - y[d]
    first = float(ax * ax + ay * ay) * float(bx * py - by * px)
    second = float(bx * bx + by * by) * float(px * ay - py * ax)
    third = float(px * px + py * py) * float(ax * by - ay * bx)
    return first + second + third > 1e-14 * (abs(first) + abs(second) + abs(third))


@numba.njit(inline="always")
def _link(twins, edge, other):  # type: ignore[no-untyped-def]
    twins[edge] = other
    if other >= 0:
        twins[other] = edge


@numba.njit(cache=True, nogil=True)
def _triangulate(x, y):  # type: ignore[no-untyped-def]
    """Insert each vertex into the triangle of the last three, and flip edges (Lawson, 1977)."""
    count = len(x) - 3
    corners, twins = np.empty(6 * count + 3, np.int32), np.full(6 * count + 3, -1, np.int32)
    corners[0], corners[1], corners[2] = count, count + 1, count + 2
    used, t, suspects = 3, 0, np.empty(count + 3, np.int64)
    for p in range(count):
        t = _walk(x, y, corners, twins, t, x[p], y[p])
        a, b, c = corners[t], corners[t + 1], corners[t + 2]
        if (
            (x[a] == x[p] and y[a] == y[p])
            or (x[b] == x[p] and y[b] == y[p])
            or (x[c] == x[p] and y[c] == y[p])
        ):
            continue
        # Three triangles with p as their last corner, so that each one's first edge faces away.
        u, v, used = used, used + 3, used + 6
        corners[t + 2] = corners[u + 2] = corners[v + 2] = p
        corners[u], corners[u + 1], corners[v], corners[v + 1] = b, c, c, a
        _link(twins, u, twins[t + 1])
        _link(twins, v, twins[t + 2])
        _link(twins, t + 1, u + 2)
        _link(twins, u + 1, v + 2)
        _link(twins, v + 1, t + 2)
        suspects[0], suspects[1], suspects[2], pending = t, u, v, 3
        while pending:
            pending -= 1
            near = suspects[pending]
            across = twins[near]
            if across < 0:
                continue
            a, b, d = corners[near], corners[near + 1], corners[_next(_next(across))]
            if _must_flip(x, y, a, b, p, d):  # a, b, p and b, a, d become a, d, p and d, b, p
                far = across - across % 3
                of_ad, of_db, of_bp = (
                    twins[_next(across)],
                    twins[_next(_next(across))],
                    twins[near + 1],
                )
                corners[near + 1], corners[far], corners[far + 1], corners[far + 2] = d, d, b, p
                _link(twins, near, of_ad)
                _link(twins, far, of_db)
                _link(twins, far + 1, of_bp)
                _link(twins, near + 1, far + 2)
                suspects[pending], suspects[pending + 1] = near, far
                pending += 2
    return corners[:used], twins[:used]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _sample(xy, x, y, z, corners, twins, origin, step, size, hint, longest):  # type: ignore[no-untyped-def]
    side = int(size / hint) + 1
    starts, out = np.zeros((side, side), np.int32), np.full(len(xy), np.nan)
    for edge in range(len(corners)):
        vertex = corners[edge]
        if vertex < len(z):
            starts[int(y[vertex] / hint), int(x[vertex] / hint)] = edge - edge % 3
    t = 0
    for point in range(len(xy)):
        fx, fy = xy[point, 0] / step - origin[0], xy[point, 1] / step - origin[1]
        if not (-0.5 < fx < size - 0.5 and -0.5 < fy < size - 0.5):
            continue
        px, py = int(fx + 0.5), int(fy + 0.5)
        row, column = int(py / hint), int(px / hint)
        # A cell without a vertex starts from its neighbour, and then remembers the way.
        start = (
            starts[row, column]
            or starts[row, max(0, column - 1)]
            or starts[max(0, row - 1), column]
            or t
        )
        t = starts[row, column] = _walk(x, y, corners, twins, np.int64(start), px, py)
        a, b, c = corners[t], corners[t + 1], corners[t + 2]
        if max(a, b, c) >= len(z):
            continue
        of_a, of_b = _left(x, y, b, c, px, py), _left(x, y, c, a, px, py)
        of_c = _left(x, y, a, b, px, py)
        area, sides = float(of_a + of_b + of_c), 1.0
        for one, other in ((a, b), (b, c), (c, a)):
            sides *= (x[one] - x[other]) ** 2 + (y[one] - y[other]) ** 2
        if sides <= (longest * area) ** 2:  # the circle's diameter is the sides' product over this
            out[point] = (of_a * z[a] + of_b * z[b] + of_c * z[c]) / area
    return out
