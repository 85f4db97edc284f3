"""A map as a picture."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from PIL import Image

from lightning_bio.errors import BioError
from lightning_bio.io.files import reading, replacing
from lightning_bio.io.rasters import open_raster

_PIXELS = 1200
_SOFTWARE = "lightning_bio"


def check_preview(tif: Path) -> None:
    """Refuse to write over a picture that is not an earlier preview."""
    if (png := tif.with_suffix(".png")).exists():
        with reading(png), Image.open(png) as image:
            if image.info.get("Software") != _SOFTWARE:
                raise BioError("it is no preview, and is left as it is: name the map otherwise.")


def write_preview(tif: Path, label: str) -> None:
    """The first band, greyed where the last one flags it, as a PNG of the same name."""
    with open_raster(tif) as raster:
        shape = np.ceil(np.array(raster.shape) / max(1, max(raster.shape) / _PIXELS)).astype(int)
        values, flags = raster.read([1, raster.count], out_shape=(2, *shape))
        west, south, east, north = raster.bounds
    figure, extent = Figure(figsize=(8, 7), layout="compressed"), (west, east, south, north)
    axes, usual = figure.add_subplot(), values[flags == 0] if (flags == 0).any() else values
    show = partial(axes.imshow, extent=extent, interpolation="nearest")
    image = show(values, "viridis", Normalize(*np.nanquantile(usual, [0.005, 0.995])))
    show(np.ma.masked_less(np.nan_to_num(flags), 0.5), ListedColormap(["0.8"]), alpha=0.75)
    figure.colorbar(image, shrink=0.7).set_label(label, parse_math=False)
    axes.set_title("Grey: unlike any training plot. White: no value.", fontsize=9, loc="left")
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.locator_params(nbins=4)
    with replacing(tif.with_suffix(".png")) as temporary:
        figure.savefig(temporary, dpi=150, bbox_inches="tight", metadata={"Software": _SOFTWARE})
