from pathlib import Path

import pytest
import torch
from lightning.pytorch import Trainer

from lightning_bio.data import CloudDataModule
from lightning_bio.errors import BioError
from lightning_bio.tasks import BioNetTask, Checkpoint
from lightning_bio.training.trainer import quiet_lightning


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_pickled_code_is_not_run():
    torch.save({"lightning_bio": Trap()}, "trap.ckpt")
    with pytest.raises(BioError, match="not a lightning_bio checkpoint"):
        Checkpoint.read("trap.ckpt")
    assert not Path("sprung").exists()


def test_a_class_from_outside_is_not_instantiated(trained, trial, refused):
    contents = Checkpoint.read(trained).contents
    trap = {"class_path": "logging.FileHandler", "init_args": {"filename": "sprung"}}
    contents["lightning_bio"]["model"] = trap
    torch.save(contents, "trap.ckpt")
    with pytest.raises(BioError, match="not in lightning_bio"):
        Checkpoint.read("trap.ckpt").model()
    assert refused("predict", "--ckpt_path", "trap.ckpt", "--data.path", trial, "--out", "p.csv")
    assert not Path("sprung").exists()


def test_a_newer_format_is_refused(trained):
    contents = Checkpoint.read(trained).contents
    contents["lightning_bio"]["format"] += 1
    torch.save(contents, "newer.ckpt")
    with pytest.raises(BioError, match="upgrade"):
        Checkpoint.read("newer.ckpt")


def test_a_plain_lightning_trainer_trains_and_round_trips(trained, trial):
    model, data = Checkpoint.read(trained).model().fresh(), CloudDataModule(path=trial)
    with quiet_lightning():
        trainer = Trainer(max_epochs=1, accelerator="cpu", logger=False, enable_progress_bar=False)
        trainer.fit(model, data)
        trainer.save_checkpoint("plain.ckpt")
        restored = BioNetTask.load_from_checkpoint("plain.ckpt", weights_only=True)
        before, after = (trainer.test(m, data, verbose=False)[0] for m in (model, restored))
    assert before == after
    assert before["test/rmse"] > 0
