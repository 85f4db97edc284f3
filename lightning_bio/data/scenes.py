"""One scene of posed photographs, served as random rays."""

import logging
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lightning_bio.data.source import SourceDataModule
from lightning_bio.errors import BioError, raise_problems
from lightning_bio.geometry.cameras import Cameras
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.site import Site
from lightning_bio.io.files import cache_dir, digest, made_once, short_hash
from lightning_bio.io.plot_shapes import Target, read_plot_shapes
from lightning_bio.nn.neff.field import Rays
from lightning_bio.nn.teacher import Teacher
from lightning_bio.photos.scene import IMAGES, MODEL, Frame
from lightning_bio.plots.splits import Indices

log = logging.getLogger(__name__)

_BLOCK = 8  # pixels; rays are drawn from the blocks that look into the bounds
_SPARSE_POINTS, _VALIDATION_RAYS = 128, 4096


@dataclass(frozen=True)
class SceneRecord:
    """What a field remembers of its scene, so that its surface can be placed in the world."""

    site: Site
    frame: Frame
    cameras: Cameras  # in the unit frame
    feature_space: str
    simulated: bool


@dataclass(frozen=True)
class RayBatch:
    rays: Rays
    views: Tensor  # (R,)
    colour: Tensor  # (R, 3) from 0 to 1
    features: Tensor  # (R, F)
    surface: Tensor  # (P, 3) sparse points

    def to(self, device: torch.device) -> Self:
        return type(self)(*(value.to(device) for value in vars(self).values()))


