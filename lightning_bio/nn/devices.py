"""Which device to use outside a Trainer, and where reduced precision pays."""

import os

import torch

from lightning_bio.errors import BioError


def best_device() -> torch.device:
    """This process's own GPU, if there is any. CUDA_VISIBLE_DEVICES hides them."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    rank = int(os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", 0)))
    return torch.device("cuda", rank % torch.cuda.device_count())


def find_device(name: str | None) -> torch.device:
    """The device so named, or else the best."""
    try:
        return torch.empty(0, device=name).device if name else best_device()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise BioError(f"--device {name} cannot be used ({cause}): try cpu.") from error


def prefers_bf16(device: torch.device) -> bool:
    """Whether the device multiplies bf16 natively. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def in_full_precision(device: torch.device) -> torch.autocast:
    """For geometry and predictions, which need more digits than half precision has."""
    return torch.autocast(device.type, enabled=False)
