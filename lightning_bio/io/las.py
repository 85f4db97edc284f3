"""LAS, LAZ and COPC."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import laspy
import numpy as np
import pyproj

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.io.fields import check_count, field_name

MAX_POINTS = 500_000_000

_CHUNK = 1_000_000
_KEPT = {
    *("intensity", "return_number", "number_of_returns", "classification", "withheld"),
    *("gps_time", "red", "green", "blue", "nir"),
}
_MODEL_KEY, _HORIZONTAL_UNIT_KEY, _VERTICAL_CRS_KEY, _VERTICAL_UNIT_KEY = 1024, 3076, 4096, 4099
_OUR_RECORDS = "lightning_bio"
_COLOURS = ("red", "green", "blue")
_PROJECTED, _GEOGRAPHIC = 1, 2
_METRES_IN_EPSG_UNIT = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}


@dataclass(frozen=True)
class LasFile:
    """What a file's header says."""

    path: Path
    count: int
    scale: Floats  # (3,) metres in a unit of x, y and z
    box: Floats  # (2, 2) the low and the high corner, in metres
    crs: pyproj.CRS | None  # of x and y

    @classmethod
    def open(cls, path: Path, unit: float) -> Self:
        """`unit` is the metres per unit of a file that does not state its own."""
        with path.open("rb") as file:
            header = laspy.LasHeader.read_from(file, read_evlrs=True)
        if header.point_count > MAX_POINTS:
            raise BioError(
                f"it declares {header.point_count:,} points; the limit is {MAX_POINTS:,} a file."
            )
        if not header.are_points_compressed:
            stored = path.stat().st_size - header.offset_to_point_data
            check_count(max(0, stored) // header.point_format.size, header.point_count)
        crs, scale = _frame(header, unit)
        return cls(
            path,
            header.point_count,
            scale,
            np.array([header.mins, header.maxs])[:, :2] * scale[:2],
            crs,
        )

    def chunks(self, wanted: Collection[str] | None = None) -> Iterator[Cloud]:
        """The points, a million at a time, with these attributes or with all."""
        layers = laspy.DecompressionSelection.all()
        if wanted is not None and "gps_time" not in wanted:  # newer formats can leave it packed
            layers = layers.skip_gps_time().skip_scan_angle().skip_point_source_id()
        with laspy.open(self.path, decompression_selection=layers) as reader:
            header = reader.header
            standard = _KEPT.intersection(header.point_format.standard_dimension_names)
            extra = {field_name(name): name for name in header.point_format.extra_dimension_names}
            names = extra | {name: name for name in sorted(standard)}
            spaces = [v.record_data.decode() for v in header.vlrs if v.user_id == _OUR_RECORDS]
            for points in reader.chunk_iterator(_CHUNK):
                xyz = np.empty((len(points), 3))
                for axis, name in enumerate("XYZ"):
                    stored = points[name] * header.scales[axis] + header.offsets[axis]
                    np.multiply(stored, self.scale[axis], out=xyz[:, axis])
                kept = (name for name in names if wanted is None or name in wanted)
                attributes = {name: np.array(points[names[name]]) for name in kept}
                attributes = {name: a for name, a in attributes.items() if a.ndim == 1}
                yield Cloud(xyz, attributes, feature_space=next(iter(spaces), None))


def read_las(path: Path, unit: float) -> Cloud:
    return Cloud.join(list(LasFile.open(path, unit).chunks()))


def _frame(header: Any, default: float) -> tuple[pyproj.CRS | None, Floats]:
    """The CRS, and (3,) metres per unit. GeoTIFF's unit keys overrule the unit of an EPSG code."""
    directories = header.vlrs.get("GeoKeyDirectoryVlr")
    keys = {key.id: key.value_offset for vlr in directories for key in vlr.geo_keys}
    crs = header.parse_crs()
    if crs is not None and crs.is_geographic and keys.get(_MODEL_KEY) == _PROJECTED:
        crs = None  # a custom projection, of which only the datum was understood
    if keys.get(_MODEL_KEY) == _GEOGRAPHIC or (crs is not None and crs.is_geographic):
        raise BioError("its coordinates are in degrees: reproject it to a CRS in metres or feet.")
    axes = [axis.unit_conversion_factor for axis in crs.axis_info] if crs else [default] * 2
    if len(axes) == 2 and 1024 <= keys.get(_VERTICAL_CRS_KEY, 0) < 32767:
        vertical_crs = pyproj.database.get_codes("EPSG", "VERTICAL_CRS")
        if str(code := keys[_VERTICAL_CRS_KEY]) in vertical_crs:
            axes.append(pyproj.CRS.from_epsg(code).axis_info[0].unit_conversion_factor)
    across = _METRES_IN_EPSG_UNIT.get(keys.get(_HORIZONTAL_UNIT_KEY, 0), axes[0])
    upward = _METRES_IN_EPSG_UNIT.get(keys.get(_VERTICAL_UNIT_KEY, 0), [*axes, across][2])
    return crs.to_2d() if crs else None, np.array([across, across, upward])


def write_las(path: Path, cloud: Cloud) -> None:
    """LAS 1.4 at millimetre precision; compressed if the name ends in `.laz`."""
    header = laspy.LasHeader(version="1.4", point_format=7 if "red" in cloud.attributes else 6)
    header.scales = np.full(3, 0.001)
    header.offsets = np.floor(cloud.xyz.min(axis=0)) if len(cloud) else np.zeros(3)
    if cloud.crs:
        header.add_crs(pyproj.CRS(cloud.crs))
    if cloud.feature_space:
        header.vlrs.append(
            laspy.VLR(_OUR_RECORDS, 1, "feature space", cloud.feature_space.encode())
        )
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
    las.write(path)
