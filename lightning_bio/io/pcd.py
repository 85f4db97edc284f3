"""PCD, in its ascii, binary and binary_compressed encodings."""

from pathlib import Path

import numpy as np
from pypcd4 import Encoding, PointCloud

from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io.fields import check_count, cloud_from_fields


def read_pcd(path: Path) -> Cloud:
    pcd = PointCloud.from_path(path)
    points = np.atleast_1d(pcd.pc_data)
    check_count(len(points), pcd.metadata.points)
    fields = {name: points[name] for name in points.dtype.names or ()}
    for name in fields.keys() & {"rgb", "rgba"}:
        packed = np.ascontiguousarray(fields.pop(name)).view(np.uint32)
        for colour, shift in (("red", 16), ("green", 8), ("blue", 0)):
            fields[colour] = (packed >> shift).astype(np.uint8)
    return cloud_from_fields(fields)


def write_pcd(path: Path, cloud: Cloud) -> None:
    """Binary, with every field as float32."""
    values = np.column_stack([cloud.xyz, *cloud.attributes.values()]).astype(np.float32)
    names = ("x", "y", "z", *cloud.attributes)
    PointCloud.from_points(values, names, [np.float32] * len(names)).save(path, Encoding.BINARY)
