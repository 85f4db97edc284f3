"""Where reduced precision pays."""

import torch


def prefers_bf16(device: torch.device) -> bool:
    """Whether the device multiplies bf16 natively. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
