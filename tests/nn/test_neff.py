import numpy as np
import pytest
import torch

from lightning_bio.geometry.cameras import Cameras
from lightning_bio.geometry.site import Site
from lightning_bio.nn.neff.field import Rays, neus_weights
from lightning_bio.nn.neff.published import PublishedField
from lightning_bio.nn.neff.surface import surface_points, times_seen

SITE = Site(np.zeros(3), 1.0, np.ones(2), np.zeros(2), np.array([-0.1, 0.6]))


def test_neus_weights_peak_at_the_first_surface_and_sum_to_one():
    distances = torch.linspace(0, 4, 401)
    two_slabs = torch.minimum((distances - 1.5).abs(), (distances - 3.2).abs()) - 0.5
    (weights,) = neus_weights(two_slabs[None], 60)
    assert weights.sum() == pytest.approx(1, abs=1e-3)
    assert weights @ (distances[1:] - 0.005) == pytest.approx(1, abs=0.005)


def test_the_published_field_has_the_published_sizes_and_samples_its_starting_sphere():
    torch.manual_seed(0)
    field = PublishedField(16).eval()
    assert [layer.in_features for layer in field.geometry] == [39, *[256] * 8]
    assert [len(network[::2]) - 1 for network in (field.feature, field.colour)] == [2, 4]
    rays = Rays(torch.tensor([[0.0, 0, 3]]), torch.tensor([[0.0, 0, -1]]))
    with torch.no_grad():
        distances, hit = field.sample(rays), field.render(rays).distance
        assert field.sdf(rays.at(hit[:, None])).abs() < 0.05
    assert distances.shape == (1, 128)
    assert ((distances - hit).abs() < 0.1).sum() > 50


def test_the_published_fields_normals_keep_full_precision_under_autocast():
    field, points, directions = PublishedField(16), torch.rand(2, 5, 3), torch.eye(3)[:2]
    exact = field(points, directions).gradients
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(field(points, directions).gradients, exact)


@pytest.mark.parametrize("resolution", [100, 700])
def test_surface_points_lie_on_a_hill_and_cover_it_evenly(resolution):
    def hill(points):
        return 0.7 * (points[..., 2] - 0.3 * torch.cos(2 * points[..., 0]) ** 2)

    points = surface_points(hill, SITE, resolution, torch.device("cpu"))
    assert hill(points).abs().max() < 1e-5
    assert len(points) == pytest.approx(resolution**2, rel=0.03)


def test_ground_under_a_roof_or_out_of_view_is_not_seen():
    x, y = np.mgrid[-0.2:0.2:200j, -0.2:0.2:200j].reshape(2, -1)
    roof = np.column_stack([x, y, np.ones_like(x)])
    cameras = Cameras(
        np.diag([1.0, -1, -1])[None], np.array([[0.0, 0, 3]]), np.array([400.0]), 400, 300
    )
    counts = times_seen(np.vstack([[[0, 0, 0], [1, 0, 0], [5, 0, 0]], roof]), cameras)
    assert counts[:3].tolist() == [0, 1, 0]
    assert counts[3:].all()
