"""Which column of a table plays which part."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lightning_bio.errors import BioError

IDS = ("id", "FileTitle", "Identifier", "plot_id", "plot")
PLOT_NAMES = ("plot", "plot_id", "plot_no", "plot_number", "plot_name")
GROUPS = ("group", *PLOT_NAMES)
STRATA = ("date", "stratum")

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Columns:
    """The names that the user gave. Where one is None, the usual names are looked for."""

    targets: tuple[str, ...] = ("biomass",)
    id: str | None = None
    group: str | None = None
    strata: str | None = None
    covariates: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()  # covariates whose numbers are codes

    def __post_init__(self) -> None:
        names = (self.id, self.group, self.strata, *self.targets, *self.covariates)
        if others := [name for name in names if not isinstance(name, str | None)]:
            raise BioError(f"a column is given by its name, not as a {type(others[0]).__name__}.")

    @property
    def arguments(self) -> dict[str, Any]:
        """As a DataModule takes them."""
        return {
            "target": self.targets[0] if len(self.targets) == 1 else list(self.targets),
            "covariates": list(self.covariates) or None,
            "categorical": list(self.categorical) or None,
            "id": self.id,
            "group": self.group,
            "strata": self.strata,
        }


def as_names(names: Names) -> tuple[str, ...]:
    if names is None:
        return ()
    return (names,) if isinstance(names, str) else tuple(names)


def category(cell: str) -> str:
    """One spelling of a group or a category. Sheets of several dates have 3, 03 and 3.0."""
    text = " ".join(unicodedata.normalize("NFKC", cell).lower().split())
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", text)
