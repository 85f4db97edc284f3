"""A scene: `images/`, a COLMAP model in `sparse/0`, and a note of the model's frame."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.spatial.distance import pdist

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.files import reading, write_text
from lightning_bio.io.photos import read_gps, to_utm

IMAGES, MODEL, FRAME = "images", "sparse/0", "frame.json"

_SCALE_TOLERANCE = 1.1


@dataclass(frozen=True)
class Frame:
    """Says that a model is in metres with z up. Adding `origin` gives coordinates in `crs`."""

    crs: str | None = None
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @classmethod
    def read(cls, scene: Path) -> Self | None:
        if not (scene / FRAME).exists():
            return None
        with reading(scene / FRAME):
            return cls(**json.loads((scene / FRAME).read_bytes()))

    @classmethod
    def checked(cls, scene: Path, names: list[str], centres: Floats, vouched: bool) -> Self:
        """A model from elsewhere may have any scale, which would give plausible, wrong heights."""
        if (frame := cls.read(scene)) or vouched:
            return frame or cls()
        gps = np.array([read_gps(scene / IMAGES / name) for name in names])
        known = ~np.isnan(gps).any(axis=1)
        remedy = "Make the scene with `bio poses`, or set --data.metric true if it is in metres."
        if known.sum() < 3:
            raise BioError(f"{scene}: the photographs have no GPS to check its scale by. {remedy}")
        scale = pdist(to_utm(gps[known])[0]).mean() / pdist(centres[known]).mean()
        if not 1 / _SCALE_TOLERANCE < scale < _SCALE_TOLERANCE:
            raise BioError(f"{scene}: by the GPS, one unit of the model is {scale:.3g} m. {remedy}")
        return cls()

    def write(self, scene: Path) -> None:
        write_text(scene / FRAME, json.dumps(asdict(self)) + "\n")
