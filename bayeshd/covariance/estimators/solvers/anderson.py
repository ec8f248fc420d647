"""Anderson acceleration of a fixed-point iteration whose residual never grows."""

import numpy as np

from bayeshd.core.gram import Array

MEMORY = 8
RIDGE = 1e-10


class Anderson:
    """Extrapolates from the last few steps, and retreats to a plain step when that did harm."""

    def __init__(self, size: int) -> None:
        self._image_changes, self._residual_changes = np.empty((2, MEMORY, size))
        self._products = np.empty((MEMORY, MEMORY))
        self._count = 0
        self._last: tuple[Array, Array, float] | None = None

    def next_point(self, point: Array, residual: Array) -> Array:
        """The point to try after `point`, from which a plain step would add `residual`."""
        shape, residual = point.shape, residual.ravel()
        image, norm = point.ravel() + residual, float(residual @ residual)
        last, self._last = self._last, (image, residual, norm)
        if last is None:
            return image.reshape(shape)
        if self._count and norm > 4 * last[2]:
            self._count, self._last = 0, None
            return last[0].reshape(shape)
        slot, self._count = self._count % MEMORY, self._count + 1
        used = min(self._count, MEMORY)
        np.subtract(image, last[0], out=self._image_changes[slot])
        np.subtract(residual, last[1], out=self._residual_changes[slot])
        changes, products = self._residual_changes[:used], self._products[:used, :used]
        products[slot] = products[:, slot] = changes @ changes[slot]
        ridge = np.diag(RIDGE * (products.diagonal() + norm) + 1e-300)
        weights = np.linalg.solve(products + ridge, changes @ residual)
        return (image - weights @ self._image_changes[:used]).reshape(shape)
