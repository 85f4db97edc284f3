import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pyproj import Transformer
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from lightning_bio.errors import BioError
from lightning_bio.geometry.site import Plane
from lightning_bio.io.colmap import Model
from lightning_bio.io.photos import read_gps
from lightning_bio.photos.georeferencing import by_gps
from lightning_bio.photos.scene import Frame
from lightning_bio.simulation.trials import simulate

TURN = Rotation.from_rotvec([0.4, -1.0, 2.0]).as_matrix()


def fitted(flight, noise, slope=0.0):
    """The cameras' errors and the ground's tilt, from a model in an arbitrary frame."""
    east, north, up = (flight + noise + [500_000, 4_500_000, 100]).T
    gps = np.column_stack(
        [*Transformer.from_crs(32617, 4326, always_xy=True).transform(east, north), up]
    )
    ground = Plane(np.zeros(3), TURN @ [np.sin(np.radians(slope)), 0, np.cos(np.radians(slope))])
    centres = 0.03 * flight @ TURN.T
    (scale, rotation, shift), frame = by_gps(centres, gps, ground)
    assert frame.crs == "EPSG:32617"
    placed = scale * centres @ rotation.T + shift + frame.origin - [500_000, 4_500_000, 100]
    return np.linalg.norm(placed - flight, axis=1), Plane(shift, rotation @ ground.normal).tilt


def test_good_gps_keeps_a_real_slope_despite_one_wild_fix():
    flight = np.mgrid[0:100:5j, 0:80:5j, 40:41].reshape(3, -1).T
    noise = np.random.default_rng(0).normal(0, 0.05, flight.shape)
    noise[3] += 40
    errors, tilt = fitted(flight, noise, slope=8)
    assert errors.max() < 0.1
    assert tilt == pytest.approx(8, abs=0.1)


def test_a_single_flight_line_takes_its_vertical_from_the_ground():
    rng = np.random.default_rng(0)
    flight = np.c_[np.linspace(0, 200, 20), rng.normal(0, 0.3, 20), np.full(20, 40)]
    errors, tilt = fitted(flight, rng.normal(0, 1, flight.shape))
    assert errors.max() < 1.5
    assert tilt < 0.01
    with pytest.raises(BioError, match="`distance`"):
        fitted(flight / 100, rng.normal(0, 1, flight.shape))


def test_photographs_and_one_distance_give_the_true_poses(bio, refused):
    (scene,) = (simulate("drone", Path("trial"), plots=1) / "scenes").iterdir()
    true = Model.read(scene / "sparse/0").centres
    photos = shutil.copytree(scene / "images", "photos")
    assert "--distance" in refused("poses", photos, "--out", "scene")
    distance = f"[000.jpg, 008.jpg, {np.linalg.norm(true[0] - true[8])}]"
    assert "--focal" in refused("poses", photos, "--out", "scene", "--distance", distance)
    bio("poses", photos, "--out", "scene", "--distance", distance, "--focal", 476)
    model = Model.read(Path("scene/sparse/0"))
    np.testing.assert_allclose(pdist(model.centres), pdist(true), atol=0.03)
    np.testing.assert_allclose(model.centres[:, 2], true[:, 2], atol=0.15)
    assert Frame.read(Path("scene")).crs is None


def test_stale_fixes_from_the_last_site_are_left_out():
    flight = np.mgrid[0:60:4j, 0:40:3j, 40:41].reshape(3, -1).T
    noise = np.random.default_rng(0).normal(0, 0.05, flight.shape)
    noise[:3] = (9000, -4000, 0) - flight[:3]
    assert fitted(flight, noise)[0].max() < 0.2


@pytest.mark.parametrize(("degrees", "status"), [(0.0, "A"), (43.0, "V")])
def test_a_photograph_without_a_fix_has_no_position(degrees, status):
    exif, angle = Image.Exif(), (degrees, 0.0, 0.0)
    exif[0x8825] = {1: "N", 2: angle, 3: "E", 4: angle, 6: 12.0, 9: status}
    Image.new("RGB", (8, 8)).save("a.jpg", exif=exif)
    assert np.isnan(read_gps(Path("a.jpg"))).all()
