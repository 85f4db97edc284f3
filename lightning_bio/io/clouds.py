"""Any supported point cloud file."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io.files import reading, visible_files
from lightning_bio.io.xyz import looks_like_points, read_xyz

Units = Literal["m", "cm", "mm", "ft"]

METRES: dict[Units, float] = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
LAS = (".las", ".laz")
CLOUDS = (*LAS, ".ply", ".pcd", ".xyz", ".pts")
TEXT = (".xyz", ".pts", ".txt", ".csv", ".asc")  # the last three may also be tables or notes


def read_cloud(path: Path, units: Units = "m") -> Cloud:
    """Read a cloud into metres. `units` applies to a file that does not state its own."""
    suffix = path.suffix.lower()
    # These readers are imported on demand, as their libraries are slow to load.
    with reading(path):
        if suffix in LAS:
            from lightning_bio.io.las import read_las

            return read_las(path, METRES[units])
        if suffix == ".ply":
            from lightning_bio.io.ply import read_ply as read
        elif suffix == ".pcd":
            from lightning_bio.io.pcd import read_pcd as read
        elif suffix in TEXT:
            read = read_xyz
        else:
            raise BioError(f"not a known cloud format ({', '.join(sorted({*CLOUDS, *TEXT}))}).")
        cloud = read(path)
        return replace(cloud, xyz=cloud.xyz * METRES[units])


def is_cloud(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in CLOUDS or (suffix in TEXT and looks_like_points(path))


def find_clouds(folder: Path) -> list[Path]:
    """The clouds under a folder, hidden files aside."""
    found = [path for path in visible_files(folder) if is_cloud(path)]
    if not found:
        raise BioError(f"{folder}: no point clouds here ({', '.join(CLOUDS)}, or text).")
    return found
