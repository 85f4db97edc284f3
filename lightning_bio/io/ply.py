"""PLY, as text or binary."""

import io
import mmap
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement, PlyElementParseError

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io.fields import check_count, check_size, cloud_from_fields

_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?ply\s(.*?)end_header[ \t]*\r?\n", re.S)


def read_ply(path: Path) -> Cloud:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        header = _HEADER.match(content[:65536])
        if header is None:
            raise BioError("this is not a PLY file, or its header is cut short.")
        declared = re.search(rb"element\s+vertex\s+(\d+)", header[1])
        if declared is None:
            raise BioError("it has no vertices.")
        if int(declared[1]) > len(content):
            check_count(len(content) // 12, int(declared[1]))
        check_size(int(declared[1]))
        space = re.search(rb"comment feature_space (\S+)", header[1])
        # plyfile rejects padded lines and comments that are not ASCII, which other tools write.
        lines = [line.strip() for line in header[1].splitlines()]
        kept = [line for line in lines if line.startswith((b"format", b"element", b"property"))]
        tidy = b"\n".join([b"ply", *kept, b"end_header", content[header.end() :]])
    try:
        vertices = PlyData.read(io.BytesIO(tidy))["vertex"].data
    except PlyElementParseError as error:
        if "end-of-file" in error.message:
            raise BioError(
                f"truncated: it ends within {error.element.name} {error.row}."
            ) from error
        raise
    cloud = cloud_from_fields((name, vertices[name]) for name in vertices.dtype.names)
    return replace(cloud, feature_space=space[1].decode() if space else None)


def write_ply(path: Path, cloud: Cloud) -> None:
    """Binary, with positions in float64 so that map coordinates keep their digits."""
    names = ["x", "y", "z", *cloud.attributes]
    columns = [*cloud.xyz.T, *cloud.attributes.values()]
    kinds = np.dtype([(name, column.dtype) for name, column in zip(names, columns, strict=True)])
    vertices = np.rec.fromarrays(columns, kinds)
    notes = {"crs": cloud.crs, "feature_space": cloud.feature_space}
    comments = [f"{name} {value}" for name, value in notes.items() if value]
    PlyData([PlyElement.describe(vertices, "vertex")], comments=comments).write(path)
