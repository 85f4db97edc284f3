from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lightning_bio.geometry.grid import Grid
from lightning_bio.nn.encoders import BioNet
from lightning_bio.nn.points import Points, cell_numbers, fixed_views, random_view, voxelise
from lightning_bio.nn.sparse import sparse_tensor

GRID = Grid((4, 2, 1.5), (0.5, 0.5, 0.25), rows=True)


def scattered(*counts):
    scale, shift = torch.tensor([[5, 2.5, 1.8, 9]]).T, torch.tensor([[2.5, 1.25, 0.1, 0]]).T
    return [torch.rand(4, count) * scale - shift for count in counts]


@given(seed=st.integers(0, 1000), counts=st.lists(st.integers(1, 300), min_size=1, max_size=3))
def test_a_voxel_is_the_mean_of_its_points(seed, counts):
    torch.manual_seed(seed)
    plots = scattered(*counts)
    features, sites = voxelise(Points.join(plots), GRID)

    members = defaultdict(list)
    for sample, plot in enumerate(plots):
        for x, y, z, value in plot.T.tolist():
            if -2 <= x < 2 and -1 <= y < 1 and 0 <= z < 1.5:
                cell = (sample, int((x + 2) * 2), int((y + 1) * 2), int(z * 4))
                members[cell].append([x + 2, y + 1, z, value])
    assert list(map(tuple, sites.coords.tolist())) == sorted(members)
    for row, cell in zip(features.numpy(), sorted(members), strict=True):
        position = (np.array(cell[1:]) + (row[3:6] + 1) / 2) * GRID.voxel
        assert [*position, row[6]] == pytest.approx(np.mean(members[cell], axis=0), abs=1e-4)


def test_point_density_does_not_show_in_the_features():
    (plot,) = scattered(500)
    once, twice = (voxelise(Points.join([p]), GRID)[0] for p in (plot, plot.repeat(1, 2)))
    torch.testing.assert_close(once, twice)


def test_views_of_a_row_plot_are_its_four_mirror_images():
    points = Points.join([torch.tensor([[1.0], [0.5], [0.2]])])
    corners = {tuple(view.xyz[:2, 0].tolist()) for view in fixed_views(points, GRID)}
    assert corners == {(1, 0.5), (1, -0.5), (-1, 0.5), (-1, -0.5)}


def test_augmentation_keeps_each_plots_shape():
    points = Points.join(scattered(20, 30))
    view = random_view(points, Grid((4, 4, 2), (0.5, 0.5, 0.5)))
    for before, after in zip(
        points.xyz.split([20, 30], 1), view.xyz.split([20, 30], 1), strict=True
    ):
        assert not torch.allclose(before, after)
        torch.testing.assert_close(
            torch.pdist(before.T.contiguous()), torch.pdist(after.T.contiguous())
        )


@pytest.mark.parametrize("training", [False, True])
def test_a_plots_output_does_not_depend_on_its_batch(training):
    torch.manual_seed(0)
    sizes = {"widths": (16, 16), "blocks": 1, "token_width": 16, "heads": 2, "feedforward": 16}
    network = BioNet(GRID, 1, **sizes, layers=1, dropout=0.0, pool_volume=True)
    network.train(training)
    plots = [*scattered(400, 50), torch.tensor([[0.1], [0.1], [0.1], [1.0]])]

    def run(some):
        return network(sparse_tensor(*voxelise(Points.join(some), GRID)))

    torch.testing.assert_close(run(plots), torch.cat([run([plot]) for plot in plots]))


def test_cells_are_numbered_beyond_int32_in_a_large_batch():
    shape, plots = (500, 500, 200), 64
    last_voxel = torch.tensor(shape)[:, None].float().expand(3, plots) - 1
    cells = cell_numbers(last_voxel, shape, [1] * plots)
    assert cells.tolist() == [50_000_000 * (plot + 1) - 1 for plot in range(plots)]
