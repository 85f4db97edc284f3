"""Temporary folders that the next command clears away if their process was killed.

Each has a lock file beside it, which the system releases however the process ends.
"""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_PREFIX = ".lightning_bio-"


@contextmanager
def scratch(parent: Path, label: str = "") -> Iterator[Path]:
    """A hidden folder in `parent`. Other processes can see its `label` while it is in use."""
    parent.mkdir(parents=True, exist_ok=True)
    labels_in_use(parent)
    folder = parent / f"{_PREFIX}{uuid.uuid4().hex[:12]}-{label}"
    try:
        with FileLock(_lock_of(folder)):
            folder.mkdir(mode=0o700)
            yield folder
    finally:
        _remove(folder)


def labels_in_use(parent: Path) -> set[str]:
    """Those of the folders whose processes are alive. The other folders are removed."""
    labels = set()
    for folder in filter(Path.is_dir, list(parent.glob(f"{_PREFIX}*"))):
        try:
            FileLock(_lock_of(folder)).acquire(blocking=False).lock.release()
        except Timeout:
            labels.add(folder.name.rpartition("-")[2])
        except OSError:
            continue  # another user's
        else:
            _remove(folder)
    return labels


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder, whose files move into `folder` only once all are written."""
    with scratch(folder) as new:
        yield new
        for file in sorted(new.iterdir()):
            file.replace(folder / file.name)


def _lock_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.lock")


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        _lock_of(folder).unlink()
