import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely

from lightning_bio.errors import BioError
from lightning_bio.io.plot_shapes import Target, read_plot_shapes
from lightning_bio.io.table import read_table


def geopackage(fields, key=None, crs="EPSG:25829"):
    """Three centres, at x = 10, 20 and 30."""
    centres = shapely.to_wkb(shapely.points([10, 20, 30], 0))
    options = {"crs": crs, "geometry_type": "Point", "layer_options": {"FID": key or "fid"}}
    pyogrio.raw.write("p.gpkg", centres, [*map(np.array, fields.values())], [*fields], **options)
    return "p.gpkg"


def geojson(ids, **properties):
    features = [
        {
            "type": "Feature",
            "id": name,
            "properties": {key: values[n] for key, values in properties.items()},
            "geometry": {"type": "Point", "coordinates": [10 * (n + 1), 0]},
        }
        for n, name in enumerate(ids)
    ]
    Path("p.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return "p.geojson"


def x_by_id(path, target=None, **options):
    shapes, table = read_plot_shapes(path, target or Target(), radius=1, **options)
    return {
        name: round(s.box.mean(axis=0)[0]) for name, s in zip(table.text("id"), shapes, strict=True)
    }


@pytest.mark.parametrize("key", ["plot_id", "parcela", "fid", "OBJECTID"])
def test_a_primary_key_keeps_its_numbers(key):
    path = geopackage({key: [9, 2, 5], "biomass": [1.5, 2.5, 3.5]}, key)
    assert x_by_id(path) == {"9": 10, "2": 20, "5": 30}
    table = read_table(path)
    assert dict(zip(table.text(key), table.numbers("biomass")[0], strict=True)) == {
        "9": 1.5,
        "2": 2.5,
        "5": 3.5,
    }


@pytest.mark.parametrize("ids", [[7, 3, 5], [2, 1, 0], ["007", "7", "B"]])
def test_feature_ids_stay_with_their_features(ids):
    path = geojson(ids, biomass=[1, 2, 3])
    assert x_by_id(path) == dict(zip(map(str, ids), [10, 20, 30], strict=True))
    assert read_table(path).text("biomass") == ["1", "2", "3"]


def test_an_attribute_beats_the_row_numbers_that_a_program_wrote_as_ids():
    assert x_by_id(geojson(["0", "1", "2"], plot=[2, 0, 1])) == {"2": 10, "0": 20, "1": 30}


def test_repeated_ids_and_lost_features_are_refused():
    with pytest.raises(BioError, match="row 3 has '4'"):
        x_by_id(path := Path(geojson([4, 5, 4])))
    path.write_text(path.read_text().replace('"Feature"', '"feature "', 1))
    with pytest.raises(BioError, match="2 of its 3 features"):
        read_table(path)


def test_plots_numbered_under_an_unknown_name_get_no_other_numbers():
    Path("p.csv").write_text("placette,x,y\n2,10,0\n3,20,0\n5,30,0\n")
    assert x_by_id("p.csv") == {"row 2": 10, "row 3": 20, "row 4": 30}
    assert x_by_id("p.csv", id="placette") == {"2": 10, "3": 20, "5": 30}


@pytest.mark.parametrize("name", ["Undefined Cartesian SRS", "Farm grid"])
def test_a_local_crs_is_none(name):
    path = geopackage({"plot": [*"abc"]}, crs=f'LOCAL_CS["{name}",UNIT["metre",1]]')
    assert x_by_id(path, Target("EPSG:25829")) == {"a": 10, "b": 20, "c": 30}


def test_plots_in_feet_are_not_laid_over_tiles_read_as_metres():
    path = geopackage({"plot": [*"abc"]}, crs="EPSG:2992")
    with pytest.raises(BioError, match="`crs`"):
        x_by_id(path, Target(None, 1.0, np.array([[0, 0], [50, 50]])))


@pytest.mark.parametrize(
    ("last", "row"), [("Total,100,40,", 6), ("North total,100,40,", 6), ("99,100,40,7", 6)]
)
def test_a_row_of_totals_is_no_plot(last, row):
    rows = [f"{n},{10 * n},10,{n + 3}" for n in range(1, 5)]
    Path("p.csv").write_text("\n".join(["id,x,y,trees", *rows, last]))
    with pytest.raises(BioError, match=f"row {row}: .* sums up other rows"):
        x_by_id("p.csv")
