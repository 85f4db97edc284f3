"""PCD, in its ascii, binary and binary_compressed encodings."""

import io
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from pypcd4 import Encoding, MetaData, PointCloud

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud
from lightning_bio.io.fields import check_count, check_size, cloud_from_fields

_HEADER_LINES = 200


def read_pcd(path: Path) -> Cloud:
    with path.open("rb") as file:
        header = _read_header(file)
        check_size(header.points)
        points = _read_points(header, file)
    check_count(len(points), header.points)
    fields = {name: points[name] for name in points.dtype.names or () if name[0] != "#"}
    for name in fields.keys() & {"rgb", "rgba"}:
        packed = np.ascontiguousarray(fields.pop(name)).view(np.uint32)
        for colour, shift in (("red", 16), ("green", 8), ("blue", 0)):
            fields[colour] = (packed >> shift).astype(np.uint8)
    return cloud_from_fields(fields.items())


def _read_header(file: BinaryIO) -> MetaData:
    """With the entries that older versions of the format leave out."""
    entries: dict[str, list[str]] = {}
    for _ in range(_HEADER_LINES):
        key, *values = file.readline(10_000).decode("utf-8-sig", "replace").split() or ["#"]
        entries[key.upper()] = values
        if "DATA" in entries:
            break
    if missing := [key for key in ("FIELDS", "SIZE", "TYPE", "DATA") if key not in entries]:
        raise BioError(f"this is not a PCD file, or its header lacks {', '.join(missing)}.")
    entries["VERSION"] = ["0.7"]
    entries.setdefault("COUNT", ["1"] * len(entries["FIELDS"]))
    if "POINTS" not in entries:
        entries["POINTS"] = [str(int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", "1")[0]))]
    entries.setdefault("WIDTH", entries["POINTS"])
    return MetaData.parse_header([" ".join([key, *values]) for key, values in entries.items()])


def _read_points(header: MetaData, file: BinaryIO) -> NDArray[Any]:
    kinds = header.build_dtype()
    if header.data == Encoding.ASCII:
        # Text keeps the digits of map coordinates, even where the header says single precision.
        exact = [(n, float if n.lower() in ("x", "y", "z") else kinds[n]) for n in kinds.names]
        return np.loadtxt(file, exact, ndmin=1) if header.points else np.empty(0, exact)
    content = file.read()
    if header.data == Encoding.BINARY:
        return np.frombuffer(content, kinds, min(header.points, len(content) // kinds.itemsize))
    if len(content) < 8 + int.from_bytes(content[:4], "little"):
        raise BioError("truncated: it ends within its compressed points.")
    whole = io.BytesIO(header.compose_header().encode() + content)
    return np.atleast_1d(PointCloud.from_fileobj(whole).pc_data)


def write_pcd(path: Path, cloud: Cloud) -> None:
    """Binary, with every field as float32."""
    values = np.column_stack([cloud.xyz, *cloud.attributes.values()]).astype(np.float32)
    names = ("x", "y", "z", *cloud.attributes)
    PointCloud.from_points(values, names, [np.float32] * len(names)).save(path, Encoding.BINARY)
