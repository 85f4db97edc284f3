import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lightning_bio.data import CloudDataModule, WheatDataModule
from lightning_bio.errors import BioError
from lightning_bio.geometry.grid import Grid
from lightning_bio.inputs import points
from lightning_bio.inputs.points import PointRecipe
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.las import write_las
from lightning_bio.io.ply import write_ply
from lightning_bio.simulation.trials import simulate

COTTON = PointRecipe(
    grid=Grid((2.56, 2.56, 1.6), (0.16, 0.16, 0.16), rows=True), channels=("intensity",)
)
WHEAT = PointRecipe(grid=Grid((1, 1, 1), (0.008, 0.008, 0.025), rows=True))


@pytest.fixture
def copy(trial, tmp_path):
    return shutil.copytree(trial, tmp_path / "año 2020")


@pytest.fixture
def manifest(copy):
    return pd.read_csv(copy / "plots.csv", dtype=str)


def loaded(path, manifest=None, recipe=COTTON, **options):
    if manifest is not None:
        manifest.to_csv(path / "plots.csv", index=False)
    data = CloudDataModule(path=path, **options)
    data.load(recipe)
    return data


def test_scans_of_one_plot_stay_on_one_side_by_default(trial):
    data = loaded(trial)
    parts = [{name[:4] for name in data.plots.ids[part]} for part in vars(data.split).values()]
    assert [len(part) for part in parts] == [10, 2, 3]
    assert len(set.union(*parts)) == 15


