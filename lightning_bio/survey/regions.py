"""The points of many regions of a survey, from one pass over only the tiles that they touch.

Points wait in a temporary file until their region's last tile has been read, so memory holds a
chunk of a tile and a few regions, however large the tiles and the survey are.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lightning_bio.errors import BioError
from lightning_bio.geometry.boxes import inside, members, overlapping, widened
from lightning_bio.geometry.cloud import GROUND, WATER, Cloud, Floats
from lightning_bio.io.fields import MAX_PLOT_POINTS
from lightning_bio.io.files import reading
from lightning_bio.io.las import LasFile
from lightning_bio.io.scratch import scratch
from lightning_bio.survey.tiles import HEADER_SLACK, Survey

_SAMPLE = 100  # points that show whether two tiles hold the same ones
_ROUNDED_APART = 0.0101  # metres; just over the centimetre to which most tiles are stored


@dataclass(frozen=True)
class Damage:
    """A tile that could not be read to its end. None of its points are used."""

    box: Floats
    message: str


@dataclass(frozen=True)
class Region:
    number: int
    cloud: Cloud
    damage: list[Damage]
    unclassified: list[Floats]  # the boxes of its tiles that have no ground points at all


def tile_boxes(survey: Survey) -> Floats:
    """Where each tile's points may lie."""
    return widened(survey.boxes, HEADER_SLACK)


def read_regions(
    survey: Survey, boxes: Floats, attributes: Collection[str] | None = None
) -> Iterator[Region]:
    """Each of (N, 2, 2) boxes, as soon as it is complete, with these attributes or with all."""
    wanted = None if attributes is None else {*attributes, "classification", "withheld"}
    reaches = tile_boxes(survey)
    touched = [overlapping(boxes, reach) for reach in reaches]
    waiting = Counter(number for numbers in touched for number in numbers.tolist())
    yield from (Region(n, Cloud.join([]), [], []) for n in range(len(boxes)) if n not in waiting)
    with _temporary_folder() as folder:
        spill, damage, classified = _Spill(folder), {}, set()
        for position, (tile, numbers) in enumerate(zip(survey.tiles, touched, strict=True)):
            chunks = _chunks(tile, reaches[position], wanted) if len(numbers) else iter(())
            for chunk in chunks:
                if isinstance(chunk, BioError):
                    damage[position] = Damage(tile.box, str(chunk))
                    continue
                if position not in classified and chunk.has_class(GROUND, WATER).any():
                    classified.add(position)
                for number, points in zip(numbers, members(chunk.xyz, boxes[numbers]), strict=True):
                    spill.add(number, position, chunk.select(points))
            for number in numbers.tolist():
                waiting[number] -= 1
                if not waiting[number]:
                    parts = {t: part for t, part in spill.take(number).items() if t not in damage}
                    raw = _without_copies(list(parts.values()), [survey.tiles[t] for t in parts])
                    near = [damage[t] for t in damage if number in touched[t]]
                    unclassified = [reaches[t] for t in parts if t not in classified]
                    yield Region(number, raw, near, unclassified)


@contextmanager
def _temporary_folder() -> Iterator[Path]:
    parent = Path(tempfile.gettempdir())
    try:
        with scratch(parent) as folder:
            yield folder
    except OSError as error:
        raise BioError(
            f"{parent}, where points wait, cannot be written ({error.strerror}): "
            "free some space there, or set TMPDIR to another folder."
        ) from error


def _chunks(tile: LasFile, reach: Floats, wanted: set[str] | None) -> Iterator[Cloud | BioError]:
    try:
        with reading(tile.path):
            for chunk in tile.chunks(wanted):
                if not inside(chunk.box, reach).all():
                    chunk = chunk.without_noise()
                    if len(chunk) and not inside(chunk.box, reach).all():
                        raise BioError("it has points beyond its header's bounds: write it again.")
                yield chunk
    except BioError as error:
        yield error


