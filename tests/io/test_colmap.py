from pathlib import Path

import numpy as np
import pycolmap
import pytest
from PIL import Image

from lightning_bio.io.colmap import Model

LENSES = {
    "PINHOLE": "300 320 190 160",
    "SIMPLE_RADIAL": "300 200 150 -0.15",
    "RADIAL": "300 200 150 0.1 0.02",
    "OPENCV": "300 305 195 152 -0.1 0.02 0.003 -0.002",
    "OPENCV_FISHEYE": "300 300 200 150 0.05 0.01 0 0",
}


@pytest.mark.parametrize("lens", LENSES)
def test_a_point_lands_where_the_pinhole_view_says(lens, tmp_path):
    Path("cameras.txt").write_text(f"1 {lens} 400 300 {LENSES[lens]}\n")
    Path("images.txt").write_text("".join(f"{n} 0 1 0 0 {n} 0 10 1 {n}.png\n\n" for n in (1, 2, 3)))
    Path("points3D.txt").write_text("".join(f"{n} {n} 0 0 0 0 0 1\n" for n in range(1, 30)))
    point = np.array([3.0, 2.5, 1.0])
    x, y = pycolmap.Reconstruction(tmp_path).images[1].project_point(point)
    rows, columns = np.mgrid[:300, :400] + 0.5
    spot = 255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 18)
    Image.fromarray(spot.astype(np.uint8)).save("1.png")

    model = Model.read(tmp_path)
    cameras = model.cameras(max_size=200)
    brightness = model.photo(tmp_path, 0, cameras)[..., :1].astype(float)
    found = (brightness * cameras.pixels()).sum(axis=(0, 1)) / brightness.sum()
    np.testing.assert_allclose(found, cameras.project(0, point)[0], atol=0.1)
    towards = point - cameras.centres[0]
    np.testing.assert_allclose(
        cameras.directions(0, found), towards / np.linalg.norm(towards), atol=1e-3
    )
