"""Finding config files."""

from pathlib import Path

from lightning_bio.errors import BioError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the configs inside the package; a checkout keeps them beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def resolve_config(name: str) -> str:
    """A name that is no file in the working directory stands for a shipped config."""
    if not name.endswith((".yaml", ".yml")) or Path(name).exists():
        return name
    if (SHIPPED / name).is_file():
        return str(SHIPPED / name)
    shipped = ", ".join(sorted(path.name for path in SHIPPED.glob("*.yaml")))
    raise BioError(f"{name}: no such file, and not one of the shipped configs ({shipped}).")