class _Spill:
    """A file for each region, to which the pieces of its tiles are appended."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pieces: dict[int, list[tuple[int, int, Cloud]]] = defaultdict(list)
        self.points: Counter[int] = Counter()

    def add(self, region: int, tile: int, piece: Cloud) -> None:
        self.points[region] += len(piece)
        if self.points[region] > MAX_PLOT_POINTS:
            raise BioError(
                f"one plot or block of cells holds over {MAX_PLOT_POINTS:,} points, which is "
                "the limit: make the plots or the cells smaller."
            )
        if len(piece):
            layout = piece.select(np.arange(0))  # its attributes, without points
            self.pieces[region].append((tile, len(piece), layout))
            with (self.folder / str(region)).open("ab") as file:
                for values in (piece.xyz, *piece.attributes.values()):
                    file.write(np.ascontiguousarray(values).data)

    def take(self, region: int) -> dict[int, Cloud]:
        """Each tile's part of the region, which is then forgotten."""
        path, of_tile = self.folder / str(region), defaultdict(list)
        path.touch()
        with path.open("rb") as file:
            for tile, count, layout in self.pieces.pop(region, ()):
                xyz = np.fromfile(file, layout.xyz.dtype, 3 * count).reshape(count, 3)
                attributes = {
                    name: np.fromfile(file, values.dtype, count)
                    for name, values in layout.attributes.items()
                }
                of_tile[tile].append(replace(layout, xyz=xyz, attributes=attributes))
        path.unlink()
        return {tile: Cloud.join(pieces) for tile, pieces in of_tile.items()}


def _without_copies(parts: list[Cloud], tiles: list[LasFile]) -> Cloud:
    """Tiles delivered with a buffer hold some points twice, which would double the counts."""
    kept, boxes = parts[:1], np.array([tile.box for tile in tiles])
    for later in range(1, len(parts)):
        part = parts[later]
        for earlier in overlapping(boxes[:later], boxes[later]).tolist():
            theirs = kept[earlier].xyz[inside(kept[earlier].xyz, boxes[later])]
            ours = np.flatnonzero(inside(part.xyz, boxes[earlier]))
            copies = ours[_copies(part.xyz[ours], theirs)]
            if len(copies) < len(ours) / 2 and _differ_only_in_z(part.xyz[ours], theirs):
                raise BioError(
                    f"{tiles[earlier].path} and {tiles[later].path} hold the same points at "
                    "different z, as when one is a normalised copy: give only one of them."
                )
            if len(copies):
                part = part.select(np.delete(np.arange(len(part)), copies))
        kept.append(part)
    return Cloud.join(kept)


def _copies(ours: Floats, theirs: Floats) -> np.typing.NDArray[np.bool_]:
    same = np.isin(_keys(ours), _keys(theirs))
    if min(len(ours), len(theirs)) < _SAMPLE or same.mean() > 0.5:
        return same
    from scipy.spatial import KDTree

    # Tiles that were rounded apart, each from its own offset, agree only to their precision.
    tree = KDTree(theirs, balanced_tree=False, compact_nodes=False)

    def close(xyz: Floats) -> np.typing.NDArray[np.bool_]:
        return np.asarray(
            tree.query(xyz, p=np.inf, distance_upper_bound=_ROUNDED_APART)[0] < np.inf
        )

    return close(ours) if close(ours[:: len(ours) // _SAMPLE]).mean() > 0.5 else same


def _differ_only_in_z(ours: Floats, theirs: Floats) -> bool:
    if min(len(ours), len(theirs)) < _SAMPLE:
        return False
    places, others = (_keys(xyz * (1, 1, 0)) for xyz in (ours, theirs))
    return bool(np.isin(places, others).mean() > 0.9)


def _keys(xyz: Floats) -> np.typing.NDArray[np.int64]:
    """The same for points at one position, to the millimetre, within any two kilometres."""
    x, y, z = np.round(1000 * xyz + 0.01).astype(np.int64).T % 2**21
    return np.asarray(x << 42 | y << 21 | z)