def test_a_cloud_listed_twice_stays_on_one_side(copy, manifest):
    twice = pd.concat([manifest, manifest.assign(id="again " + manifest["id"])]).drop(
        columns="plot"
    )
    assert set(loaded(copy, twice).split.test // 45) == {0, 1}
    assert not set(loaded(copy).split.test % 45) & set(loaded(copy).split.seen % 45)


def test_a_split_column_is_followed_unless_it_separates_a_group(copy, manifest):
    by_plot = manifest.assign(split=np.where(manifest["plot"] == "P001", "Test", "train"))
    assert loaded(copy, by_plot).split.test.tolist() == [0, 15, 30]
    by_date = manifest.assign(split=["test"] * 15 + ["train"] * 30)
    with pytest.raises(BioError, match=r"share a plot.*p001, p002"):
        loaded(copy, by_date)


def test_one_message_names_every_bad_file_and_row(copy, manifest):
    paths = [copy / path for path in manifest["path"]]
    paths[0].unlink()
    paths[1].write_bytes(paths[1].read_bytes()[:3000])
    paths[2].write_bytes(b"")
    cloud = read_cloud(paths[3])
    write_las(paths[3], replace(cloud, xyz=cloud.xyz * 1000))
    write_las(paths[4], cloud.select(np.arange(0)))
    manifest.loc[5, "biomass"] = "lost"
    manifest.loc[8, "id"] = manifest["id"][7]
    with pytest.raises(BioError) as error:
        loaded(copy, manifest)
    lines = str(error.value).splitlines()[1:]
    causes = [
        "no such file",
        "truncated",
        "empty",
        "`units` mm",
        "only 0",
        "'lost'",
    ]
    for row, cause in [*enumerate(causes, start=2), (10, "already used in row 9")]:
        assert any(f"row {row}" in line and cause in line for line in lines), cause
    assert len(lines) == 7


def test_a_folder_and_a_label_table_equal_the_manifest(copy, manifest):
    manifest.drop(columns="path").iloc[::-1].to_csv("labels.csv", index=False)
    data = loaded(copy / "clouds", labels="labels.csv")
    expected = dict(zip(manifest["id"], manifest["biomass"].astype(float), strict=True))
    assert dict(zip(data.plots.ids, data.plots.targets[:, 0], strict=True)) == expected
    (copy / manifest["path"][0]).rename(copy / "clouds/other.laz")
    notes = " ".join(loaded(copy / "clouds", labels="labels.csv").plots.notes)
    assert "has the id P001_2020-01-01" in notes
    assert "Left out 1 of 45 rows, as biomass is missing: other" in notes


def test_backslashes_and_no_id_column(copy, manifest):
    windows = manifest.assign(path=manifest["path"].str.replace("/", "\\")).drop(columns="id")
    assert loaded(copy, windows).plots.ids.tolist() == manifest["id"].tolist()


def test_a_missing_channel_or_another_bit_depth_is_refused(copy, manifest):
    with pytest.raises(BioError, match="reads 'red', which this cloud lacks"):
        loaded(copy, recipe=replace(COTTON, channels=("red",)))
    cloud = read_cloud(path := copy / manifest["path"][0])
    write_las(path, replace(cloud, attributes={"intensity": cloud.attributes["intensity"] * 256}))
    with pytest.raises(BioError, match=r"row 2 .*same bit depth"):
        loaded(copy)


def test_clouds_are_decoded_once_and_again_when_they_change(copy, manifest, monkeypatch):
    decoded = []
    monkeypatch.setattr(points, "read_cloud", lambda *a: decoded.append(a[0]) or read_cloud(*a))
    before = loaded(copy).plots.inputs.fingerprints.tolist()
    assert loaded(copy).plots.inputs.fingerprints.tolist() == before
    assert len(decoded) == 45
    first, second = (copy / path for path in manifest["path"][:2])
    age = first.stat()
    shutil.copyfile(second, first)
    os.utime(first, ns=(age.st_atime_ns, age.st_mtime_ns))
    assert loaded(copy).plots.inputs.fingerprints.tolist() == [before[1], *before[1:]]
    assert decoded[45:] == [first]


def test_wheat_follows_its_lists_in_millimetres(tmp_path):
    data = WheatDataModule(path=simulate("wheat", tmp_path / "wheat", plots=6))
    data.load(WHEAT)
    listed = [
        line.split()[-4] for line in (data.source() / "test_list.txt").read_text().splitlines()
    ]
    assert data.plots.targets[data.split.test, 0].tolist() == [float(value) for value in listed]
    assert set(data.plots.groups[data.split.test]) == {"1-3", "1-6"}
    assert abs(data.plots.inputs.clouds[0].load()[:2]).max() == pytest.approx(0.54, abs=0.02)


def test_real_wheat_lists_and_cloud(reference):
    data = WheatDataModule(path=reference / "wheat")
    table = data.read_table(data.source(), labelled=True)
    assert table.cells["split"].value_counts().to_dict() == {"train": 204, "test": 102}
    assert table.cells.groupby("plot")["split"].nunique().max() == 1
    plots = WHEAT.read(data.read(labelled=False))
    assert plots.targets.tolist() == [[477.15]]
    assert plots.inputs.descriptors[0, 0] == pytest.approx(0.5, abs=0.05)


def test_one_name_in_several_folders_is_one_plot(copy, manifest):
    for row in manifest.itertuples():
        (copy / row.date).mkdir(exist_ok=True)
        (copy / row.path).rename(copy / row.date / f"{row.plot}.laz")
    by_date = manifest.assign(path=manifest["date"] + "/" + manifest["plot"] + ".laz")
    data = loaded(copy, by_date[["path", "biomass"]])
    assert data.plots.ids[0] == "2020-01-01/P001"
    assert not set(data.split.test % 15) & set(data.split.seen % 15)


def test_a_cloud_under_two_plots_and_measurements_stays_on_one_side(copy, manifest):
    manifest.loc[0, "path"] = manifest["path"][1]
    groups = loaded(copy, manifest).plots.groups
    assert (groups[0], len(set(groups))) == (groups[1], 14)


def test_a_plots_number_may_be_spelt_otherwise_on_each_date(copy, manifest):
    numbers = manifest["plot"].str[1:].astype(int)
    manifest["plot"] = [("{}", "{:03}", "{}.0")[i // 15].format(n) for i, n in enumerate(numbers)]
    assert len(set(loaded(copy, manifest).plots.groups)) == 15


def test_a_group_column_that_separates_a_plots_scans_recipe_a_choice(copy, manifest):
    with pytest.raises(BioError, match="share a plot differ in Group"):
        loaded(copy, manifest.assign(Group=manifest["date"]))
    assert len(set(loaded(copy, group="plot").plots.groups)) == 15


def test_an_edited_manifest_is_read_anew(copy, manifest):
    data = loaded(copy)
    manifest.assign(biomass=7).to_csv(copy / "plots.csv", index=False)
    data.load(COTTON)
    assert set(data.plots.targets.flat) == {7}


def test_map_coordinates_in_single_precision_are_refused(copy, manifest):
    cloud = read_cloud(copy / manifest["path"][0])
    write_ply(copy / "single.ply", replace(cloud, xyz=cloud.xyz.astype(np.float32)))
    manifest.loc[0, "path"] = "single.ply"
    with pytest.raises(BioError, match=r"y is rounded to 0\.5 m"):
        loaded(copy, manifest)
