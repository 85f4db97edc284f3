"""LAS, LAZ and COPC."""

import io
import json
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import laspy
import numpy as np
import pyproj
from laspy.vlrs.known import WktCoordinateSystemVlr

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.io.crs import stretch
from lightning_bio.io.fields import check_count, check_size, las_names
from lightning_bio.io.las_frame import read_frame

MAX_POINTS = 500_000_000

_CHUNK = 1_000_000
_LAZ_CHUNK = 50_000  # the usual one, whose first points are the quickest to reach
_SAMPLES, _SAMPLE_SIZE = 10, 1000
_KEPT = {
    *("intensity", "return_number", "number_of_returns", "classification", "withheld"),
    *("gps_time", "red", "green", "blue", "nir"),
}
_OUR_RECORDS, _FEATURE_SPACE, _HEIGHTS = "lightning_bio", 1, 2
_COLOURS = ("red", "green", "blue")
_POINTWISE = 1  # LASzip's first layout, which has no chunks


@dataclass(frozen=True)
class LasFile:
    """What a file's header says."""

    path: Path
    count: int
    scale: Floats  # (3,) metres in a unit of x, y and z
    box: Floats  # (2, 2) the low and the high corner, in metres
    crs: pyproj.CRS | None  # of x and y
    is_ours: bool  # a plot or a surface that we made
    normalised: bool
    feature_space: str | None

    @classmethod
    def open(cls, path: Path, unit: float) -> Self:
        """`unit` is the metres per unit of a file that does not state its own."""
        with path.open("rb") as file:
            header = laspy.LasHeader.read_from(file, read_evlrs=True)
        _check_count(header, path.stat().st_size)
        ours = {
            vlr.record_id: vlr.record_data for vlr in header.vlrs if vlr.user_id == _OUR_RECORDS
        }
        # Other programs copy our record, so it counts only while z's range is what it was.
        normalised = _HEIGHTS in ours and np.allclose(
            json.loads(ours[_HEIGHTS]), [header.mins[2], header.maxs[2]], rtol=0, atol=0.002
        )
        crs, scale = read_frame(header, 1.0 if normalised else unit)
        return cls(
            path=path,
            count=header.point_count,
            scale=scale,
            box=np.array([header.mins, header.maxs])[:, :2] * scale[:2],
            crs=crs,
            is_ours=bool(ours),
            normalised=bool(normalised),
            feature_space=ours[_FEATURE_SPACE].decode() if _FEATURE_SPACE in ours else None,
        )

    def with_scale(self, scale: Floats) -> Self:
        return replace(self, scale=scale, box=self.box / self.scale[:2] * scale[:2])

    def chunks(self, wanted: Collection[str] | None = None) -> Iterator[Cloud]:
        """The points, a million at a time, with these attributes or with all."""
        layers = laspy.DecompressionSelection.all()
        if wanted is not None and "gps_time" not in wanted:  # newer formats can leave it packed
            layers = layers.skip_gps_time().skip_scan_angle().skip_point_source_id()
        with _reader(self.path, decompression_selection=layers) as reader:
            for points in reader.chunk_iterator(_CHUNK):
                yield self._cloud(points, wanted)

    def true_chunks(self) -> Iterator[Cloud]:
        """Of a file on its own, in metres on the ground even if its projection stretches them."""
        factor = None
        for chunk in self.chunks():
            factor = factor or stretch(self.crs, np.median(chunk.xyz[:99, :2], axis=0))
            yield chunk if factor == 1 else replace(chunk, xyz=chunk.xyz / (factor, factor, 1))

    def sample(self) -> Cloud:
        """Some runs of points, from the first to the last, for little of the cost of all."""
        wanted, runs = ("classification", "withheld"), []
        starts = range(0, self.count, _LAZ_CHUNK)
        starts = starts[:: len(starts) // _SAMPLES + 1]
        with _reader(self.path, laz_backend=laspy.LazBackend.Lazrs) as reader:
            if self.count <= _LAZ_CHUNK:
                return self._cloud(reader.read_points(self.count), wanted)
            for start in (*starts, self.count - _SAMPLE_SIZE):
                reader.seek(start)
                runs.append(self._cloud(reader.read_points(_SAMPLE_SIZE), wanted))
        return Cloud.join(runs)

    def _cloud(self, points: Any, wanted: Collection[str] | None) -> Cloud:
        xyz = np.empty((len(points), 3))
        for axis, name in enumerate("XYZ"):
            stored = points[name] * points.scales[axis] + points.offsets[axis]
            np.multiply(stored, self.scale[axis], out=xyz[:, axis])
        standard = sorted(_KEPT.intersection(points.point_format.standard_dimension_names))
        stored_names = [*"xyz", *standard, *points.point_format.extra_dimension_names]
        attributes = {
            name: np.array(points[stored_name])
            for name, stored_name in zip(las_names(stored_names)[3:], stored_names[3:], strict=True)
            if wanted is None or name in wanted
        }
        attributes = {name: values for name, values in attributes.items() if values.ndim == 1}
        return Cloud(xyz, attributes, feature_space=self.feature_space, normalised=self.normalised)


def read_las(path: Path, unit: float) -> Cloud:
    file = LasFile.open(path, unit)
    check_size(file.count)
    return Cloud.join(list(file.true_chunks()))


def _check_count(header: Any, size: int) -> None:
    count, stored = header.point_count, size - header.offset_to_point_data
    if count > MAX_POINTS:
        raise BioError(f"it declares {count:,} points; the limit is {MAX_POINTS:,} a file.")
    if not header.are_points_compressed:
        check_count(max(0, stored) // header.point_format.size, count)
    if not count and not header.evlrs and stored > 10 * header.point_format.size:
        raise BioError("it holds points, but its header counts none: write the file again.")


@contextmanager
def _reader(path: Path, **options: Any) -> Iterator[Any]:
    with laspy.open(path, **options) as reader:
        for record in reader.header.vlrs.get("LasZipVlr"):
            data = bytearray(record.record_data)
            if struct.unpack_from("<H", data)[0] == _POINTWISE:
                # lazrs reads that layout on one thread, and only as one chunk of a stated size.
                struct.pack_into("<I", data, 12, MAX_POINTS)
                record.record_data, reader.laz_backend = bytes(data), laspy.LazBackend.Lazrs
            elif reader.header.point_count:
                _check_whole(path, reader.header.offset_to_point_data)
        yield reader


def _check_whole(path: Path, start: int) -> None:
    """A LAZ file's points begin with the position of the table that follows them."""
    with path.open("rb") as file:
        file.seek(start)
        position = file.read(8)
    size = path.stat().st_size
    if len(position) < 8 or int.from_bytes(position, "little", signed=True) > size:
        raise BioError(f"truncated: it ends within its points, after {size:,} bytes.")


def write_las(path: Path, cloud: Cloud, *, heights: bool = False) -> None:
    """LAS 1.4 at millimetre precision; compressed if the name ends in `.laz`.

    With `heights`, the file says that its z is height above the ground, in metres.
    """
    header = laspy.LasHeader(version="1.4", point_format=7 if "red" in cloud.attributes else 6)
    header.scales = np.full(3, 0.001)
    header.offsets = np.floor(cloud.xyz.min(axis=0)) if len(cloud) else np.zeros(3)
    header.global_encoding.wkt = True
    if cloud.crs:
        header.vlrs.append(WktCoordinateSystemVlr(_wkt(pyproj.CRS(cloud.crs))))
    if cloud.feature_space:
        space = cloud.feature_space.encode()
        header.vlrs.append(laspy.VLR(_OUR_RECORDS, _FEATURE_SPACE, "feature space", space))
    if heights:
        span = f"[{cloud.xyz[:, 2].min():.3f}, {cloud.xyz[:, 2].max():.3f}]".encode()
        header.vlrs.append(laspy.VLR(_OUR_RECORDS, _HEIGHTS, "z is height in metres", span))
    extra = [
        name for name in cloud.attributes if name not in {*header.point_format.dimension_names}
    ]
    header.add_extra_dims([laspy.ExtraBytesParams(n, cloud.attributes[n].dtype) for n in extra])
    las = laspy.LasData(header)
    las.x, las.y, las.z = cloud.xyz.T
    for name, values in cloud.attributes.items():
        # LAS colours have 16 bits.
        las[name] = (
            values * np.uint16(257) if name in _COLOURS and values.dtype == np.uint8 else values
        )
    content = io.BytesIO()  # the compressor would not say that the disk is full
    las.write(content, do_compress=path.suffix.lower() == ".laz")
    path.write_bytes(content.getbuffer())


def _wkt(crs: pyproj.CRS) -> str:
    """LAS 1.4 asks for WKT 1, and many readers know no other. A few CRSs have no such form."""
    try:
        return crs.to_wkt("WKT1_GDAL")
    except pyproj.exceptions.CRSError:
        return crs.to_wkt()
