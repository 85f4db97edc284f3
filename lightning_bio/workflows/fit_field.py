"""Train NeFF on one scene, and show how it renders a view that it has not seen."""

import logging
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps

from lightning_bio.data.scenes import SceneDataModule
from lightning_bio.errors import BioError
from lightning_bio.io.photos import Pixels
from lightning_bio.reports import figures
from lightning_bio.reports.colours import principal_colours
from lightning_bio.reports.pages import write_page
from lightning_bio.runs.directory import Run
from lightning_bio.runs.history import read_history
from lightning_bio.tasks.checkpoint import Checkpoint
from lightning_bio.tasks.neff import NeFFTask
from lightning_bio.training.session import Session, open_session
from lightning_bio.training.settings import Settings
from lightning_bio.training.trainer import train

log = logging.getLogger(__name__)

_PICTURE_WIDTH = {"fast": 500, "published": 64}  # the published field takes 10 ms a ray on a CPU


def fit_field(
    model: NeFFTask,
    data: SceneDataModule,
    settings: Settings | None = None,
    run_dir: str | Path | None = None,
) -> Run:
    """The same call with the same `run_dir` continues an unfinished run."""
    settings = settings or Settings()
    if settings.init_from:
        raise BioError("a field holds one scene, so another's weights are no start for it.")
    data.load(model.input_spec)
    with open_session(
        "fit", model, data, settings, Run.at(run_dir, "fit", settings.runs_folder)
    ) as session:
        run = session.run
        if session.finished or run.last.is_file():
            Checkpoint.read(run.best if session.finished else run.last).restore(model)
        if not session.finished:
            train(session.trainer, model, data, run, settings, [session.tracker])
            _score(session, model, data)
    return run


def evaluate_field(
    model: NeFFTask,
    data: SceneDataModule,
    settings: Settings | None = None,
    run_dir: str | Path | None = None,
) -> Run:
    """Score a trained field on the held-out views of its scene."""
    data.load(model.input_spec)
    model.check_scene(data.cameras)
    with open_session(
        "test", model, data, settings or Settings(), Run.at(run_dir, "test")
    ) as session:
        if not session.finished:
            _score(session, model, data)
    return session.run


def _score(session: Session, model: NeFFTask, data: SceneDataModule) -> None:
    run, trainer = session.run, session.trainer
    trainer.loggers = []  # this is no step of the history
    (validated,) = trainer.validate(model, datamodule=data, verbose=False)
    if not trainer.is_global_zero:
        return
    scores = {
        "psnr": validated["val/psnr"],
        "n": len(data.held_out),
        "model": model.summary(trainer.strategy.root_device),
        "metres_across": 2 * data.site.scale,
        "simulated": data.simulated,
    }
    shown = pictures(model.to(trainer.strategy.root_device), data)
    history = read_history(run.history)
    labels = {"train/colour": "Colour loss", "val/psnr": "Held-out PSNR"} if history else {}
    write_page(
        run.report,
        "field.html",
        title=f"{data.source().resolve().name}: {run.path.resolve().name}",
        scores=scores,
        pictures={name: figures.embedded_photo(pixels) for name, pixels in shown.items()},
        curves={
            label: figures.learning_curve([history], key, label) for key, label in labels.items()
        },
        config=run.config_text,
    )
    run.finish(scores)
    session.tracker.log_pictures(shown, {"test/psnr": validated["val/psnr"]})


@torch.no_grad()
def pictures(model: NeFFTask, data: SceneDataModule) -> dict[str, Pixels]:
    """The held-out view nearest the scene's middle. What lies beyond the bounds is left white."""
    cameras = data.cameras
    view = min(data.held_out.tolist(), key=lambda v: float(np.linalg.norm(cameras.centres[v, :2])))
    step = max(1, round(cameras.width / _PICTURE_WIDTH[model.hparams["field"]]))
    pixels = cameras.pixels(step)
    held = data.site.holds_ray(cameras.centres[view], cameras.directions(view, pixels))
    held[0, 0] |= held.sum() < 2
    model.eval()
    parts = [
        model.field.render(data.cast(np.full(len(chunk), view), chunk).to(model.device))
        for chunk in np.array_split(pixels[held], held.sum() // (16 * data.rays) * 16 + 16)
        if len(chunk)
    ]
    colour, distance, features = (
        torch.cat([getattr(part, name) for part in parts]).cpu().numpy()
        for name in ("colour", "distance", "features")
    )
    depth = distance * (cameras.directions(view, pixels[held]) @ cameras.rotations[view, 2])
    near, far = np.quantile(depth, [0.01, 0.99])
    layers = {
        "Rendered colour": 255 * colour,
        "Depth (near is yellow)": 255
        * colormaps["viridis"]((far - depth) / (far - near + 1e-9))[:, :3],
        "Features (first three components)": principal_colours(features),
    }
    shown = {"Held-out photograph": data.photos[view, step // 2 :: step, step // 2 :: step].numpy()}
    for name, values in layers.items():
        shown[name] = np.full((*held.shape, 3), 255, np.uint8)
        shown[name][held] = values
    return shown
