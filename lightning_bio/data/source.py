"""What every DataModule has: a path, and a record of how it was read."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from lightning.pytorch import LightningDataModule

from lightning_bio.blueprints import class_path
from lightning_bio.errors import BioError
from lightning_bio.io.frames import Source
from lightning_bio.models.packing import pack
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.read import in_simulated_folder

if TYPE_CHECKING:
    Data = Source | PlotSet
else:
    Data = Source

_PATH_ARGUMENTS = ("path", "labels", "plots")


@dataclass(kw_only=True, eq=False)
class SourceDataModule(LightningDataModule, ABC):
    """Data under a path.

    Args:
        path: The data: docs/data.md says what each dataset takes.
    """

    path: Data | None = None

    how_to_get: ClassVar[str] = "no data given: set --data.path."

    def __init_subclass__(cls) -> None:
        # `--help` reads one docstring, so each class also documents the arguments it inherits.
        own, _, added = inspect.cleandoc(cls.__doc__ or "").partition("\n\nArgs:")
        inherited = inspect.cleandoc(cls.__mro__[1].__doc__ or "").partition("\n\nArgs:")[2]
        cls.__doc__ = f"{own}\n\nArgs:{inherited}{added}"

    def __post_init__(self) -> None:
        super().__init__()

    @abstractmethod
    def load(self, input_spec: Any) -> object:
        """Read and check everything for a model to train on. One error names all problems."""

    @abstractmethod
    def training_data(self) -> tuple[Any, ...]:
        """The arguments of the model's `prepare`."""

    @abstractmethod
    def digest(self) -> str:
        """Changes when the loaded data do."""

    def details_digest(self) -> str:
        """Changes with whatever else of them a result depends on."""
        return ""

    def source(self) -> Path:
        if self.path is None:
            raise BioError(self.how_to_get)
        if not isinstance(self.path, str | Path):
            raise BioError(f"{type(self).__name__} reads a path, not a {type(self.path).__name__}.")
        return Path(self.path).expanduser()

    def describe(self) -> dict[str, Any]:
        """A config section that works from any working directory. It holds no DataFrame."""
        arguments = {field.name: getattr(self, field.name) for field in fields(self)}
        for name in arguments.keys() & _PATH_ARGUMENTS:
            given = arguments[name]
            arguments[name] = Path(given) if isinstance(given, str | Path) else None
        return {"class_path": class_path(self), "init_args": pack(arguments)}

    @property
    def label(self) -> str:
        """A short name for reports and for W&B."""
        return "/".join(self.source().resolve().parts[-2:])

    @property
    def simulated(self) -> bool:
        return in_simulated_folder(self.source())
