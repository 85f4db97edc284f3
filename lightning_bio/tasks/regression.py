"""What every biomass model shares: scores, intervals, and a checkpoint that stands alone."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_bio.data.base import PlotDataModule
from lightning_bio.data.batches import Batch
from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Floats
from lightning_bio.nn.devices import in_full_precision
from lightning_bio.stats.domain import Domain
from lightning_bio.stats.intervals import Interval
from lightning_bio.stats.linear import Linear
from lightning_bio.stats.splits import Indices
from lightning_bio.tasks.base import Task
from lightning_bio.tasks.scores import SCORES, PlotPredictions, score
from lightning_bio.tasks.state import pack, unpack


@dataclass(frozen=True)
class Training:
    """What a model remembers of the plots that it learnt from."""

    target: str
    non_negative: bool
    simulated: bool
    domain: Domain
    baseline: Linear
    train_plots: list[str]  # fingerprints
    val_plots: list[str]
    seen_labels: list[str]  # hashes: see `Plots.label_keys`
    seen_groups: list[str]
    footprint: list[float] | None  # the usual plot as a rectangle, in metres
    earlier_plots: list[str] = field(default_factory=list)  # those before fine-tuning
    interval: Interval = field(default_factory=Interval)
    features: list[str] = field(default_factory=list)  # the columns that a table model reads

    @classmethod
    def on(cls, data: PlotDataModule) -> Self:
        train, val, seen = data.split.train, data.split.val, data.split.seen
        targets = data.plots.targets[train]
        if np.ptp(targets) == 0:
            raise BioError(f"{data.target} is {targets[0]:g} in every training plot.")
        return cls(
            data.target,
            bool(targets.min() >= 0),
            data.simulated,
            Domain.of(data.descriptors[train]),
            data.fit_baseline(seen),
            [data.fingerprints[plot] for plot in train],
            [data.fingerprints[plot] for plot in val],
            np.array(data.plots.label_keys)[seen].tolist(),
            np.unique(np.array(data.plots.group_keys)[seen]).tolist(),
            data.footprint(),
        )

    def has_seen(self, data: PlotDataModule) -> NDArray[np.bool_]:
        """Which plots are in a group that it learnt from, by content or by id and measurement."""
        seen = np.isin(data.fingerprints, [*self.train_plots, *self.val_plots, *self.earlier_plots])
        seen |= np.isin(data.plots.label_keys, self.seen_labels)
        return np.isin(data.groups, data.groups[seen])

    def after(self, source: Self) -> Self:
        """Also remember what the run that was fine-tuned had learnt from."""
        return replace(
            self,
            earlier_plots=[*source.train_plots, *source.val_plots, *source.earlier_plots],
            seen_labels=self.seen_labels + source.seen_labels,
            seen_groups=self.seen_groups + source.seen_groups,
        )

    def qualify(self, predicted: Floats, descriptors: Floats) -> dict[str, NDArray[Any]]:
        """Predictions with their intervals and flags. A plot with no input at all has none."""
        blank = np.isnan(descriptors).all(axis=1)
        predicted = np.where(blank, np.nan, predicted)
        lower, upper = self.interval.around(predicted)
        outside = self.domain.excludes(descriptors) | blank
        return {
            "prediction": predicted,
            "lower": lower,
            "upper": upper,
            "outside_training": outside,
        }

    def bounded(self, predicted: Floats) -> Floats:
        return np.maximum(predicted, 0) if self.non_negative else predicted


class RegressionTask(Task):
    """A model that predicts one measured value per plot."""

    # The dataclass in which `self.fitted` holds whatever the model learns besides weights.
    fitted_type: ClassVar[type]

    def __init__(self) -> None:
        super().__init__()
        self.fitted: Any = None
        self._training: Training | None = None
        self._collected = PlotPredictions()

    @abstractmethod
    def estimate(self, batch: Batch[Any]) -> Tensor:
        """(B,) predictions in the target's units, in float64 on the CPU."""

    @property
    def is_trained(self) -> bool:
        return self._training is not None

    @property
    def trained_on(self) -> Training:
        if self._training is None:
            raise BioError("this model has not been trained: fit it, or load a checkpoint.")
        return self._training

    def prepare(self, data: Any) -> None:
        self._training = Training.on(data)

    def check(self, data: Any) -> None:
        """Refuse loaded data that the trained model would misread."""

    def take_over(self, source: Self, data: Any) -> None:
        """After `prepare`: adopt a trained model's weights, to fine-tune them on these data."""
        if self.closed_form:
            raise BioError("this model is solved at once, so it has no weights to fine-tune.")
        source.check(data)
        self._training = self.trained_on.after(source.trained_on)

    def explanation(self) -> str:
        """The fitted model as text for the report, if it can be put that way."""
        return ""

    def calibrate(self, predicted: Floats, measured: Floats) -> None:
        """Set the intervals from plots that the model did not train on."""
        interval = Interval.calibrate(predicted, measured, self.trained_on.non_negative)
        self._training = replace(self.trained_on, interval=interval)

    def predict_step(self, batch: Batch[Any]) -> tuple[Tensor, Tensor]:
        """The plots' positions and predictions. Full precision makes them the same everywhere."""
        with in_full_precision(self.device):
            predicted = self.estimate(batch)
        return batch.index, torch.from_numpy(self.trained_on.bounded(predicted.numpy()))

    def validation_step(self, batch: Batch[Any]) -> None:
        self._collected.update(*self.predict_step(batch))

    def test_step(self, batch: Batch[Any]) -> None:
        self.validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        plots, predicted = self._gathered()
        if self.is_fitting and not self.closed_form:
            predicted = self.validated(plots, predicted)
            self.calibrate(predicted, self.data.plots.targets[plots])
        self._log_scores("val", plots, predicted)

    def on_test_epoch_end(self) -> None:
        self._log_scores("test", *self._gathered())

    @property
    def is_fitting(self) -> bool:
        return self.trainer.state.fn == "fit" and not self.trainer.sanity_checking

    def validated(self, plots: Indices, collected: Floats) -> Floats:
        """The predictions of a validation during training, from what its steps have collected."""
        return collected

    def _gathered(self) -> tuple[Indices, Floats]:
        plots, predicted = (np.atleast_1d(values.numpy()) for values in self._collected.compute())
        self._collected.reset()
        return plots, predicted.astype(float)

    def _log_scores(self, stage: str, plots: Indices, predicted: Floats) -> None:
        scores = score(predicted, self.data.plots.targets[plots])
        self.log_dict({f"{stage}/{name}": scores[name] for name in SCORES}, sync_dist=True)

    def get_extra_state(self) -> Any:
        return pack({"training": self._training, "fitted": self.fitted})

    def set_extra_state(self, state: Any) -> None:
        self._training = unpack(Training, state["training"])
        self.fitted = unpack(self.fitted_type, state["fitted"])
