import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import conv3d, max_pool3d

from lightning_bio.errors import BioError
from lightning_bio.nn.encoders.backbone import Backbone
from lightning_bio.nn.sparse import Sites, choose_backend, sparse_tensor, to_dense

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
ENGINES = [
    ("compiled", "cpu"),
    ("gather", "cpu"),
    pytest.param("gather", "cuda", marks=GPU),
    pytest.param("triton", "cuda", marks=GPU),
    pytest.param(
        "gather",
        "mps",
        marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS"),
    ),
]


@st.composite
def masks(draw):
    torch.manual_seed(draw(st.integers(0, 10_000)))
    shape = draw(st.tuples(st.integers(1, 3), *[st.integers(1, 11)] * 3))
    return torch.rand(shape) < draw(st.sampled_from([0.0, 0.02, 0.3, 1.0]))


def dense(features, mask):
    """(batch, C, X, Y, Z) in float64."""
    volume = torch.zeros(*mask.shape, features.shape[1], dtype=torch.float64)
    volume[mask] = features.double()
    return volume.permute(0, 4, 1, 2, 3)


def assert_same_with_gradients(out, expected, inputs):
    direction = torch.randn(expected.shape)
    torch.testing.assert_close(out.cpu(), expected.float(), atol=1e-3, rtol=1e-4)
    got = torch.autograd.grad(out.cpu(), inputs, direction)
    wanted = torch.autograd.grad(expected, inputs, direction.double())
    torch.testing.assert_close(got, wanted, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("backend", "device"), ENGINES)
@pytest.mark.parametrize("stride", [1, 2])
@given(mask=masks(), c_in=st.sampled_from([1, 5, 16, 35]), c_out=st.sampled_from([1, 7, 32, 48]))
def test_convolution_and_gradients_match_masked_conv3d(backend, device, stride, mask, c_in, c_out):
    features = torch.randn(int(mask.sum()), c_in, requires_grad=True)
    weight = torch.randn(27, c_in, c_out, requires_grad=True)
    x = sparse_tensor(features.to(device), Sites.from_mask(mask.to(device)), backend)
    out = (x.submanifold_conv if stride == 1 else x.strided_conv)(weight.to(device))

    kernel = weight.double().permute(2, 1, 0).reshape(c_out, c_in, 3, 3, 3)
    volume = conv3d(dense(features, mask), kernel, stride=stride, padding=1)
    window = torch.ones(1, 1, 3, 3, 3)
    reached = mask if stride == 1 else conv3d(mask[:, None].float(), window, None, 2, 1)[:, 0] > 0
    assert torch.equal(out.sites.coords.cpu(), reached.nonzero())
    expected = volume.permute(0, 2, 3, 4, 1)[reached]
    assert_same_with_gradients(out.features, expected, [features, weight])


@given(mask=masks(), window=st.tuples(*[st.integers(1, 4)] * 3))
def test_max_pool_matches_dense(mask, window):
    features = (torch.rand(int(mask.sum()), 3) + 0.1).requires_grad_()
    out = to_dense(sparse_tensor(features, Sites.from_mask(mask)).max_pool(window))
    padding = [
        p for size, w in zip(mask.shape[:0:-1], window[::-1], strict=True) for p in (0, -size % w)
    ]
    expected = max_pool3d(torch.nn.functional.pad(dense(features, mask), padding), window)
    assert_same_with_gradients(out, expected.permute(0, 2, 3, 4, 1), [features])


@pytest.mark.parametrize("width", [5, 16])
@given(mask=masks())
def test_activation_and_gradients_match_layer_norm(width, mask):
    shapes = ((int(mask.sum()), width), (width,), (width,))
    x, scale, shift = inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    out = sparse_tensor(x, Sites.from_mask(mask), "compiled").activate(scale, shift).features
    expected = torch.nn.functional.layer_norm(x.double(), [width], scale.double(), shift.double())
    assert_same_with_gradients(out, expected.relu(), inputs)


def backbone_results(backend, device="cpu", dtype=None):
    torch.manual_seed(0)
    mask = torch.rand(2, 23, 18, 9) < 0.15
    features = torch.randn(int(mask.sum()), 6).to(device).requires_grad_()
    backbone = Backbone(6, [16, 24, 32], blocks=1).to(device)
    with torch.autocast(device, dtype, enabled=dtype is not None):
        x = sparse_tensor(features, Sites.from_mask(mask.to(device)), backend)
        out = backbone.flatten(backbone(x)).float()
    return out, torch.autograd.grad(out.square().mean(), [features, *backbone.parameters()])


def test_backbone_and_gradients_match_spconv(monkeypatch):
    ops = pytest.importorskip("spconv.pytorch.ops")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        monkeypatch.setattr(ops, "get_current_stream", lambda: 0)
    ours, theirs = backbone_results("auto", device), backbone_results("spconv", device)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


def test_spconv_pools_outside_autocast(monkeypatch):
    """On a GPU, autocast of any kind makes spconv cast to fp16."""
    pool = pytest.importorskip("spconv.pytorch").SparseMaxPool3d
    under_autocast = []
    monkeypatch.setattr(
        pool, "forward", lambda *_: under_autocast.append(torch.is_autocast_enabled("cpu"))
    )
    x = sparse_tensor(torch.ones(8, 3), Sites.from_mask(torch.ones(1, 2, 2, 2)), "spconv")
    with torch.autocast("cpu", torch.bfloat16):
        x.max_pool((2, 2, 2))
    assert under_autocast == [False]


@pytest.mark.parametrize("backend", ["compiled", "gather"])
def test_bf16_autocast_stays_close_to_fp32(backend):
    exact, gradients = backbone_results(backend)
    reduced, reduced_gradients = backbone_results(backend, dtype=torch.bfloat16)
    assert (reduced - exact).norm() < 0.03 * exact.norm()
    flat = [torch.cat([g.flatten() for g in each]) for each in (gradients, reduced_gradients)]
    assert torch.cosine_similarity(*flat, dim=0) > 0.99


@given(mask=masks(), c_in=st.sampled_from([1, 7, 32]), c_out=st.sampled_from([5, 64]))
def test_bf16_products_are_exact_on_small_integers(mask, c_in, c_out):
    features, weight = (
        torch.randint(-9, 9, (int(mask.sum()), c_in)),
        torch.randint(-9, 9, (27, c_in, c_out)),
    )
    sites = Sites.from_mask(mask)
    exact = sparse_tensor(features.float(), sites, "gather").submanifold_conv(weight.float())
    with torch.autocast("cpu", torch.bfloat16):
        reduced = sparse_tensor(features.float(), sites).submanifold_conv(weight.float())
    assert torch.equal(reduced.features, exact.features)


def test_the_engine_keeps_to_torchs_thread_count():
    script = """
import numba, torch
from lightning_bio.nn.sparse import Sites, sparse_tensor
torch.set_num_threads(1)
x = sparse_tensor(torch.ones(8, 1), Sites.from_mask(torch.ones(1, 2, 2, 2) > 0))
x.submanifold_conv(torch.ones(27, 1, 1))
print(torch.get_num_threads(), numba.get_num_threads())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1", "1"]


def test_spconv_refuses_to_train_on_a_cpu():
    with pytest.raises(BioError, match="only on a CUDA GPU"):
        choose_backend("spconv", torch.device("cpu"), training=True)
