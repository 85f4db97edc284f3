"""Without a GPU: the kernels in Triton's interpreter, and compiled for three kinds of GPU."""

import pytest

triton = pytest.importorskip("triton")

INTERPRETED = """
import torch
from lightning_bio.nn.sparse import Sites, implicit_gemm, sparse_tensor

implicit_gemm._PROGRAMS = 54  # so that a share of the rows takes several turns
torch.manual_seed(0)
cases = [(0.5, 6, 16, torch.float32), (0.1, 70, 5, torch.float32), (0.1, 16, 70, torch.float16)]
for density, c_in, c_out, dtype in [*cases, (0, 3, 3, torch.float32)]:
    sites = Sites.from_mask(torch.rand(2, 7, 6, 5) < density)
    inputs = [torch.randn(len(sites.coords), c_in), torch.randn(27, c_in, c_out) / 10]
    inputs = [tensor.to(dtype).requires_grad_() for tensor in inputs]
    for operation in ("submanifold_conv", "strided_conv"):
        results = []
        for backend in ("triton", "gather"):
            out = getattr(sparse_tensor(inputs[0], sites, backend), operation)(inputs[1]).features
            direction = torch.arange(out.numel()).view_as(out).sin().to(dtype)
            results.append((out, *torch.autograd.grad(out, inputs, direction)))
        tolerance = 1e-4 if dtype == torch.float32 else 2e-2
        torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)
        print("agrees")
"""


def test_outputs_and_both_gradients_match_the_portable_engine(launch, succeed):
    assert succeed(launch("-c", INTERPRETED, TRITON_INTERPRET="1")).count("agrees") == 8


@pytest.mark.parametrize(
    ("capability", "dtype", "c_in", "c_out"),
    [(80, "bf16", 64, 64), (86, "fp32", 256, 256), (90, "bf16", 256, 256), (90, "fp32", 6, 16)],
)
def test_the_kernels_compile_and_fit_in_shared_memory(
    capability, dtype, c_in, c_out, tmp_path, monkeypatch
):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from lightning_bio.nn.sparse.implicit_gemm import constants, convolve_kernel, correlate_kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    sizes = constants(c_in, c_out)
    for kernel, out in ((convolve_kernel, dtype), (correlate_kernel, "fp32")):
        kinds = [f"*{out}", f"*{dtype}", f"*{dtype}", "*i32", "i32", *["constexpr"] * len(sizes)]
        # As at a real launch. Aligned pointers let Triton prefetch tiles into shared memory.
        aligned = {(pointer,): [["tt.divisibility", 16]] for pointer in range(4)}
        source = ASTSource(kernel, dict(zip(kernel.arg_names, kinds, strict=True)), sizes, aligned)
        compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32))
        assert f"sm_{capability}" in compiled.asm["ptx"]
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= 99 * 1024  # sm_86 has the least of the three
        assert ("mma." in compiled.asm["ptx"] or "mma_async" in compiled.asm["ptx"]) == (
            dtype == "bf16"
        )
