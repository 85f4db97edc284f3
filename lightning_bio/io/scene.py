"""A scene: `images/`, a COLMAP model in `sparse/0`, and a note of the model's frame."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from lightning_bio.io.files import reading, write_text

IMAGES, MODEL, FRAME = "images", "sparse/0", "frame.json"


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

    def write(self, scene: Path) -> None:
        write_text(scene / FRAME, json.dumps(asdict(self)) + "\n")
