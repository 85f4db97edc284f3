"""PNG files: a map's preview, and clouds from above and from the side."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from PIL import Image

from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.files import reading, replacing
from lightning_bio.io.outputs import check_output

_PIXELS = 1200
_SOFTWARE = "lightning_bio"


def check_picture(png: Path) -> None:
    """Refuse to write over anything but an earlier picture of ours."""
    check_output(png, [".png"], _is_ours)


def _is_ours(png: Path) -> bool:
    with reading(png), Image.open(png) as image:
        return image.info.get("Software") == _SOFTWARE


def write_clouds(png: Path, clouds: Mapping[str, Floats]) -> None:
    """A column for each name's (N, 3) points, coloured by z."""
    figure = Figure(figsize=(3.6 * len(clouds), 6.4), layout="constrained")
    columns = figure.subplots(2, len(clouds), squeeze=False).T
    for (above, side), (name, xyz) in zip(columns, clouds.items(), strict=True):
        x, y, z = (xyz - np.append(np.median(xyz[:, :2], axis=0), 0))[np.argsort(xyz[:, 2])].T
        colours = {"c": z, "norm": Normalize(*np.quantile(z, [0.01, 0.99])), "s": 2, "lw": 0}
        above.scatter(x, y, **colours)
        side.scatter(x, z, **colours)
        above.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
        above.set_title(name[-40:], fontsize=10, parse_math=False)
        side.set(xlabel="x (m)", ylabel="z (m)")
    _save(figure, png)


def write_preview(tif: Path, labels: Sequence[str]) -> None:
    """Each target's prediction, greyed where it is flagged, as a PNG of the same name."""
    from lightning_bio.io.rasters import TARGET_BANDS, open_raster  # which need the geo extra

    with open_raster(tif) as raster:
        shape = np.ceil(np.array(raster.shape) / max(1, max(raster.shape) / _PIXELS)).astype(int)
        bands = [*range(1, raster.count, len(TARGET_BANDS)), raster.count]
        *predictions, flags = raster.read(bands, out_shape=(len(bands), *shape))
        west, south, east, north = raster.bounds
    figure = Figure(figsize=(8 * len(labels), 7), layout="compressed")
    panels = figure.subplots(1, len(labels), squeeze=False)[0]
    for axes, values, label in zip(panels, predictions, labels, strict=True):
        usual = values[flags == 0] if (flags == 0).any() else values
        show = partial(axes.imshow, extent=(west, east, south, north), interpolation="nearest")
        image = show(values, "viridis", Normalize(*np.nanquantile(usual, [0.005, 0.995])))
        show(np.ma.masked_less(np.nan_to_num(flags), 0.5), ListedColormap(["0.8"]), alpha=0.75)
        figure.colorbar(image, shrink=0.7).set_label(label, parse_math=False)
        axes.set_title("Grey: unlike any training plot. White: no value.", fontsize=9, loc="left")
        axes.ticklabel_format(style="plain", useOffset=False)
        axes.locator_params(nbins=4)
    _save(figure, tif.with_suffix(".png"))


def _save(figure: Figure, png: Path) -> None:
    with replacing(png) as temporary:
        figure.savefig(temporary, dpi=150, bbox_inches="tight", metadata={"Software": _SOFTWARE})
