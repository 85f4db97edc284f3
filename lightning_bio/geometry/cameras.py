"""Pinhole cameras as COLMAP orients them: x right, y down, z forward, pixel centres at halves."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.geometry.cloud import Floats


@dataclass(frozen=True)
class Cameras:
    """Views of one image size, without distortion, and with the principal point in the middle."""

    rotations: Floats  # (V, 3, 3) from the world to the camera
    centres: Floats  # (V, 3)
    focals: Floats  # (V,) in pixels
    width: int
    height: int

    def __len__(self) -> int:
        return len(self.centres)

    def select(self, views: NDArray[Any]) -> Self:
        kept = {name: getattr(self, name)[views] for name in ("rotations", "centres", "focals")}
        return replace(self, **kept)

    def project(self, view: int, xyz: Floats) -> tuple[Floats, Floats]:
        """(..., 2) pixel positions, and (...) depths along the camera's axis."""
        local = (xyz - self.centres[view]) @ self.rotations[view].T
        depth = local[..., 2]
        scale = self.focals[view] / np.maximum(depth, 1e-9)
        return local[..., :2] * scale[..., None] + (self.width / 2, self.height / 2), depth

    def directions(self, views: NDArray[Any] | int, pixels: Floats) -> Floats:
        """(..., 3) unit vectors in the world, through (..., 2) pixel positions."""
        offset = (pixels - (self.width / 2, self.height / 2)) / self.focals[views][..., None]
        local = np.concatenate([offset, np.ones_like(offset[..., :1])], axis=-1)
        world = np.einsum("...i,...ij->...j", local, self.rotations[views])
        unit: Floats = world / np.linalg.norm(world, axis=-1, keepdims=True)
        return unit

    def pixels(self, step: int = 1) -> Floats:
        """(rows, columns, 2) the centres of every `step`-th pixel."""
        rows, columns = np.mgrid[step // 2 : self.height : step, step // 2 : self.width : step]
        return np.asarray(np.stack([columns, rows], axis=-1) + 0.5)
