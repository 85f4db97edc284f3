"""Opening checkpoints and saved models without running anything that they name."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from lightning_bio.blueprints import Trusted, build, foreign_classes, import_class, trusted
from lightning_bio.errors import BioError, listing
from lightning_bio.io.files import reading
from lightning_bio.models.locating import locate
from lightning_bio.models.migration import migrate
from lightning_bio.models.storage import KEY, Record, check_format, is_saved_model
from lightning_bio.tasks.base import Task


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    contents: dict[str, Any]
    trust: tuple[str, ...] = ()  # the classes from outside this package that may be built

    @classmethod
    def read(cls, path: str | Path, trust: str | Sequence[str] = ()) -> Self:
        """A checkpoint, a saved model, or a run directory for its best one."""
        path, trust = locate(path), (trust,) if isinstance(trust, str) else tuple(trust)
        if is_saved_model(path):
            record = Record.read(path)
            weights = {name: torch.from_numpy(array) for name, array in record.weights.items()}
            return cls(path, {KEY: record.facts, "state_dict": weights}, trust)
        with reading(path):
            try:
                contents = torch.load(path, map_location="cpu", weights_only=True)
                version = contents[KEY]["format"]
            except Exception as error:  # torch's own message advises loading it unsafely
                raise BioError("not a lightning_bio checkpoint, or a damaged one.") from error
            check_format(version)
        checkpoint = cls(path, contents, trust)
        with checkpoint._understood():
            migrate(contents)
        return checkpoint

    def config(self) -> dict[str, Any]:
        """The `model` and `data` sections that name no class but those which may be built."""
        sections = {}
        for name in ("model", "data"):
            section = self.contents[KEY][name]
            if not section["class_path"] or self._untrusted({"class_path": section["class_path"]}):
                continue
            with self._understood():
                kind = import_class(section["class_path"])
                inspect.signature(kind).bind_partial(**section["init_args"])
            components = getattr(kind, "components", ())
            plain = {n: value for n, value in section["init_args"].items() if n not in components}
            if not self._untrusted(plain):
                sections[name] = {"class_path": section["class_path"], "init_args": plain}
        return sections

    def components(self) -> dict[str, Any]:
        """The model's arguments that are blueprints. Those that the user trusts are marked so."""
        arguments = self.contents[KEY]["model"]["init_args"].items()
        return {n: trusted(value, self.trust) for n, value in arguments if isinstance(value, dict)}

    def model(self, **changed: Any) -> Any:
        """The trained LightningModule, perhaps with other arguments such as `backend`."""
        model = self._build("model", self.components() | changed)
        self.restore(model, free=tuple(changed.keys() & set(model.components)))
        return model

    def data(self, **changed: Any) -> Any:
        """The training DataModule, with other arguments such as `path`."""
        return self._build("data", self.stale_data_arguments(changed.get("path")) | changed)

    def stale_data_arguments(self, path: object) -> dict[str, None]:
        """The training plots' second table does not describe the plots at another path."""
        stored = self.contents[KEY]["data"]["init_args"]
        same = path is None or (isinstance(path, str | Path) and str(path) == stored.get("path"))
        return {} if same or "labels" not in stored else {"labels": None}

    def restore(self, model: Task, free: tuple[str, ...] = ()) -> None:
        """Load all that was learnt, unless the model has other settings than these `free` ones."""
        self._check_settings(model, free)
        with self._understood():
            model.on_load_checkpoint(self.contents)
            model.load_state_dict(self.contents["state_dict"])

    def _check_settings(self, model: Task, free: tuple[str, ...]) -> None:
        stored, given = self.contents[KEY]["model"], model.describe()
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

    def _build(self, name: str, arguments: dict[str, Any]) -> Any:
        section = self.config().get(name)
        if section is None:
            stored = self.contents[KEY][name]
            if not stored["class_path"]:
                raise BioError(f"{self.path} was trained on plain loaders, with no DataModule.")
            raise BioError(
                f"{self.path} names {listing(self._untrusted(stored))}, which is not in "
                "lightning_bio and is not imported on a file's word. If you trust that code, name "
                "it in --trust."
            )
        with self._understood():
            return build(Trusted(section), **arguments)

    def _untrusted(self, value: Any) -> list[str]:
        return [name for name in foreign_classes(value) if name not in self.trust]

    @contextmanager
    def _understood(self) -> Iterator[None]:
        try:
            yield
        except BioError as error:
            raise BioError(f"{self.path}: {error}") from error
        except (TypeError, KeyError, RuntimeError) as error:
            raise BioError(
                f"{self.path} does not fit this model or this release, and may be from a later "
                f"one ({' '.join(str(error).split())[:300]})."
            ) from error
