"""Photographs and their EXIF. Pixels are never turned by the orientation tag, as in COLMAP."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.files import reading

PHOTOS = (".jpg", ".jpeg", ".png", ".tif", ".tiff")

Pixels = np.typing.NDArray[np.uint8]


def find_photos(folder: Path) -> list[Path]:
    found = sorted(p for p in folder.rglob("*") if p.suffix.lower() in PHOTOS and p.name[0] != ".")
    if len(found) < 3:
        raise BioError(f"{folder}: a scene needs at least 3 photographs ({', '.join(PHOTOS)}).")
    return found


def read_photo(path: Path, expected: tuple[int, int], size: tuple[int, int]) -> Pixels:
    """(height, width, 3) at `size`. A large JPEG is decoded at a fraction of its resolution."""
    with reading(path), Image.open(path) as image:
        if image.size != expected:
            raise BioError(
                f"it is {image.width} x {image.height} pixels, but its camera {expected[0]} x "
                f"{expected[1]}. Use the files that the poses were computed from, unrotated."
            )
        if image.mode.startswith(("I", "F")):
            raise BioError("it has one deep channel: convert it to 8-bit RGB.")
        image.draft("RGB", size)
        return np.array(image.convert("RGB").resize(size, Image.Resampling.LANCZOS))


def read_gps(path: Path) -> Floats:
    """Longitude, latitude and altitude; NaN if the photograph lacks any of them, or had no fix."""
    with reading(path), Image.open(path) as image:
        tags = {
            ExifTags.GPSTAGS.get(k): v
            for k, v in image.getexif().get_ifd(ExifTags.IFD.GPSInfo).items()
        }
    if not {"GPSLongitude", "GPSLatitude", "GPSAltitude"} <= tags.keys():
        return np.full(3, np.nan)
    degrees = [
        np.array(tags[name], float)
        @ (1, 1 / 60, 1 / 3600)
        * (-1 if tags.get(f"{name}Ref") == negative else 1)
        for name, negative in (("GPSLongitude", "W"), ("GPSLatitude", "S"))
    ]
    # Without a fix, cameras write zeros, or mark the position as void.
    if tags.get("GPSStatus") == "V" or not np.any(degrees) or (np.abs(degrees) > (180, 90)).any():
        return np.full(3, np.nan)
    below_sea = tags.get("GPSAltitudeRef") in (1, b"\x01")
    return np.array([*degrees, float(tags["GPSAltitude"]) * (-1 if below_sea else 1)])


def to_utm(gps: Floats) -> tuple[Floats, str]:
    """(N, 3) positions in the UTM zone of their middle, and that CRS."""
    from pyproj import Transformer

    longitude, latitude, _ = np.nanmedian(gps, axis=0)
    crs = f"EPSG:{(32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6)}"
    east, north = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(*gps.T[:2])
    return np.column_stack([east, north, gps[:, 2]]), crs
