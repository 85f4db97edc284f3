"""What every DataModule has: a path, and a way to check it before a run starts."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from lightning.pytorch import LightningDataModule

from lightning_bio.errors import BioError
from lightning_bio.simulation import MARKER


@dataclass(kw_only=True, eq=False)
class SourceDataModule(LightningDataModule, ABC):
    """Data under a path.

    Args:
        path: The data: docs/data.md says what each dataset takes.
    """

    path: str | Path | None = None

    how_to_get: ClassVar[str] = "no data given: set --data.path."

    def __init_subclass__(cls) -> None:
        # `--help` reads one docstring, so each class also documents the arguments it inherits.
        own, _, added = inspect.cleandoc(cls.__doc__ or "").partition("\n\nArgs:")
        inherited = inspect.cleandoc(cls.__mro__[1].__doc__ or "").partition("\n\nArgs:")[2]
        cls.__doc__ = f"{own}\n\nArgs:{inherited}{added}"

    def __post_init__(self) -> None:
        super().__init__()

    @abstractmethod
    def load(self, needs: object, labelled: bool = True) -> None:
        """Read and check everything for a model with these needs. One error names all problems."""

    @abstractmethod
    def digest(self) -> str:
        """Changes when the loaded data do."""

    def source(self) -> Path:
        if self.path is None:
            raise BioError(self.how_to_get)
        return Path(self.path).expanduser()

    @property
    def label(self) -> str:
        """A short name for reports and for W&B."""
        return "/".join(self.source().resolve().parts[-2:])

    @property
    def simulated(self) -> bool:
        source = self.source().resolve()
        return any((folder / MARKER).is_file() for folder in [source, *source.parents][:5])
