"""BioNet's backbone, forward and backward with neighbour search, beside spconv.

Both run the same weights on the same voxels, in turns, with the same threads. Cotton and wheat
plots are simulated; the forest plots are real and need BIO_REFERENCE_DATA.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
import yaml
from commands import REFERENCE, ROOT
from train_step import let_spconv_train_on_the_cpu

from lightning_bio.data import CloudDataModule, MMCBEDataModule, WheatDataModule
from lightning_bio.nn.devices import prefers_bf16
from lightning_bio.nn.points import voxelise
from lightning_bio.nn.regressor import points_of
from lightning_bio.nn.sparse import sparse_tensor
from lightning_bio.simulation.trials import simulate
from lightning_bio.tasks import BioNetTask


def cases(scratch):
    yield "cotton", "mmcbe", MMCBEDataModule(path=simulate("cotton", scratch / "c", 2, 2))
    yield "wheat", "wheat", WheatDataModule(path=simulate("wheat", scratch / "w", 3, 2))
    forest = REFERENCE / "forest_plots"
    if forest.is_dir():
        yield "forest", "forest_bionet", CloudDataModule(path=forest, target="basal_area")
    else:
        print("forest: skipped, as BIO_REFERENCE_DATA has no forest_plots", file=sys.stderr)


def step(backbone, features, sites, backend, bf16, wrap=sparse_tensor):
    backbone.zero_grad()
    start = time.perf_counter()
    with torch.autocast(features.device.type, torch.bfloat16, enabled=bf16):
        # A copy of the sites has no neighbour tables yet.
        out = backbone.flatten(backbone(wrap(features, replace(sites), backend)))
    out.float().square().mean().backward()
    if features.is_cuda:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def measure(config, data, device, repeats, widths):
    config = yaml.safe_load((ROOT / f"configs/{config}.yaml").read_text())
    model = BioNetTask(**config["model"]["init_args"] | ({"widths": widths} if widths else {})).to(
        device
    )
    clouds = data.load(model.input_spec).inputs.clouds[: config["data"]["init_args"]["batch_size"]]
    features, sites = voxelise(points_of(clouds).to(device), model.recipe.grid)
    runs = {
        "spconv": ("spconv", False),
        "fp32": ("auto", False),
        "default": ("auto", prefers_bf16(device)),
    }
    seconds = {name: [] for name in runs}
    for _ in range(repeats + 1):
        for name, options in runs.items():
            seconds[name].append(
                step(model.networks[0].encoder.backbone, features, sites, *options)
            )
    return len(features), {name: statistics.median(times[1:]) for name, times in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="end with the worst speed-ups as JSON")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--widths", type=int, nargs="+", help="instead of each config's")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    if args.device.type == "cpu":
        let_spconv_train_on_the_cpu()

    precision = "bf16 autocast" if prefers_bf16(args.device) else "fp32"
    print(f"{args.device}, {args.threads} threads, default precision {precision}; median ms")
    print(f"{'plots':8}{'voxels':>9}{'spconv':>9}{'fp32':>16}{'default':>16}")
    speedups = {"fp32": [], "default": []}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BIO_CACHE_DIR"] = scratch
        for name, config, data in cases(Path(scratch)):
            voxels, seconds = measure(config, data, args.device, args.repeats, args.widths)
            row = f"{name:8}{voxels:>9,}{1000 * seconds['spconv']:>9.1f}"
            for key, ratios in speedups.items():
                ratios.append(seconds["spconv"] / seconds[key])
                row += f"{1000 * seconds[key]:>9.1f} ({ratios[-1]:.1f}x)"
            print(row)
    if args.json:
        print(json.dumps({key: round(min(ratios), 2) for key, ratios in speedups.items()}))


if __name__ == "__main__":
    main()
