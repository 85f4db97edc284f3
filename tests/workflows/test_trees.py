import io
import json

import numpy as np
import pandas as pd
import pytest

from lightning_bio import BioError, read_plots, sum_trees
from lightning_bio.io.plot_shapes import Target, read_plot_shapes


def sheet(text):
    """Rows apart by spaces, and cells by commas."""
    return pd.read_csv(io.StringIO(text.replace(" ", "\n")), dtype=str, keep_default_na=False)


PLOTS = sheet("id,area_m2 A,200 B,500")
ONE = PLOTS[:1]
STAND = "plot,dbh_cm,height_m " + " ".join(f"A,{d},{d * 0.8:.1f}" for d in range(10, 35))


def test_command_gives_plots_and_labels(bio, tmp_path):
    trees, plots, out = (tmp_path / name for name in ("trees.csv", "plots.csv", "out.csv"))
    trees.write_text(
        "Plot;DBH (mm);Height;Status;AGB (kg);volume\n"
        "007;400;30;live;1000;1,5\n007;300;20;L;500;0,5\n007;100;10;live;30;0\n"
        "007;broken;;dead;;\n"
    )
    plots.write_text("plot;x;y;stems\n007;10,5;20;3\n8;50;20;0\n")
    nests = "{7.5: 5, 20: 10}"
    bio("trees", trees, "--plots", plots, "--out", out, "--nested", nests, "--sum", "volume")
    full, bare = pd.read_csv(out, dtype={"id": str}).to_dict("records")
    large, small = 100 / np.pi, 400 / np.pi
    assert full["stems"] == pytest.approx(2 * large + small)
    assert full["basal_area"] == pytest.approx(4 + 2.25 + 1)
    assert full["qmd"] == pytest.approx(np.sqrt((1600 + 900 + 4 * 100) / 6), abs=1e-3)
    assert full["top_height"] == pytest.approx(
        (50 * large + 10 * (100 - 2 * large)) / 100, abs=1e-3
    )
    assert full["volume_per_ha"] == pytest.approx(2 * large)
    assert (full["input_stems"], bare["stems"], bare["biomass"]) == (3, 0, 0)
    shapes, table = read_plot_shapes(out, Target())
    assert table.text("id") == ["007", "8"]
    assert shapes[0].box.ravel() == pytest.approx([0.5, 10, 20.5, 30])
    labelled = read_plots(sheet("id,p95 8,0 007,30"), "biomass", labels=out)
    assert labelled.targets[:, 0] == pytest.approx([0, 1.5 * large + 0.03 * small], abs=1e-3)


@pytest.mark.parametrize(
    ("trees", "options"),
    [
        ("plot,dbh A,20 A,20 A,10", {"diameter_unit": "cm"}),
        ("plot,GBH_m A,.628319 A,.628319 A,.314159", {}),
        ("plot,dia_in A,7.874016 A,7.874016 A,3.937008", {}),
        ("plot,dbh_cm A,20+10 A,20", {}),
        ("plot,d1,d2 A,10,20 A,20,NA", {"diameter": ["d1", "d2"], "diameter_unit": "cm"}),
        ("plot,dbh_cm,count A,20,2 A,10,", {}),
        ("plot,dbh_cm,dead A,20, A,20,no A,10,0 A,50,x", {}),
        ("plot,dbh_cm,status A,20, A,20, A,10, A,50,Dead", {}),
        ("plot,dbh_cm,status A,20,1 A,20,1.0 A,10,1 A,,2", {"live": 1}),
        ("plot,dbh_cm,code A,20,ok A,20, A,10,7 A,9,M", {"status": "code", "dead": ["m"]}),
        ("plot,dbh_cm,h_m A,20, A,20, A,10, A,9.9, A,,0.5", {"min_diameter": 10}),
        ("plot,dbh_cm A,20 A,20 A,10 Z,30", {"skip_unlisted": True}),
        ("plot,dbh_cm,tph A,20,100 A,10,50", {}),
        ("plot,dbh_cm,TPA A,20,40.46856 A,10,20.23428 A,,", {}),
        ("plot,dbh_cm,subplot_area_m2 A,20,100 A,10,", {}),
    ],
)
def test_one_plot_as_crews_write_it(trees, options):
    plot = sum_trees(sheet(trees), ONE, **options).iloc[0]
    assert [plot.stems, plot.basal_area] == pytest.approx([150, 50 * np.pi * 0.0225], rel=1e-5)


