"""FUSION's metrics for every cell of a survey."""

import numpy as np
import pandas as pd

from lightning_bio.geometry.cells import CellSize
from lightning_bio.geometry.cloud import Cloud, Floats
from lightning_bio.lidar.metric_names import AREA
from lightning_bio.lidar.plot_metrics import MetricSettings
from lightning_bio.survey.heights import Heights, cells_of
from lightning_bio.survey.regions import Damage


def survey_metrics(heights: Heights, cell: CellSize, settings: MetricSettings) -> pd.DataFrame:
    """A row for each cell that holds a point, from the north-west, with its centre's x and y."""
    whole, blocks = heights.blocks(cell)

    def measure(number: int, cloud: Cloud, damage: list[Damage]) -> Floats:
        block = blocks[number]
        cloud, cells = cells_of(block, cloud, damage)
        filled = np.bincount(cells, minlength=block.count) > 0
        centres = (block.centres / heights.survey.unit).round(3)
        return np.hstack([centres, settings.measure(cloud, cells, block.count)])[filled]

    boxes = np.array([block.box for block in blocks])
    rows = np.vstack([rows for _, rows in heights.each(measure, boxes, settings.attributes)])
    rows = rows[np.lexsort((rows[:, 0], -rows[:, 1]))]
    table = pd.DataFrame(rows, columns=["x", "y", *settings.names], copy=False)
    table.insert(0, "FileTitle", [f"{x:.12g}_{y:.12g}" for x, y in rows[:, :2].tolist()])
    table.insert(3, AREA, whole.size.prod())
    return table
