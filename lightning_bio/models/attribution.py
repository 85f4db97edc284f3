"""Which points a prediction rests on, for any model that reads clouds.

The plot is cut into boxes. A box's part is what the prediction loses when the points in it are
lowered to the ground, as if nothing grew there, and its points share that part evenly.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.io.clouds import read_cloud
from lightning_bio.io.files import reading, safe_name
from lightning_bio.io.las import write_las
from lightning_bio.io.manifest import cloud_paths
from lightning_bio.io.outputs import check_output
from lightning_bio.io.scratch import filling
from lightning_bio.lidar.plot_metrics import as_heights
from lightning_bio.plots.covariates import Covariates
from lightning_bio.plots.inputs import Inputs
from lightning_bio.plots.plotset import PlotSet

if TYPE_CHECKING:
    from lightning_bio.models.model import Model

_COLUMNS, _LAYERS = 25, 3


def write_attributions(model: "Model", plots: PlotSet, folder: Path) -> pd.DataFrame:
    if not plots.table.find("path"):
        raise BioError(f"{plots.table.path} lists no clouds, so it has no points to attribute to.")
    names = [f"{safe_name(name)}.laz" for name in plots.ids]
    for name in names:
        check_output(folder / name)
    recipe, fields = plots.inputs.recipe, ["attribution"]
    if len(model.targets) > 1:
        fields = [f"attribution_{number}" for number in range(1, len(model.targets) + 1)]
    with filling(folder) as new:
        for row, path in enumerate(cloud_paths(plots.table)):
            cloud = read_cloud(path, recipe.units).without_noise()
            with reading(path):
                cloud = as_heights(cloud, recipe.normalise)
                shares = attribution(model, cloud, plots.subset([row]).covariates)
            added = dict(zip(fields, shares.T.astype(np.float32), strict=True))
            write_las(new / names[row], replace(cloud, attributes={**cloud.attributes, **added}))
    return pd.DataFrame({"id": plots.ids, "path": [str(folder / name) for name in names]})


def attribution(model: "Model", cloud: Cloud, covariates: Covariates) -> Floats:
    """(points, T) in the targets' units, for a cloud of heights and its plot's covariates."""
    _, box, counts = np.unique(_boxes(cloud.xyz), return_inverse=True, return_counts=True)

    def predict(flattened: int) -> Floats:
        inputs: Inputs = model.recipe.read_cloud(
            cloud.lowered(cloud.xyz[:, 2] * (box == flattened))
        )
        return model.estimate(inputs, covariates).prediction

    whole = predict(-1)
    losses = whole - np.vstack([predict(number) for number in range(len(counts))])
    return np.asarray((losses / counts[:, None])[box])


def _boxes(xyz: Floats) -> np.typing.NDArray[np.intp]:
    """About square columns, each cut into layers."""
    low, span = xyz[:, :2].min(axis=0), np.ptp(xyz[:, :2], axis=0) + 1e-6
    across = np.maximum(np.round(span / np.sqrt(span.prod() / _COLUMNS)), 1)
    column, row = ((xyz[:, :2] - low) / span * across).astype(np.intp).T
    top = max(float(np.quantile(xyz[:, 2], 0.99)), 1e-6)
    layer = (xyz[:, 2] / top * _LAYERS).astype(np.intp).clip(0, _LAYERS - 1)
    return np.asarray((column * int(across[1]) + row) * _LAYERS + layer)
