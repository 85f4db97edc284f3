"""The list of clouds behind a path: a manifest, a folder or one cloud."""

import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import TypeVar

import pandas as pd

from lightning_bio.errors import BioError
from lightning_bio.io.clouds import CLOUDS, TEXT, find_clouds
from lightning_bio.io.table import Table, read_table
from lightning_bio.io.xyz import looks_like_points

T = TypeVar("T")

MANIFEST = "plots.csv"
_MOST_THREADS = 8  # each holds a whole cloud


def read_manifest(path: Path, id_column: str | None = None) -> Table:
    """A table with `path` and an id column. A folder stands for its `plots.csv` or its clouds."""
    if not path.exists():
        raise BioError(f"{path}: no such file or folder.")
    if path.is_dir():
        if not (path / MANIFEST).is_file():
            return list_clouds(path, find_clouds(path))
        path /= MANIFEST
    if is_cloud(path):
        return list_clouds(path.parent, [path])
    table = read_table(path)
    paths = table.text(table.require("path"))
    return table if table.find(id_column, "id") else table.with_columns(id=cloud_ids(paths))


def is_cloud(path: Path) -> bool:
    """Whether a file holds points; `.csv` and `.txt` files may hold either points or a table."""
    suffix = path.suffix.lower()
    return suffix in CLOUDS or (suffix in TEXT and looks_like_points(path))


def list_clouds(folder: Path, clouds: list[Path]) -> Table:
    paths = [cloud.relative_to(folder).as_posix() for cloud in clouds]
    return Table(folder, pd.DataFrame({"id": cloud_ids(paths), "path": paths}, dtype=object))


def cloud_paths(manifest: Table) -> list[Path]:
    """Where each row's cloud is, whichever slash the manifest uses."""
    folder = manifest.path if manifest.path.is_dir() else manifest.path.parent
    return [folder / cell.replace("\\", "/") for cell in manifest.text(manifest.require("path"))]


def map_clouds(
    work: Callable[[Path], T], manifest: Table, ids: list[str]
) -> tuple[list[T], list[str]]:
    """Work on every row's cloud, in threads. Gives the results, and a line for each failure."""

    def attempt(path: Path) -> T | BioError:
        try:
            return work(path)
        except BioError as error:
            return error

    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        results = list(pool.map(attempt, cloud_paths(manifest)))
    problems = [
        f"{manifest.place(row)} (plot {ids[row]}): " * manifest.path.is_file() + str(result)
        for row, result in enumerate(results)
        if isinstance(result, BioError)
    ]
    return [result for result in results if not isinstance(result, BioError)], problems


def cloud_ids(paths: list[str]) -> list[str]:
    """File names without their suffix; with their folders too if the names repeat."""
    files = [PurePosixPath(path.replace("\\", "/")) for path in paths]
    stems = [file.stem.removesuffix(".copc") for file in files]
    if max(Counter(stems).values()) == 1:
        return stems
    return [
        os.path.normpath(f.parent / stem).replace(os.sep, "/")
        for f, stem in zip(files, stems, strict=True)
    ]
