"""Finding the trained model that a path stands for."""

import logging
from pathlib import Path

from lightning_bio.errors import BioError
from lightning_bio.io.files import digest, reading

log = logging.getLogger(__name__)

# Within a run directory:
BEST, SAVED_MODEL = "checkpoints/best.ckpt", "model.safetensors"
IDENTITY, SCORES = "run.json", "scores.json"  # written first, and last


def locate(path: str | Path) -> Path:
    """A run directory stands for its saved model, or else for its best checkpoint."""
    path = Path(path).expanduser()
    if not path.is_dir():
        return path
    if (path / SAVED_MODEL).is_file():
        return path / SAVED_MODEL
    if not (path / BEST).parent.is_dir():
        state = "has not finished, and " if _is_unfinished(path) else ""
        raise BioError(f"{path} {state}holds no trained model: only `bio fit` leaves one.")
    return path / BEST


def warn_if_unfinished(path: str | Path) -> None:
    """Of a run directory, or of a checkpoint in one."""
    path = Path(path).expanduser()
    run = path if path.is_dir() else path.parent.parent
    if _is_unfinished(run):
        log.warning(
            "%s is unfinished: its training was stopped, or is still going on. This is its best "
            "model so far; to finish it, repeat its command.",
            run,
        )


def model_digest(path: str | Path) -> str:
    """Changes with the file's content, which it does not load."""
    with reading(path := locate(path)):
        return digest(path.read_bytes())


def _is_unfinished(run: Path) -> bool:
    return (run / IDENTITY).is_file() and not (run / SCORES).is_file()
