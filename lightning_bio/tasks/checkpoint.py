"""Opening checkpoints without running anything that they contain."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Self, TypeVar

import torch

from lightning_bio.data.source import SourceDataModule
from lightning_bio.errors import BioError
from lightning_bio.io.files import digest, reading
from lightning_bio.tasks.base import FORMAT, Task

T = TypeVar("T")

_PACKAGES = ("lightning_bio.tasks", "lightning_bio.data")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    contents: dict[str, Any]

    @classmethod
    def read(cls, path: str | Path) -> Self:
        path = _locate(path)
        with reading(path):
            try:
                contents = torch.load(path, map_location="cpu", weights_only=True)
                version = contents["lightning_bio"]["format"]
            except Exception as error:  # torch's own message advises loading it unsafely
                raise BioError("not a lightning_bio checkpoint, or a damaged one.") from error
            if version > FORMAT:
                raise BioError(f"it has format {version}, but this reads {FORMAT}: upgrade.")
        return cls(path, contents)

    def config(self) -> dict[str, Any]:
        """The `model` and `data` sections, less any whose class is not this package's."""
        stored = self.contents["lightning_bio"]
        sections: dict[str, tuple[Any, type[Any]]] = {
            "model": (stored["model"], Task),
            "data": (stored["data"], SourceDataModule),
        }
        return {
            name: {"class_path": section["class_path"], "init_args": section["init_args"]}
            for name, (section, base) in sections.items()
            if _own_class(section["class_path"], base)
        }

    def model(self) -> Any:
        model = self._build("model", Task, {})  # type: ignore[type-abstract]
        self.restore(model)
        return model

    def data(self, **changed: Any) -> Any:
        """The training DataModule, with other arguments such as `path`."""
        changed = self.stale_data_arguments(changed.get("path")) | changed
        return self._build("data", SourceDataModule, changed)  # type: ignore[type-abstract]

    def stale_data_arguments(self, path: object) -> dict[str, None]:
        """The training plots' second table does not describe the plots at another path."""
        stored = self.contents["lightning_bio"]["data"]["init_args"]
        return {"labels": None} if "labels" in stored and path not in (None, stored["path"]) else {}

    def restore(self, model: Task) -> None:
        """Load the weights, unless the model has other settings than they were trained with."""
        self.check_settings(model)
        model.load_state_dict(self.contents["state_dict"])

    def check_settings(self, model: Task, free: tuple[str, ...] = ()) -> None:
        """Refuse a model of another kind, or with other settings than these and its adjustable."""
        stored, given = self.contents["lightning_bio"]["model"], model.describe()
        if stored["class_path"] != given["class_path"]:
            raise BioError(
                f"{self.path} holds a {stored['class_path']}, not a {given['class_path']}."
            )
        conflicts = [
            f"--model.{name} is {given['init_args'].get(name)}, but it was trained with {value}"
            for name, value in stored["init_args"].items()
            if name not in model.adjustable + free and given["init_args"].get(name) != value
        ]
        if conflicts:
            raise BioError(f"{self.path}: {'; '.join(conflicts)}. Drop the option, or train anew.")

    def _build(self, name: str, base: type[T], changed: dict[str, Any]) -> T:
        section = self.contents["lightning_bio"][name]
        kind = _own_class(section["class_path"], base)
        if kind is None:
            raise BioError(
                f"{self.path} names {section['class_path']}, which is not in lightning_bio and "
                "is not imported on a checkpoint's word. If you trust it, name it in a --config."
            )
        return kind(**section["init_args"] | changed)


def checkpoint_digest(path: str | Path) -> str:
    """Changes with the file's content, which it does not load."""
    with reading(path := _locate(path)):
        return digest(path.read_bytes())


def _locate(path: str | Path) -> Path:
    """A run directory stands for its best checkpoint."""
    path = Path(path).expanduser()
    if not path.is_dir():
        return path
    if not (path / "checkpoints").is_dir():
        raise BioError(f"{path} holds no trained model: only `bio fit` leaves one.")
    return path / "checkpoints/best.ckpt"


def _own_class(path: str, base: type[T]) -> type[T] | None:
    package, _, name = path.rpartition(".")
    kind = getattr(import_module(package), name, None) if package in _PACKAGES else None
    return kind if isinstance(kind, type) and issubclass(kind, base) else None
