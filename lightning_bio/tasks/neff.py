"""NeFF as a LightningModule."""

from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn.functional import l1_loss, mse_loss
from torchmetrics import MeanSquaredError

from lightning_bio.data.scenes import RayBatch, SceneRecord
from lightning_bio.errors import BioError
from lightning_bio.geometry.cameras import Cameras
from lightning_bio.models.packing import pack, unpack, with_arrays
from lightning_bio.nn.devices import in_full_precision
from lightning_bio.nn.neff.fast import FastField
from lightning_bio.nn.neff.field import Field
from lightning_bio.nn.neff.published import PublishedField
from lightning_bio.plots.splits import Indices
from lightning_bio.tasks.base import Task, with_tensors

_MAX_CELLS = 2048


class NeFFTask(Task):
    """A neural feature field of one scene: its surface, its colours and a teacher's features.

    Args:
        field: `fast` has grids over a swept height map; `published` has the paper's networks.
        features: The size of the teacher's features, after the projection that all scenes share.
        cells: Cells across the fast field's height map. Its finest grid has twice as many.
        learning_rate: Adam's peak learning rate.
        feature_weight: Of the feature loss; the colour loss has 1.
        eikonal_weight: Of the loss that keeps the SDF a distance.
        sparse_weight: Of the loss that draws the surface to the sparse points.
        exposure: Learn a gain for each photograph and colour.
    """

    def __init__(
        self,
        field: Literal["fast", "published"] = "fast",
        features: int = 16,
        cells: int = 512,
        learning_rate: float = 0.01,
        feature_weight: float = 0.1,
        eikonal_weight: float = 0.1,
        sparse_weight: float = 0.01,
        exposure: bool = True,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        if not (16 <= cells <= _MAX_CELLS and features >= 3 and learning_rate > 0):
            raise BioError(
                f"cells must be 16 to {_MAX_CELLS}, features 3 or more, the rate positive."
            )
        self.field: Field = (
            FastField(features, cells) if field == "fast" else PublishedField(features)
        )
        self.weights = {
            "feature": feature_weight,
            "eikonal": eikonal_weight,
            "sparse": sparse_weight,
        }
        self.log_gains = nn.Parameter(torch.zeros(0, 3), requires_grad=exposure)
        self.validation_error = MeanSquaredError()
        self._scene: SceneRecord | None = None
        self.register_load_state_dict_pre_hook(_make_room_for_gains)  # type: ignore[no-untyped-call]

    @property
    def input_spec(self) -> int:
        return int(self.hparams["features"])

    @property
    def is_trained(self) -> bool:
        return self._scene is not None

    @property
    def scene(self) -> SceneRecord:
        if self._scene is None:
            raise BioError("this field has not been trained: fit it, or load a checkpoint.")
        return self._scene

    def summary(self, device: torch.device) -> str:
        return f"NeFF ({self.hparams['field']} field)"

    def prepare(self, scene: SceneRecord, photos: Tensor, views: Indices) -> None:
        """A field that is trained already goes on from its own surface."""
        if self.is_trained:
            self.check_scene(scene.cameras)
            return
        self._scene = scene
        self.log_gains.data = self.log_gains.new_zeros(len(scene.cameras), 3)
        self.field.start(photos, scene.cameras.select(views), scene.site)

    def check_scene(self, cameras: Cameras) -> None:
        centres = self.scene.cameras.centres
        if centres.shape != cameras.centres.shape or not np.allclose(centres, cameras.centres):
            raise BioError("this is not the scene, with the bounds, that the field holds.")

    def training_step(self, batch: RayBatch) -> Tensor:
        rendered = self.field.render(batch.rays)
        distance = self.field.sdf(batch.surface).abs() * self.field.sharpness.detach()
        gains = (self.log_gains - self.log_gains.mean(0))[batch.views].exp()
        losses = {
            "colour": l1_loss(rendered.colour * gains, batch.colour),
            "feature": mse_loss(rendered.features, batch.features),
            # Bounded, as steep walls between crowns and the ground are no true distances.
            "eikonal": (rendered.gradients.norm(dim=-1) - 1).square().log1p().mean(),
            "sparse": distance.log1p().mean(),  # a logarithm, so that stray points hardly pull
            "opacity": 0.1 * (1 - rendered.opacity).square().mean(),  # every ray meets the ground
        }
        loss = torch.stack(
            [self.weights.get(name, 1) * value for name, value in losses.items()]
        ).sum()
        logged = {f"train/{name}": value for name, value in (losses | {"loss": loss}).items()}
        self.log_dict(logged, batch_size=len(batch.views))
        return loss

    def validation_step(self, batch: RayBatch) -> None:
        with in_full_precision(self.device):
            self.validation_error.update(self.field.render(batch.rays).colour, batch.colour)

    def on_validation_epoch_end(self) -> None:
        error = self.validation_error.compute()
        self.validation_error.reset()
        self.log_dict({"val/rmse": error.sqrt(), "val/psnr": -10 * error.log10()}, sync_dist=True)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        rate = self.hparams["learning_rate"]
        adam = torch.optim.Adam(
            self.parameters(), lr=rate, betas=(0.9, 0.99), eps=1e-12, fused=self.may_fuse_optimizer
        )
        return self.scheduled(adam, warm_up=0.025)

    def get_extra_state(self) -> Any:
        return with_tensors(pack(self._scene))

    def set_extra_state(self, state: Any) -> None:
        self._scene = unpack(SceneRecord, with_arrays(state))


def _make_room_for_gains(task: NeFFTask, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Their number is the scene's, which a new model does not know."""
    task.log_gains.data = task.log_gains.new_zeros(state[f"{prefix}log_gains"].shape)
