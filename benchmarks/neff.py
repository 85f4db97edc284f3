"""The fast field beside the published one, on one simulated scene whose true surface is known.

A short trial picks the published field's ray batch, and it then trains for --minutes. The fast
field trains, its sweep included, until it has both as high a held-out PSNR and as low a height
error. Evaluation, and the teacher that both share, are not timed.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import yaml
from lightning.pytorch import Callback, Trainer, seed_everything

from lightning_bio.data import SceneDataModule
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.plot_shapes import Target, read_plot_shapes
from lightning_bio.nn.neff.field import Rays
from lightning_bio.simulation.trials import simulate
from lightning_bio.tasks import NeFFTask
from lightning_bio.training.trainer import quiet_lightning

CONFIGS = Path(__file__).parents[1] / "configs"
RAYS, CELL = 1024, 0.05


def true_surface(trial, scene):
    """Random points on top of the plants and soil: the highest laser return in a small cell."""
    shapes, table = read_plot_shapes(scene / "plots.csv", Target())
    tops = []
    for shape, name in zip(shapes, table.text("id"), strict=True):
        xyz = read_cloud(trial / f"clouds/{name}.laz").xyz
        xyz[:, :2] += shape.corners.mean(0) - (xyz.min(0) + xyz.max(0))[:2] / 2
        xyz = xyz[np.argsort(-xyz[:, 2])]
        tops.append(xyz[np.unique(np.floor(xyz[:, :2] / CELL), axis=0, return_index=True)[1]])
    return np.random.default_rng(0).permutation(np.vstack(tops))[:RAYS]


@torch.no_grad()
def quality(model, data, truth):
    """Held-out PSNR, and the mean height error in metres along vertical rays."""
    model.eval()
    batch = data.draw(data.held_out, RAYS, np.random.default_rng(0)).to(model.device)
    error = (model.field.render(batch.rays).colour - batch.colour).square().mean()
    origins = torch.tensor(data.site.to_unit(truth * [1, 1, 0] + [0, 0, 6]), dtype=torch.float32)
    down = Rays(origins, torch.tensor([0.0, 0, -1]).expand_as(origins)).to(model.device)
    heights = 6 - model.field.render(down).distance.cpu().numpy() * data.site.scale
    model.train()
    return float(-10 * error.log10()), float(np.abs(heights - truth[:, 2]).mean())


class Race(Callback):
    """Keeps the time spent training, and stops once `goal` is met."""

    def __init__(self, measure, goal):
        self.measure, self.goal = measure, goal
        self.started, self.next_check, self.met = time.perf_counter(), 5, False

    def on_train_batch_end(self, trainer, model, *_):
        self.seconds = time.perf_counter() - self.started
        if self.goal and trainer.global_step >= self.next_check:
            psnr, error = self.measure(model)
            self.met = trainer.should_stop = psnr >= self.goal[0] and error <= self.goal[1]
            self.next_check = 1.25 * trainer.global_step
            self.started = time.perf_counter() - self.seconds


def train(config, data, truth, rays, steps, goal=None):
    seed_everything(0, verbose=False)
    settings = yaml.safe_load((CONFIGS / config).read_text())["model"].get("init_args", {})
    model, race = NeFFTask(**settings), Race(lambda model: quality(model, data, truth), goal)
    data.rays = rays
    data.load(model.input_spec)
    extras = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    options = dict.fromkeys(extras, False)
    trainer = Trainer(devices=1, max_steps=steps, limit_val_batches=0, callbacks=race, **options)
    race.started = time.perf_counter()
    trainer.fit(model, data)
    return model, race


def report(name, model, race, data, truth):
    psnr, error = quality(model, data, truth)
    print(
        f"{name}: {race.seconds:.1f} s, PSNR {psnr:.2f} dB, height error {error:.3f} m", flush=True
    )
    return psnr, error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="end with the speed-up as JSON")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--batches", type=int, nargs="+", default=[8, 24, 64], help="rays to try")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    with tempfile.TemporaryDirectory() as scratch, quiet_lightning():
        os.environ["BIO_CACHE_DIR"] = scratch
        trial = simulate("drone", Path(scratch, "trial"), plots=8, seed=1)
        (scene,) = (trial / "scenes").iterdir()
        data, truth = SceneDataModule(path=scene), true_surface(trial, scene)
        fast_rays, trials = data.rays, {}
        for rays in args.batches:
            per_second = 3 / train("neff_paper.yaml", data, truth, rays, 3)[1].seconds
            steps = max(1, round(per_second * args.minutes))  # a sixtieth of the time
            model, race = train("neff_paper.yaml", data, truth, rays, steps)
            psnr, _ = report(f"trial, {rays} rays", model, race, data, truth)
            trials[psnr] = rays, round(steps / race.seconds * 60 * args.minutes)
        rays, steps = trials[max(trials)]
        model, published = train("neff_paper.yaml", data, truth, rays, steps)
        goal = report(f"published, {steps} steps of {rays} rays", model, published, data, truth)
        steps = yaml.safe_load((CONFIGS / "neff.yaml").read_text())["trainer"]["max_steps"]
        model, fast = train("neff.yaml", data, truth, fast_rays, steps, goal)
        report(
            "fast, " + ("matching both" if fast.met else "never matching"), model, fast, data, truth
        )
    if args.json:
        print(
            json.dumps({"speedup": round(published.seconds / fast.seconds, 1) if fast.met else 0})
        )


if __name__ == "__main__":
    main()
