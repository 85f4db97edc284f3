"""What a saved model or a checkpoint records, and the file of a saved model: safetensors."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from lightning_bio import __version__
from lightning_bio.errors import BioError
from lightning_bio.io.files import digest, reading, write_durably
from lightning_bio.io.outputs import check_output
from lightning_bio.models.packing import map_leaves, pack

FORMAT = 2
KEY = "lightning_bio"

_ARRAY, _WEIGHTS = "array:", "weights:"


@dataclass(frozen=True)
class Record:
    """`facts` has the `format`, the `version`, the `model` and `data` sections, and `fitted`."""

    facts: dict[str, Any]
    weights: Mapping[str, NDArray[Any]]

    @classmethod
    def of(cls, model: Any, weights: Mapping[str, NDArray[Any]]) -> Self:
        fitted = pack(model)
        return cls(stamped(fitted.pop("config") | {"fitted": fitted}), weights)

    @classmethod
    def read(cls, path: Path) -> Self:
        with reading(path), safetensors.safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if KEY not in (file.metadata() or {}):
                raise BioError("not a lightning_bio model.")
            facts = json.loads(
                file.metadata()[KEY],
                object_hook=lambda entry: arrays.pop(entry[_ARRAY]) if _ARRAY in entry else entry,
            )
            check_format(facts["format"])
        return cls(facts, {name.removeprefix(_WEIGHTS): array for name, array in arrays.items()})

    def write(self, path: Path) -> Path:
        check_output(path, is_ours=is_saved_model)
        write_durably(path, self._content())
        return path

    def digest(self) -> str:
        """Changes with all that a prediction depends on."""
        fitted = {"model": self.facts["model"], "fitted": self.facts["fitted"]}
        return digest(type(self)(fitted, self.weights)._content())

    def _content(self) -> bytes:
        arrays = {f"{_WEIGHTS}{name}": array for name, array in self.weights.items()}

        def set_aside(value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return value
            arrays[name := str(len(arrays))] = value
            return {_ARRAY: name}

        facts = json.dumps(map_leaves(set_aside, self.facts))
        contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        return bytes(safetensors.numpy.save(contiguous, {KEY: facts}))


def stamped(facts: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "version": __version__} | facts


def check_format(version: int) -> None:
    if version > FORMAT:
        raise BioError(f"it has format {version}, but this release reads up to {FORMAT}: upgrade.")


def is_saved_model(path: Path) -> bool:
    """Whatever its suffix. The other kind of file, a checkpoint, is a zip archive."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return KEY in (file.metadata() or {})
    except (safetensors.SafetensorError, OSError):
        return False