def test_variable_radius_plots_count_basal_area():
    trees = sheet("plot,dbh_cm A,20 A,40 B,20")
    plots = sum_trees(trees, sheet("id,baf,area_ha A,4, B,,0.1"))
    assert plots.basal_area.tolist() == pytest.approx([8, 0.1 * np.pi])
    assert plots.stems[0] == pytest.approx(400 / np.pi + 100 / np.pi)
    assert sum_trees(trees, PLOTS, baf=10, baf_unit="ft2/ac").basal_area[1] == pytest.approx(
        2.295684
    )


def test_polygons_in_degrees_have_their_true_area(tmp_path):
    ring = [[0, 60], [0.001, 60], [0.001, 60.001], [0, 60.001], [0, 60]]
    polygon = {"type": "Polygon", "coordinates": [ring]}
    feature = {"type": "Feature", "properties": {"plot": "A"}, "geometry": polygon}
    (path := tmp_path / "plots.geojson").write_text(json.dumps(feature))
    stems = sum_trees(sheet("plot,dbh_cm A,20"), path).stems[0]
    assert stems == pytest.approx(1e4 / (55.80 * 111.41), rel=1e-3)  # a degree's lengths at 60 N


def test_points_keep_their_place_for_cutting(tmp_path):
    geopandas = pytest.importorskip("geopandas")
    point = geopandas.points_from_xy([-8.1234567], [43.7654321], crs=4326)
    plots = geopandas.GeoDataFrame({"plot": ["A"]}, geometry=point)
    sum_trees(sheet("plot,dbh_cm A,20"), plots, tmp_path / "out.csv", radius=10)
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.loc[0, ["x", "y", "radius"]].tolist() == [-8.1234567, 43.7654321, 10]


def test_empty_plots_are_zero_and_unmeasured_ones_blank():
    plots = sheet("id,radius A,10 B,10 C,10 D,10")
    trees = sheet("plot,dbh_cm,status A,20,dead B,,")
    with pytest.raises(BioError, match=r"2 of the 4 plots: C, D.*`empty`"):
        sum_trees(trees, plots)
    assert sum_trees(trees, plots, empty="zero").stems.tolist() == [0, 0, 0, 0]
    assert sum_trees(trees, plots, empty="blank").stems.isna().tolist() == [0, 0, 1, 1]


def test_missing_heights_follow_their_plot():
    diameters = np.tile(np.linspace(10, 50, 30), 2)
    heights = np.repeat([25, 40], 30) * diameters / (diameters + 15)
    trees = pd.DataFrame({"plot": np.repeat(["A", "B"], 30), "dbh_cm": diameters, "h_m": heights})
    options = {"equation": "chave2014", "wood_density": 0.5}
    truth = sum_trees(trees, PLOTS, **options)
    trees.loc[trees.index % 2 == 1, "h_m"] = np.nan
    modelled = sum_trees(trees, PLOTS, **options)
    assert modelled.biomass.tolist() == pytest.approx(truth.biomass.tolist(), rel=0.03)
    assert modelled.top_height.tolist() == pytest.approx(truth.top_height.tolist(), rel=0.04)
    trees.loc[30:, "h_m"] = np.nan
    assert sum_trees(trees, PLOTS).top_height.isna().tolist() == [False, True]


def test_equations_by_species_sum_their_components():
    equations = sheet(
        "species,component,factor,ln_factor,diameter_power,height_power "
        "Pine,stem,0.02,,2,1 pine,crown,0.1,,2, *,,,-2,2.4,"
    )
    trees = sheet("plot,species,dbh_cm,height_m A,PINE,20,15 A,oak,30,20")
    kilograms = 0.02 * 400 * 15 + 0.1 * 400 + np.exp(-2 + 2.4 * np.log(30))
    assert sum_trees(trees, ONE, equation=equations).biomass[0] == pytest.approx(kilograms / 20)
    with pytest.raises(BioError, match=r"no equation .* row 1 \('oak'\)"):
        sum_trees(trees, ONE, equation=equations[:2])


def test_a_tree_of_several_stems_weighs_once():
    assert sum_trees(sheet("plot,dbh_cm,agb_kg A,10+20,200"), ONE).biomass[0] == pytest.approx(10)


def equation(row):
    return {"equation": sheet(f"species,factor,diameter_power {row}")}


