import numpy as np
import pytest

from lightning_bio.errors import BioError
from lightning_bio.simulation.crops import grow_cotton, grow_wheat
from lightning_bio.simulation.lidar import Scanner
from lightning_bio.simulation.organs import Organs, Stand, Tissue
from lightning_bio.simulation.trials import simulate

BALL = Organs.between(
    Tissue.FRUIT,
    np.array([[0, 0, 0.3]]),
    np.array([[0, 0, 0.7]]),
    width=0.4,
    thickness=0.4,
    density=1000,
)


def test_mass_is_volume_times_density():
    assert Stand(BALL, (2, 1)).biomass == pytest.approx(1000 * 4 / 3 * np.pi * 0.2**3 / 2)


@pytest.mark.parametrize("tilt", [0, 40])
def test_a_ball_is_seen_on_its_surface_and_hides_the_ground_behind_it(tilt):
    xyz = Scanner(0.01, [tilt], noise=0).scan(Stand(BALL, (2, 2)), np.random.default_rng(0)).xyz
    on_ball = np.abs(np.linalg.norm(xyz - [0, 0, 0.5], axis=1) - 0.2) < 1e-9
    shadow_area = np.pi * 0.2**2 / np.cos(np.radians(tilt))
    assert on_ball.sum() == pytest.approx(shadow_area / 0.01**2, rel=0.02)
    ground = xyz[np.abs(xyz[:, 2]) < 1e-9, :2]
    assert np.linalg.norm(ground - [0, 0.5 * np.tan(np.radians(tilt))], axis=1).min() > 0.199


@pytest.mark.parametrize("grow", [grow_cotton, grow_wheat])
def test_biomass_grows_with_age_and_height_explains_under_half_of_it(grow):
    stands = [grow(seed, 1.0) for seed in range(30)]
    heights = [np.quantile(stand.organs.centres[:, 2], 0.95) for stand in stands]
    assert np.corrcoef(heights, [stand.biomass for stand in stands])[0, 1] ** 2 < 0.5
    assert grow(0, 0.3).biomass < grow(0, 0.6).biomass < stands[0].biomass


def test_a_seed_repeats_a_trial_and_no_folder_is_overwritten(tmp_path):
    first, second = (simulate("wheat", tmp_path / name, plots=3) for name in "ab")
    assert (first / "train_list.txt").read_text() == (second / "train_list.txt").read_text()
    with pytest.raises(BioError, match="not empty"):
        simulate("wheat", first)
