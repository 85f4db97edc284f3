import errno
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio.shutil

from lightning_bio.errors import BioError
from lightning_bio.geometry.cells import Block
from lightning_bio.io.outputs import Output
from lightning_bio.io.rasters import write_cog
from lightning_bio.io.scratch import labels_in_use, scratch

TABLE = pd.DataFrame({"id": ["a"], "v": [1.5]})


def test_a_suffix_matches_its_content():
    for name in ("t.parquet", "t.xlsx", "t.tif", "t.gpkg"):
        with pytest.raises(BioError, match=r"name a \.csv"):
            Output(Path(name), "metrics").check()
    Output(Path("t.tsv"), "metrics").write_table(TABLE)
    assert Path("t.tsv").read_text() == "id\tv\na\t1.5\n"


def test_a_full_disk_is_named_and_the_earlier_table_kept(monkeypatch):
    def cut_short(frame, path, **_):
        path.write_text("id,")
        raise OSError(errno.ENOSPC, "No space left on device")

    (output := Output(Path("t.csv"), "metrics")).write_table(TABLE)
    monkeypatch.setattr(pd.DataFrame, "to_csv", cut_short)
    with pytest.raises(BioError, match=r"^t\.csv: .*No space left"):
        output.write_table(TABLE)
    assert Path("t.csv").read_text() == "id,v\na,1.5\n"


@pytest.mark.parametrize("kept", [0.01, 0.9])
def test_a_map_that_gdal_cut_short_in_silence_replaces_nothing(kept, monkeypatch):
    block, copy = Block.around(np.array([[0, 0], [99, 99]]), 1), rasterio.shutil.copy
    values = np.random.default_rng(0).random((1, block.count), np.float32)

    def cut_short(draft, cog, **options):
        copy(draft, cog, **options)
        cog.write_bytes(cog.read_bytes()[: int(kept * cog.stat().st_size)])

    Path("m.tif").write_text("earlier")
    monkeypatch.setattr(rasterio.shutil, "copy", cut_short)
    with pytest.raises(BioError, match=r"m\.tif: .*disk may be full"):
        write_cog(Path("m.tif"), block, lambda: [(block, values)], ["v"], None, 1, {})
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("m.tif", "earlier")]


def test_a_killed_commands_folder_is_cleared_but_a_live_ones_is_not():
    killed = """
import os, pathlib
from lightning_bio.io.scratch import scratch
with scratch(pathlib.Path(), "dead") as folder:
    (folder / "points").touch()
    os._exit(0)
"""
    with scratch(Path(), "live") as folder:
        subprocess.run([sys.executable, "-c", killed], check=True)
        assert len([*Path().glob("*/points")]) == 1
        assert labels_in_use(Path()) == {"live"}
        assert [path for path in Path().iterdir() if path.is_dir()] == [folder]
    assert not [*Path().iterdir()]
