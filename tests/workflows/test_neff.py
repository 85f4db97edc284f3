"""The chain from photographs to biomass in miniature, against the simulated plants themselves."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import shapely
import torch
from PIL import Image

from lightning_bio.data import SceneDataModule
from lightning_bio.errors import BioError
from lightning_bio.geometry.canopy import measure_canopy
from lightning_bio.geometry.cloud import feature_names
from lightning_bio.geometry.grid import Grid
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.colmap import Model
from lightning_bio.io.las import write_las
from lightning_bio.nn.teacher import Teacher
from lightning_bio.photos.scene import Frame
from lightning_bio.runs.directory import Run
from lightning_bio.simulation.crops import grow_cotton
from lightning_bio.simulation.lidar import Scanner
from lightning_bio.simulation.trials import plants_seed, simulate

GRID = Grid((2.56, 2.56, 1.6), (0.08, 0.08, 0.1), rows=True)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return simulate("drone", tmp_path_factory.mktemp("drone") / "trial", plots=4) / "scenes"


@pytest.fixture
def scene(scenes):
    return shutil.copytree(next(scenes.iterdir()), Path("scene"))


@pytest.fixture(scope="module")
def small(teacher):
    options = ["--model.cells", 256, "--trainer.max_steps", 100, "--data.rays", 1024]
    return ["--config", "neff.yaml", "--data.teacher", teacher, "--data.max_size", 280, *options]


@pytest.fixture(scope="module")
def surfaces(bio, small, scenes, tmp_path_factory):
    out = tmp_path_factory.mktemp("surfaces")
    bio("chain", *small, "--data.path", scenes, "--out", out)
    return out


@pytest.fixture(scope="module")
def field(surfaces):
    return next(surfaces.glob("*/run"))


def test_each_plots_surface_has_its_plants_height_and_level_ground(surfaces):
    errors = []
    for plot, path in enumerate(pd.read_csv(surfaces / "plots.csv")["path"]):
        stand = grow_cotton(plants_seed(0, plot), 1.0, length=2)
        truth = Scanner(0.015, [0], 0, margin=0.25).scan(stand, np.random.default_rng(0))
        cloud = read_cloud(surfaces / path)
        errors.append(
            measure_canopy(cloud, GRID).top_height - measure_canopy(truth, GRID).top_height
        )
        assert abs(np.median(cloud.xyz[np.abs(cloud.xyz[:, 1]) > 1.2, 2])) < 0.04
        assert np.median(cloud.xyz[np.abs(np.abs(cloud.xyz[:, 1]) - 0.5) < 0.1, 2]) > 0.5
    assert len(errors) == 4
    assert np.abs(errors).mean() < 0.08  # at half the resolution of the real thing


def test_the_report_and_wandb_show_a_held_out_view(field):
    assert Run(field).scores["psnr"] > 20
    assert (field / "report.html").read_text().count("data:image/jpeg") == 4
    assert len(list(field.glob("wandb/offline*/files/media/images/*"))) == 4


def test_a_second_chain_does_nothing_again(bio, small, scenes, surfaces):
    clouds = {path: path.stat().st_mtime_ns for path in surfaces.rglob("*.laz")}
    bio("chain", *small, "--data.path", scenes, "--out", surfaces)
    assert clouds == {path: path.stat().st_mtime_ns for path in surfaces.rglob("*.laz")}


def test_the_chain_takes_new_measurements_but_not_new_outlines(
    bio, refused, small, scenes, surfaces
):
    (plots,) = shutil.copytree(scenes, Path("flights")).glob("*/plots.csv")
    command = ["chain", *small, "--data.path", "flights", "--out", shutil.copytree(surfaces, "out")]
    pd.read_csv(plots).assign(biomass=999.5).to_csv(plots, index=False, sep=";", decimal=",")
    bio(*command)
    assert pd.read_csv("out/plots.csv")["biomass"].tolist() == [999.5] * 4
    pd.read_csv(plots, sep=";", decimal=",").assign(width=2).to_csv(plots, index=False)
    assert "have changed: delete out" in refused(*command)


@pytest.mark.parametrize("changed", ["photographs", "poses", "teacher", "settings"])
def test_the_chain_refuses_a_scene_whose_inputs_have_changed(
    changed, refused, small, scenes, surfaces, teacher
):
    (scene,) = shutil.copytree(scenes, Path("flights")).iterdir()
    own_teacher = shutil.copytree(teacher, Path("teacher"))
    options = [*small, "--data.teacher", own_teacher, "--data.path", "flights"]
    if changed == "settings":
        options += ["--seed_everything", 1]
    elif changed == "poses":
        replace(Frame.read(scene), origin=(1.0, 2.0, 3.0)).write(scene)
    else:  # one bit, so that the name and the size stay
        file = next(scene.glob("images/*"))
        file = own_teacher / "model.safetensors" if changed == "teacher" else file
        content = bytearray(file.read_bytes())
        content[-4] ^= 1
        file.write_bytes(content)
    assert f"({changed})" in refused("chain", *options, "--out", shutil.copytree(surfaces, "out"))


def test_the_chain_extracts_a_lost_cloud_again(bio, small, scenes, surfaces):
    cloud = next(shutil.copytree(surfaces, Path("out")).rglob("*.laz"))
    points = len(read_cloud(cloud))
    cloud.unlink()
    bio("chain", *small, "--data.path", scenes, "--out", "out", "--trainer.accelerator", "cpu")
    assert len(read_cloud(cloud)) == points


def test_a_scene_with_no_record_is_checked_by_its_run_and_not_fitted_again(
    bio, refused, small, scenes, surfaces
):
    (record,) = shutil.copytree(surfaces, Path("out")).rglob("sources.json")
    sources, best = record.read_text(), Run(record.parent / "run").best
    fitted = best.stat().st_mtime_ns
    record.unlink()
    command = ["chain", *small, "--data.path", scenes, "--out", "out"]
    assert "differs in seed_everything" in refused(*command, "--seed_everything", 1)
    assert len(list(record.parent.rglob("*.laz"))) == 4
    bio(*command)
    assert (record.read_text(), best.stat().st_mtime_ns) == (sources, fitted)


def test_shards_of_a_chain_do_their_own_scenes_and_the_last_lists_all(bio, small, scenes, surfaces):
    (scene,) = shutil.copytree(scenes, Path("flights")).iterdir()
    shutil.copytree(scene, "flights/a_later_flight")
    shutil.copytree(surfaces / scene.name, f"out/{scene.name}")
    command = ["chain", *small, "--data.path", "flights", "--out", "out", "--shard"]
    bio(*command, "1/2")
    assert [path.name for path in Path("out").iterdir()] == [scene.name]
    bio(*command, "2/2")
    assert pd.read_csv("out/plots.csv")["flight"].value_counts().tolist() == [4, 4]


def test_the_last_shard_does_not_wait_for_a_scene_that_has_failed(refused, small, scenes, surfaces):
    shutil.copytree(scenes, "flights")
    Path("flights/a_bad_flight/images").mkdir(parents=True)
    out = shutil.copytree(surfaces, Path("out"))
    (out / "plots.csv").unlink()
    command = ["chain", *small, "--data.path", "flights", "--out", out, "--shard"]
    assert "a_bad_flight: it needs one plots file" in refused(*command, "0/2")
    (out / "plots.csv").unlink()
    assert "a_bad_flight: it needs one plots file" in refused(*command, "1/2")
    assert len(pd.read_csv(out / "plots.csv")) == 4


def test_two_ranks_fit_a_field_that_one_scores_the_same(bio, launch, succeed, small, scene):
    options = ["--trainer.max_steps", 20, "--trainer.devices", 2, "--trainer.accelerator", "cpu"]
    options += ["--model.cells", 64, "--data.path", scene, "--wandb.mode", "disabled"]
    succeed(launch("-m", "lightning_bio", "fit", *small, *options, "--run_dir", "run"))
    bio("test", "--ckpt_path", "run", "--wandb.mode", "disabled", "--run_dir", "test")
    assert Run(Path("run")).scores["psnr"] > 15
    assert Run(Path("test")).scores["psnr"] == pytest.approx(Run(Path("run")).scores["psnr"], 1e-4)


def test_each_rank_and_step_has_rays_of_its_own(teacher, scene):
    data = SceneDataModule(path=scene, teacher=str(teacher), max_size=56, rays=8)
    data.load(16)
    loader, drawn = data.train_dataloader(), []
    for step, rank in [(0, 0), (0, 1), (1, 0), (0, 0)]:
        data.trainer = SimpleNamespace(global_step=step, global_rank=rank)
        drawn.append(next(iter(loader)).rays.directions)
    assert [torch.equal(rays, drawn[0]) for rays in drawn] == [True, False, False, True]


def test_a_mistyped_plot_is_named_before_fitting(refused, small, scene):
    table = pd.read_csv(scene / "plots.csv")
    table.loc[2, ["x1", "x2"]] += 500
    table.to_csv("plots.csv", index=False)
    assert "frame: P003" in refused(
        "fit", *small, "--data.path", scene, "--data.plots", "plots.csv"
    )


def test_bionet_trains_on_the_surfaces_and_refuses_another_teachers(bio, refused, surfaces):
    options = ["--trainer.max_steps", 1, "--wandb.mode", "disabled", "--model.layers", 1]
    bio("fit", "--config", "mmcbe_neff.yaml", "--data.path", surfaces, *options, "--run_dir", "run")
    assert Run(Path("run")).scores["simulated"]
    cloud = read_cloud(next(surfaces.rglob("*.laz")))
    write_las(Path("other.laz"), replace(cloud, feature_space="dinov2-other"))
    message = refused("predict", "--ckpt_path", "run", "--data.path", "other.laz", "--out", "p.csv")
    assert "another teacher or projection" in message


def test_ply_and_laz_hold_the_same_surface_in_the_scenes_frame(bio, refused, field):
    contents = torch.load(Run(field).best, weights_only=True)
    origin = [750_000.0, 6_655_000.0, 200.0]
    contents["state_dict"]["_extra_state"]["frame"] = {"crs": "EPSG:32755", "origin": origin}
    torch.save(contents, "placed.ckpt")
    for name in ("a.ply", "a.laz"):
        bio("extract", "--ckpt_path", "placed.ckpt", "--out", name, "--resolution", 200)
    ply, laz = read_cloud(Path("a.ply")), read_cloud(Path("a.laz"))
    np.testing.assert_allclose(ply.xyz, laz.xyz, atol=1e-3, rtol=0)
    assert np.quantile(ply.xyz[:, 2], 0.1) == pytest.approx(200, abs=0.04)
    assert np.abs(ply.xyz[:, 0] - origin[0]).max() == pytest.approx(5.3, abs=0.3)
    assert ply.feature_space == laz.feature_space is not None
    assert {"pca_red", *feature_names(16)} <= laz.attributes.keys()
    plants = ply.xyz[:, 2] > 200.5
    greenness = ply.attributes["green"].astype(int) - ply.attributes["red"]
    assert np.median(greenness[plants]) > 0 > np.quantile(greenness[~plants], 0.3)
    assert "left as it is" in refused("extract", "--ckpt_path", field, "--out", "a.ply")


def test_polygons_are_cut_and_turned_along_their_rows(bio, refused, field):
    def plots(*boxes):
        features = [
            {
                "type": "Feature",
                "properties": {"id": f"../{n}"},
                "geometry": shapely.geometry.mapping(shapely.box(*box)),
            }
            for n, box in enumerate(boxes)
        ]
        Path("plots.geojson").write_text(
            json.dumps({"type": "FeatureCollection", "features": features})
        )
        return [
            "extract",
            "--ckpt_path",
            field,
            "--plots",
            "plots.geojson",
            "--resolution",
            300,
            "--out",
        ]

    bio(*plots((0, -1.2, 1, 1.2)), "out")
    (cloud,) = Path("out/clouds").iterdir()
    np.testing.assert_allclose(np.ptp(read_cloud(cloud).xyz[:, :2], axis=0), [2.4, 1], atol=0.08)
    assert "(plot ../1): the cameras saw only 0%" in refused(
        *plots((0, 0, 1, 1), (50, 0, 52, 1)), "more"
    )


def test_the_published_field_trains_from_a_sphere(bio, teacher, scene, monkeypatch):
    monkeypatch.setattr("lightning_bio.data.scenes._VALIDATION_RAYS", 16)
    monkeypatch.setattr("lightning_bio.workflows.fit_field._PICTURE_WIDTH", {"published": 8})
    options = ["--data.teacher", teacher, "--data.rays", 4, "--trainer.max_steps", 2]
    bio("fit", "--config", "neff_paper.yaml", "--data.path", scene, *options, "--run_dir", "run")
    assert 5 < Run(Path("run")).scores["psnr"] < 20


def test_a_model_of_unknown_scale_or_tilted_or_with_turned_photographs_is_refused(teacher, scene):
    def load(**options):
        SceneDataModule(path=scene, teacher=str(teacher), **options).load(16)

    (scene / "frame.json").unlink()
    with pytest.raises(BioError, match="no GPS to check its scale"):
        load()
    Frame().write(scene)
    with Image.open(photo := scene / "images/001.jpg") as image:
        image.transpose(Image.Transpose.ROTATE_90).save(photo)
    with pytest.raises(BioError, match=r"001\.jpg: it is 420 x 560"):
        load()
    model = Model.read(scene / "sparse/0")
    model.transform(1, np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]), np.zeros(3))
    shutil.rmtree(scene / "sparse")
    model.write(scene / "sparse/0")
    with pytest.raises(BioError, match="tilted by 90 degrees"):
        load()


def test_a_teacher_is_one_function_for_all_scenes_and_is_never_made_up(teacher, tmp_path):
    first, second = Teacher(str(teacher), 8), Teacher(str(teacher), 8)
    photo = torch.randint(256, (42, 70, 3), dtype=torch.uint8)
    assert first(photo).shape == (3, 5, 8)
    torch.testing.assert_close(first(photo), second(photo))
    assert first.identity == second.identity != Teacher(str(teacher), 9).identity
    with pytest.raises(BioError, match="`teacher`"):
        Teacher(str(tmp_path), 8)
