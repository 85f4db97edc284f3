"""The choice of sparse convolution back end."""

import os
from typing import Literal

import torch
from torch import Tensor

from lightning_bio.errors import BioError
from lightning_bio.nn.sparse import gather
from lightning_bio.nn.sparse.neighbours import Sites
from lightning_bio.nn.sparse.tensor import EngineTensor, SparseTensor

Backend = Literal["auto", "compiled", "gather", "triton", "spconv"]


def choose_backend(backend: Backend, device: torch.device, training: bool = False) -> Backend:
    """Resolve `auto`, and refuse a back end that cannot do the work on this device."""
    if backend == "auto":
        return "compiled" if device.type == "cpu" else "gather"
    if backend == "compiled" and device.type != "cpu":
        raise BioError("the compiled back end runs on the CPU only: set --model.backend auto.")
    if backend == "triton" and device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        raise BioError("the triton back end needs a CUDA GPU: set --model.backend auto.")
    if backend == "spconv" and training and device.type != "cuda":
        raise BioError("spconv trains only on a CUDA GPU: set --model.backend auto.")
    return backend


def sparse_tensor(features: Tensor, sites: Sites, backend: Backend = "auto") -> SparseTensor:
    """Hand (N, C) features to a back end. All that is computed from them stays on it."""
    backend = choose_backend(backend, features.device)
    if backend == "spconv":
        from lightning_bio.nn.sparse.spconv import SpconvTensor

        return SpconvTensor.wrap(features, sites)
    if backend == "triton":
        from lightning_bio.nn.sparse import implicit_gemm

        return EngineTensor(features, sites, implicit_gemm)
    if backend == "compiled":
        from lightning_bio.nn.sparse import compiled  # Numba is slow to import

        bf16 = (
            torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
        )
        return EngineTensor(features, sites, compiled.Kernels(bf16), autocast=False)
    return EngineTensor(features, sites, gather)
