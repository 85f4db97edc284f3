"""L-BFGS in float32. On problems this small, SciPy's spends more per step than the objective."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import saxpy, sdot

Vector = NDArray[np.float32]

_MEMORY = 6
_WINDOW = 100


def minimise(
    objective: Callable[[Vector], tuple[float, Vector]], x: Vector, steps: int, tolerance: float
) -> Vector:
    """Stop once 100 steps lower the objective by less than this share of it."""
    value, gradient = objective(x)
    memory: deque[tuple[Vector, Vector, float]] = deque(maxlen=_MEMORY)
    scale, values = 1 / max(float(np.linalg.norm(gradient)), 1e-12), [value]
    while len(values) <= steps:
        step = _direction(gradient, memory, scale)
        for _ in range(30):
            new_value, new_gradient = objective(moved := x + step)
            if new_value < value + 1e-4 * sdot(gradient, step):
                break
            step *= 0.3
        else:
            break  # as low as float32 can tell
        change = new_gradient - gradient
        if (curvature := sdot(step, change)) > 0:
            memory.append((step, change, 1 / curvature))
            scale = curvature / sdot(change, change)
        x, value, gradient = moved, new_value, new_gradient
        values.append(value)
        if len(values) > _WINDOW and values[-_WINDOW] - value < tolerance * value:
            break
    return x


def _direction(
    gradient: Vector, memory: deque[tuple[Vector, Vector, float]], scale: float
) -> Vector:
    direction, weights = -gradient, []
    for step, change, inverse in reversed(memory):
        weights.append(inverse * sdot(step, direction))
        direction = saxpy(change, direction, a=-weights[-1])
    direction *= scale
    for step, change, inverse in memory:
        direction = saxpy(step, direction, a=weights.pop() - inverse * sdot(change, direction))
    return direction
