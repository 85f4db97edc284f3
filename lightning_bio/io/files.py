"""Reading text, writing whole files, and the cache's location."""

import hashlib
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from bs4.dammit import UnicodeDammit
from filelock import FileLock

from lightning_bio.errors import BioError

Paths = str | Path | Iterable[str | Path]


def as_paths(paths: Paths) -> list[Path]:
    """One path or several. A string is one path, not a sequence of letters."""
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [Path(path).expanduser() for path in several]


def read_text(path: Path, size: int = -1) -> str:
    """Text saved as UTF-8, UTF-16 or Windows-1252: all of it, or the first `size` bytes."""
    with path.open("rb") as file:
        content = file.read(size)
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Refuse a missing or empty file, and name it in whatever goes wrong while it is read."""
    if not path.is_file():
        raise BioError(f"{path}: no such file.")
    if not path.stat().st_size:
        raise BioError(f"{path}: the file is empty.")
    with parsing(path):
        yield


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except BioError as error:
        raise BioError(f"{path}: {error}") from error
    except Exception as error:  # each parser has its own exceptions for a damaged file
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise BioError(f"{path}: cannot be read ({cause}).") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the output, not its temporary file, when the disk is full or read-only."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise BioError(f"{path}: cannot be written ({cause}); what it held is kept.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only once it is completely written."""
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.part{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            if temporary.exists():
                temporary.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_durably(path: Path, content: bytes | memoryview) -> None:
    """The file is replaced only once the new content is on the disk, so a node may fail."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def made_once(path: Path, write: Callable[[Path], object]) -> Path:
    """A cache entry. Of all the processes that want it, one writes it while the others wait."""
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.is_file():
                with replacing(path) as temporary:
                    write(temporary)
    return path


def visible_files(folder: Path) -> list[Path]:
    """The files under a folder, in order, hidden ones aside."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part[0] == "." for part in path.relative_to(folder).parts) and path.is_file()
    ]


def digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def short_hash(value: object) -> str:
    return digest(repr(value).encode())[:16]


def safe_name(text: str) -> str:
    """A file name that no other text gets, even where file names ignore case."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", text)[:80]
    return f"{plain}-{digest(text.encode())[:6]}"


def cache_dir() -> Path:
    """Where decoded clouds are kept. It is safe to delete when nothing is running."""
    return Path(os.environ.get("BIO_CACHE_DIR") or platformdirs.user_cache_dir("lightning_bio"))