@dataclass(kw_only=True, eq=False)
class SceneDataModule(SourceDataModule):
    """A folder with `images/` and a COLMAP model in `sparse/0`, in metres with z up.

    Args:
        teacher: DINOv2 weights: a name on the Hugging Face hub, or a folder.
        plots: Limit the scene to these plots, which makes it finer: see `bio extract`.
        max_size: Photographs are shrunk to at most this many pixels across.
        max_height: Metres above the ground that plants reach. By default 40% of the flying height.
        hold_out: Every so many views, one is kept out of training, for the PSNR.
        rays: Rays per step on each device.
        metric: Vouch that a model with no GPS to check it against is in metres.
    """

    teacher: str = "facebook/dinov2-small"
    plots: str | Path | None = None
    max_size: int = 1000
    max_height: float | None = None
    hold_out: int = 12
    rays: int = 2048
    metric: bool = False

    how_to_get = "no scene given: set --data.path to one. `bio poses` makes it from photographs."

    def __post_init__(self) -> None:
        super().__post_init__()
        self.device = torch.device("cpu")  # the trainer's, once there is one
        self._loaded_for: object = None
        self._features: Tensor | None = None

    def load(self, input_spec: object) -> None:
        """Read the scene, and the teacher. `input_spec` is the number of its features."""
        request = (astuple(self), input_spec)
        if self._loaded_for == request:
            return
        if not isinstance(input_spec, int):
            raise BioError("a scene serves photographs, which only NeFF reads.")
        if self.hold_out < 2 or self.rays < 1 or self.max_size < 32:
            raise BioError("hold_out must be at least 2, rays 1, and max_size 32.")
        if self.max_height is not None and self.max_height <= 0:
            raise BioError("--data.max_height must be positive.")
        self._read(self.source())
        self._teacher, self._features = Teacher(self.teacher, input_spec), None
        self.feature_space = self._teacher.identity
        self._loaded_for = request

    def setup(self, stage: str) -> None:
        self.load(self.trainer.lightning_module.input_spec if self.trainer else None)
        if self.trainer:
            self.device = self.trainer.strategy.root_device

    @property
    def features(self) -> Tensor:
        """(V, rows, columns, F) from the teacher, made when first used, on the trainer's device."""
        if self._features is None:
            log.info("Teacher features of %d photographs", len(self.photos))
            each = [_cached(self._teacher, photo, self.device) for photo in self.photos]
            self._features = torch.stack(each)
            del self._teacher  # frees the device's memory
        return self._features

    def training_data(self) -> tuple[SceneRecord, Tensor, Indices]:
        """The scene, and its training photographs with their positions among the cameras."""
        scene = SceneRecord(self.site, self.frame, self.cameras, self.feature_space, self.simulated)
        return scene, self.photos[self.train_views].to(self.device), self.train_views

    def digest(self) -> str:
        centres = self.cameras.centres.round(6).tolist()
        return short_hash((digest(self.photos.numpy().data), self.feature_space, centres))

    def details_digest(self) -> str:
        geometry = (self.cameras.rotations, self.cameras.focals, self.points)
        rounded = [values.round(6).tolist() for values in geometry]
        return short_hash((rounded, asdict(self.frame), round(float(self.site.scale), 6)))

    def train_dataloader(self) -> DataLoader[int]:
        seed = torch.initial_seed()

        def draw(_: object) -> RayBatch:
            # By step, not by position in the epoch, so that a resumed run goes on with new rays.
            place = (self.trainer.global_step, self.trainer.global_rank) if self.trainer else ()
            return self.draw(self.train_views, self.rays, np.random.default_rng([seed, *place]))

        return DataLoader(cast(Dataset[int], range(100_000)), collate_fn=draw)

    def val_dataloader(self) -> DataLoader[int]:
        def draw(index: list[int]) -> RayBatch:
            return self.draw(self.held_out, _VALIDATION_RAYS // 8, np.random.default_rng(index))

        return DataLoader(cast(Dataset[int], range(8)), collate_fn=draw)

    def draw(self, views: Indices, count: int, rng: np.random.Generator) -> RayBatch:
        """Random pixels of these views, among those that look into the bounds."""
        share = self._counts[views] / self._counts[views].sum()
        view = rng.choice(views, count, p=share)
        block = self._blocks[self._starts[view] + rng.integers(self._counts[view])]
        pixels = _BLOCK * block + rng.integers(_BLOCK, size=block.shape)
        pixels = np.minimum(pixels, (self.cameras.height - 1, self.cameras.width - 1))
        rows, columns = pixels.T
        # Jitter blends neighbouring patches, as interpolating them would.
        patches = np.array(self.features.shape[1:3])
        patch = (pixels + 0.5) / self.photos.shape[1:3] * patches + rng.uniform(
            -0.5, 0.5, pixels.shape
        )
        return RayBatch(
            self.cast(view, pixels[:, ::-1] + 0.5),
            torch.tensor(view),
            self.photos[view, rows, columns] / 255,
            self.features[view, *patch.clip(0, patches - 1).astype(int).T],
            _floats(self.points[rng.integers(len(self.points), size=_SPARSE_POINTS)]),
        )

    def cast(self, views: Indices, pixels: Floats) -> Rays:
        directions = self.cameras.directions(views, pixels)
        return Rays(_floats(self.cameras.centres[views]), _floats(directions))

    def _read(self, scene: Path) -> None:
        from lightning_bio.io.colmap import Model

        model = Model.read(scene / MODEL)
        cameras, points = model.cameras(self.max_size), model.points
        self.frame = Frame.checked(scene, model.names, model.centres, self.metric)
        outlines = {}
        if self.plots is not None:
            shapes, table = read_plot_shapes(Path(self.plots), Target(self.frame.crs))
            corners = (np.vstack(shape.outline) - self.frame.origin[:2] for shape in shapes)
            outlines = dict(zip(table.text("id"), corners, strict=True))
        self.site = site = Site.around(points, cameras, outlines, self.max_height)
        points, unit = site.to_unit(points), site.unit_cameras(cameras)
        above = points[:, 2] - points[:, :2] @ site.slope
        inside = (np.abs(points[:, :2]) < site.half).all(axis=1)
        inside &= (site.heights[0] < above) & (above < site.heights[1])
        self.points = points[inside] if inside.any() else np.zeros((1, 3))

        looks = [
            site.holds_ray(unit.centres[v], unit.directions(v, unit.pixels(_BLOCK)))
            for v in range(len(unit))
        ]
        used = np.flatnonzero([mask.any() for mask in looks])
        if len(used) < 3:
            raise BioError(f"{scene}: fewer than 3 photographs show the plots.")
        self.cameras, self._counts = unit.select(used), np.array([looks[v].sum() for v in used])
        self._blocks = np.vstack([np.argwhere(looks[v]).astype(np.int32) for v in used])
        self._starts = np.cumsum(self._counts) - self._counts
        self.held_out = np.arange(min(self.hold_out, len(used)) // 2, len(used), self.hold_out)
        self.train_views = np.setdiff1d(np.arange(len(used)), self.held_out)

        self.photos = torch.empty(len(used), cameras.height, cameras.width, 3, dtype=torch.uint8)
        problems = []
        for position, view in enumerate(used.tolist()):
            try:
                self.photos[position] = torch.from_numpy(model.photo(scene / IMAGES, view, cameras))
            except BioError as error:
                problems.append(str(error))
        raise_problems(problems)


def _cached(teacher: Teacher, photo: Tensor, device: torch.device) -> Tensor:
    key = digest(photo.numpy().data)
    path = cache_dir() / teacher.identity / f"{key}-{photo.shape[1]}.npy"
    return torch.from_numpy(
        np.load(made_once(path, lambda to: np.save(to, teacher(photo, device).numpy())))
    )


def _floats(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
