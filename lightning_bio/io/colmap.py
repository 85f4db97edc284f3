"""All that touches pycolmap: reading a model, undoing lens distortion, and computing poses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from lightning_bio.errors import BioError, needs_extra
from lightning_bio.geometry.cameras import Cameras
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.photos import Pixels, read_photo

with needs_extra("images"):
    import pycolmap

pycolmap.logging.minloglevel = 2  # errors only

_EXHAUSTIVE_PHOTOS = 60
_FEATURES, _FEATURE_PIXELS = 4096, 2000
_MIN_POINTS = 20


@dataclass(frozen=True)
class Model:
    """A sparse reconstruction. Its posed photographs are in the order of their names."""

    inner: Any

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not any(folder.glob("images.*")):
            raise BioError(f"{folder}: no COLMAP model here. `bio poses` makes one.")
        try:
            model = cls(pycolmap.Reconstruction(folder))
        except (ValueError, RuntimeError, IndexError, MemoryError) as error:
            raise BioError(f"{folder}: the COLMAP model cannot be read ({error}).") from error
        if len(model.names) < 3 or len(model.points) < _MIN_POINTS:
            raise BioError(f"{folder}: a model needs 3 posed images and {_MIN_POINTS} points.")
        return model

    @classmethod
    def compute(
        cls, folder: Path, names: Sequence[str], work: Path, focal: float | None, gps: bool
    ) -> Self:
        """Structure from motion. The focal length is held, as level flights cannot determine it."""
        database = work / "database.db"
        extraction = pycolmap.FeatureExtractionOptions(max_image_size=_FEATURE_PIXELS)
        extraction.sift.max_num_features = _FEATURES
        pycolmap.set_random_seed(0)
        pycolmap.extract_features(database, folder, list(names), extraction_options=extraction)
        with pycolmap.Database.open(database) as opened:
            for camera in opened.read_all_cameras() if focal else ():
                camera.focal_length, camera.has_prior_focal_length = focal, True
                opened.update_camera(camera)
            known = all(camera.has_prior_focal_length for camera in opened.read_all_cameras())
        if not known:
            raise BioError(f"{folder}: EXIF gives no focal length: set --focal, in pixels.")
        nearby_only = gps and len(names) > _EXHAUSTIVE_PHOTOS
        (pycolmap.match_spatial if nearby_only else pycolmap.match_exhaustive)(database)
        options = pycolmap.IncrementalPipelineOptions(
            ba_refine_focal_length=False, min_model_size=3, random_seed=0
        )
        models = pycolmap.incremental_mapping(database, folder, work, options).values()
        if not models:
            raise BioError(f"{folder}: the photographs do not overlap enough to be posed.")
        return cls(max(models, key=lambda model: model.num_reg_images()))

    @property
    def names(self) -> list[str]:
        return [image.name for image in self._images]

    @property
    def points(self) -> Floats:
        return np.array([point.xyz for point in self.inner.points3D.values()]).reshape(-1, 3)

    @property
    def centres(self) -> Floats:
        return np.array([image.projection_center() for image in self._images])

    def cameras(self, max_size: int) -> Cameras:
        """Pinhole views at most `max_size` pixels across, which `photo` fills to the corners."""
        first = self._images[0].camera
        shrink = min(1, max_size / max(first.width, first.height))
        width, height = round(first.width * shrink), round(first.height * shrink)
        focals = {
            key: _widest_focal(camera, width, height) for key, camera in self.inner.cameras.items()
        }
        return Cameras(
            np.array([image.cam_from_world().rotation.matrix() for image in self._images]),
            self.centres,
            np.array([focals[image.camera_id] for image in self._images]),
            width,
            height,
        )

    def photo(self, folder: Path, view: int, cameras: Cameras) -> Pixels:
        """(height, width, 3) the photograph as the pinhole view would have taken it."""
        from scipy.ndimage import map_coordinates

        image, focal = self._images[view], cameras.focals[view]
        lens = image.camera
        shrink = min(1, focal / lens.mean_focal_length())
        size = round(lens.width * shrink), round(lens.height * shrink)
        pixels = read_photo(folder / image.name, (lens.width, lens.height), size)
        offsets = cameras.pixels() - (cameras.width / 2, cameras.height / 2)
        source = _distorted(lens, offsets.reshape(-1, 2) / focal).reshape(offsets.shape)
        rows_columns = np.moveaxis(source * size / (lens.width, lens.height) - 0.5, -1, 0)[::-1]
        bands = [
            map_coordinates(pixels[..., b], rows_columns, order=1, mode="nearest") for b in range(3)
        ]
        return np.stack(bands, axis=-1)

    def transform(self, scale: float, rotation: Floats, shift: Floats) -> None:
        self.inner.transform(pycolmap.Sim3d(scale, pycolmap.Rotation3d(rotation), shift))

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.inner.write(folder)

    @cached_property
    def _images(self) -> list[Any]:
        posed = (image for image in self.inner.images.values() if image.has_pose)
        return sorted(posed, key=lambda image: image.name)


def _distorted(lens: Any, offsets: Floats) -> Floats:
    """Where the lens puts the rays through (N, 2) points of the plane z = 1."""
    return np.asarray(lens.img_from_cam(np.column_stack([offsets, np.ones(len(offsets))])))


def _widest_focal(lens: Any, width: int, height: int) -> float:
    """The shortest focal length, from the lens's own up, whose view lies within the photograph."""
    border = (np.mgrid[-1:1:9j, -1:1:9j].reshape(2, -1).T) * (width - 1, height - 1) / 2
    focal = lens.mean_focal_length() * max(width / lens.width, height / lens.height)
    for _ in range(400):
        source = _distorted(lens, border / focal)
        if ((source >= 0) & (source <= (lens.width, lens.height))).all():
            return float(focal)
        focal *= 1.005
    raise BioError(f"the COLMAP camera {lens.camera_id} has impossible parameters.")
