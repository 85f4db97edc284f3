"""Open a trained model. torch is imported only if it has a network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning_bio.blueprints import foreign_classes
from lightning_bio.errors import BioError
from lightning_bio.io.files import reading
from lightning_bio.models.locating import locate, warn_if_unfinished
from lightning_bio.models.model import Model
from lightning_bio.models.packing import unpack
from lightning_bio.models.storage import Record, is_saved_model


def load(path: str | Path, trust: str | Sequence[str] = (), **arguments: Any) -> Model:
    """The model in a run directory, a checkpoint, or a file from `Model.save`.

    Args:
        path: Any of those.
        trust: Classes from outside lightning_bio that it may import, such as its encoder.
        arguments: Of its LightningModule, in place of the stored ones, such as `backend`.
    """
    file = locate(path)
    warn_if_unfinished(path)
    if is_saved_model(file) and not arguments:
        facts = (record := Record.read(file)).facts
        if not record.weights and not any(foreign_classes(facts["model"])):
            config = {name: facts[name] for name in ("model", "data")}
            with reading(file):
                model: Model = unpack(Model, facts["fitted"] | {"config": config})
            return model
    from lightning_bio.nn.devices import best_device
    from lightning_bio.tasks import Checkpoint, RegressionTask

    task = Checkpoint.read(file, trust).model(**arguments)
    if not isinstance(task, RegressionTask):
        raise BioError(f"{file} holds no model of plots. For a field's surface, use `bio extract`.")
    return task.to(best_device()).fitted_model
