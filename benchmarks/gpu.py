"""Check and time everything that uses a GPU. Run this before making a back end a default.

1. Each back end's outputs and gradients against the portable engine's, in fp32 and in half.
2. BioNet's backbone beside spconv if it is installed, the portable engine, and dense cuDNN.
3. Whole mmcbe.yaml steps, as minutes for 100,000.
4. A NeFF scene, as a whole command.

The plots are simulated. `--device cpu` runs the same without Triton, to try the script itself.
"""

import argparse
import json
import statistics
import tempfile
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import torch
from commands import BIO, run
from sparse_conv import step
from torch.nn.functional import conv3d, max_pool3d
from train_step import CONFIG, cotton, step_seconds

from lightning_bio.nn.devices import prefers_bf16
from lightning_bio.nn.points import voxelise
from lightning_bio.nn.regressor import points_of
from lightning_bio.nn.sparse import Sites, gather, sparse_tensor, to_dense
from lightning_bio.tasks import BioNetTask


@dataclass(frozen=True)
class DenseTensor:
    """The same network on whole volumes, masked to the occupied voxels."""

    features: torch.Tensor  # (batch, X, Y, Z, C)
    mask: torch.Tensor  # (batch, X, Y, Z, 1)

    @property
    def sites(self):
        return Sites.from_mask(self.mask[..., 0] > 0)

    def with_features(self, features):
        return replace(self, features=features)

    def activate(self, scale, shift):
        return self.with_features(gather.activate(self.features, scale, shift) * self.mask)

    def submanifold_conv(self, weight, stride=1):
        kernel = weight.permute(2, 1, 0).unflatten(2, (3, 3, 3))
        out = conv3d(self.features.movedim(4, 1), kernel, None, stride, 1).movedim(1, 4)
        return self.with_features(out * self.mask)

    def strided_conv(self, weight):
        mask = max_pool3d(self.mask.movedim(4, 1), 3, 2, 1).movedim(1, 4)
        return replace(self, mask=mask).submanifold_conv(weight, stride=2)

    def max_pool(self, window):
        return sparse_tensor(self.features[self.mask[..., 0] > 0], self.sites, "gather").max_pool(
            window
        )


def wrap(features, sites, backend):
    if backend != "dense":
        return sparse_tensor(features, sites, backend)
    voxels = sparse_tensor(features, sites, "gather")
    return DenseTensor(to_dense(voxels), to_dense(voxels.with_features(features[:, :1] * 0 + 1)))


def gradients(backbone, features, sites, backend, half):
    step(backbone, features, sites, backend, half, wrap)
    return torch.cat([weights.grad.flatten() for weights in backbone.parameters()])


def backbone_race(data, device, backends, repeats):
    model, half = BioNetTask(**CONFIG["model"]["init_args"]).to(device), prefers_bf16(device)
    clouds = data.load(model.input_spec).inputs.clouds[:16:4]
    inputs = (
        model.networks[0].encoder.backbone,
        *voxelise(points_of(clouds).to(device), model.recipe.grid),
    )
    exact, seconds = gradients(*inputs, "gather", False), {}
    for backend in backends:
        for reduced, tolerance in {False: 0.01, half: 0.15 if half else 0.01}.items():
            error = float((gradients(*inputs, backend, reduced) - exact).norm() / exact.norm())
            assert error < tolerance, f"{backend}'s gradients are off by {error:.2%}"
        seconds[backend] = statistics.median(
            step(*inputs, backend, half, wrap) for _ in range(repeats)
        )
        print(f"{backend:9} agrees, and takes {1000 * seconds[backend]:.1f} ms", flush=True)
    return seconds


def neff_seconds(scratch, device):
    run(*BIO, "simulate", "drone", scratch / "drone", "--plots", 12)
    (scene,) = (scratch / "drone/scenes").iterdir()
    options = ["--trainer.accelerator", device.type, "--run_dir", scratch / "field"]
    return run(
        *BIO, "fit", "--config", "neff.yaml", "--data.path", scene, *options, WANDB_MODE="disabled"
    ).seconds


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--skip-neff", action="store_true", help="where DINOv2 cannot be had")
    args = parser.parse_args()
    on_gpu = args.device.type == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("there is no CUDA GPU here.")
    ours = "triton" if on_gpu else "compiled"
    peers = ["gather", "dense", *["spconv"] * bool(on_gpu and find_spec("spconv"))]
    torch.backends.cudnn.benchmark = True
    with tempfile.TemporaryDirectory() as scratch:
        data = cotton(Path(scratch))
        seconds = backbone_race(data, args.device, [ours, *peers], args.repeats)
        result = {"backbone_speedup": min(seconds[peer] for peer in peers) / seconds[ours]}
        for backend in (ours, "gather"):
            steps = step_seconds(data, backend, args.repeats, accelerator=args.device.type)
            result[f"minutes_for_100k_steps_{backend}"] = statistics.mean(steps) * 100_000 / 60
        if not args.skip_neff:
            result["neff_seconds"] = neff_seconds(Path(scratch), args.device)
    print(json.dumps({name: round(value, 2) for name, value in result.items()}))


if __name__ == "__main__":
    main()
