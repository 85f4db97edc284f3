"""The stand attributes of each plot."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.trees.stems import Stems

log = logging.getLogger(__name__)

_TOP_STEMS = 100  # a hectare
_DENSEST = 250  # m2/ha, as the median of the plots; few forests have 100


def per_hectare(
    stems: Stems, factors: Floats, heights: Floats, amounts: Mapping[str, Floats], ids: list[str]
) -> pd.DataFrame:
    """A row for each id. `amounts` are for each stem, and are summed under their names."""
    each = pd.DataFrame({"stems": 1.0, "basal_area": stems.basal_area, **amounts})
    sums = each.mul(factors, axis=0).groupby(stems.plot).sum()
    if (usual := sums["basal_area"].median()) > _DENSEST:
        raise BioError(
            f"{stems.table.path}: the usual plot has a basal area of {usual:.0f} m2/ha, which no "
            f"forest has. Correct the unit of {stems.size_column}, or the plots' size."
        )
    plots = sums.reindex(ids, fill_value=0.0)
    plots.insert(2, "qmd", 200 * np.sqrt(plots["basal_area"] / plots["stems"] / np.pi))
    if stems.height_column:
        top = _top_heights(stems, factors, heights).reindex(ids)
        if len(unknown := top.index[top.isna() & (plots["stems"] > 0)]):
            log.warning("Too few measured heights for a top height: %s.", listing(unknown))
        plots.insert(3, "top_height", top)
    return plots


def _top_heights(stems: Stems, factors: Floats, heights: Floats) -> "pd.Series[float]":
    """For the plots that have a measured height, as other plots' say little of theirs."""
    tops = {
        plot: _top_height(stems.diameter[rows], factors[rows], heights[rows])
        for plot, rows in pd.Series(factors).groupby(stems.plot).indices.items()
        if np.isfinite(stems.height[rows]).any() and factors[rows].any()
    }
    return pd.Series(tops, dtype=float)


def _top_height(diameters: Floats, factors: Floats, heights: Floats) -> float:
    """The mean height of the 100 thickest stems a hectare. Equal stems share the last places."""
    rank = np.unique(-diameters, return_inverse=True)[1]
    stems = np.bincount(rank, factors)
    places = np.clip(_TOP_STEMS - (stems.cumsum() - stems), 0, stems)
    is_top = places[rank] > 1e-9
    weights = factors[is_top] * places[rank[is_top]] / stems[rank[is_top]]
    return float(np.average(heights[is_top], weights=weights))