@pytest.mark.parametrize(
    ("trees", "options", "message"),
    [
        ("plot,dbh A,20", {}, "dbh has no unit.*`diameter_unit`"),
        ("plot,dbh_mm A,200", {"diameter_unit": "cm"}, "in mm by its name"),
        ("plot,dbh_in,ht A,8,50", {}, "ht has no unit"),
        ("plot,dbh_in A,8", {"baf": 10}, "`baf_unit`"),
        ("plot,dbh_cm,height A,20,180", {}, "900 times as tall"),
        ("plot,dbh_cm A,200 A,300", {}, "basal area of 511"),
        ("plot,dbh_cm,agb_t A,20,150", {}, "agb_t gives .* times the usual mass"),
        ("plot,dbh_cm,dbh2 A,20,10", {}, "tree's stems"),
        ("plot,dbh_cm A,20 A,12/8", {}, r"no number in row 1 \('12/8'\)"),
        ("plot,dbh_cm A,20 A,", {}, "dbh_cm is missing in row 1"),
        ("plot,dbh_cm A,20 ,30", {}, "plot is missing in row 1"),
        ("plot,dbh_cm A,20 Z,30", {}, r"row 1 \('Z'\).*`skip_unlisted`"),
        ("plot,dbh_cm A,20 a,30", {"skip_unlisted": True}, "Spell it as there: 'A'"),
        ("plot,dbh_cm,status A,20,1 A,30,2", {}, "codes are '1', '2'.*`live`"),
        ("plot,dbh_cm,notes A,20, A,30,dead", {}, "notes marks a dead tree in row 1"),
        ("plot,tree,dbh_cm A,1,20 A,1,20", {}, "repeats an earlier row"),
        ("plot,year,dbh_cm A,2019,20 A,2024,22", {}, "one census"),
        (f"{STAND} A,234,", {}, r"too thick .* row 25 \('234'.*`max_diameter`"),
        (f"{STAND} A,75,7", {}, "too thick .* row 25"),
        (f"{STAND} A,2.3,19", {}, "too great for the stem in row 25"),
        ("plot,dbh_cm,v A,20,1 A,30,", {"sum": "v"}, "v is missing in row 1"),
        ("plot,dbh_cm A,20", {"equation": "chave2014"}, "needs heights"),
        ("plot,dbh_cm,h,wd A,20,15,600", {"equation": "chave2014"}, "no wood in row 0"),
        ("plot,dbh_cm A,20", equation("*,exp(-2),2.4"), "not a formula"),
        ("plot,dbh_cm A,20", equation("*,0.0001,2.4"), "must give kg"),
    ],
)
def test_refusals(trees, options, message):
    with pytest.raises(BioError, match=message):
        sum_trees(sheet(trees), ONE, **options)


def test_a_giant_can_be_vouched_for():
    assert sum_trees(sheet(f"{STAND} A,134,"), ONE, max_diameter=140).stems[0] == 26 * 50


def test_a_tree_list_given_as_plots_is_pointed_here():
    trees = sheet(STAND)
    for read in (
        lambda: read_plots(trees),
        lambda: read_plots(ONE, labels=trees),
        lambda: read_plot_shapes(trees, Target()),
    ):
        with pytest.raises(BioError, match=r"looks like a tree list.*`bio trees "):
            read()


def test_tropical_plots_from_their_trees(reference):
    folder = reference / "tropical_plots"
    plots = sum_trees(folder / "trees.csv", folder / "plots.csv")
    truth = pd.read_csv(folder / "plots.csv")
    # The truth is rounded to these steps, and so are its areas, to 1 m2.
    for ours, theirs, step in [("biomass", "agb", 0.1), ("basal_area", "basal_area", 0.01)]:
        slack = step / 2 + truth[theirs] * 0.5 / truth.area_m2
        assert ((plots[ours] - truth[theirs]).abs() <= slack).all()
    assert plots.stems.tolist() == pytest.approx(truth.stems.tolist(), abs=0.7)


def test_chave_2014_gives_the_values_of_the_r_package_biomass(reference):
    trees = pd.read_csv(reference / "tree_lists" / "nouragues_biomass_answers.csv")
    plots = pd.DataFrame({"id": trees.index, "area_ha": 1})
    trees = trees.assign(plotId=trees.index)
    result = sum_trees(trees, plots, diameter_unit="cm", equation="chave2014")
    assert result.biomass.tolist() == pytest.approx(trees.agb_Mg_BIOMASS.tolist(), rel=1e-12)
