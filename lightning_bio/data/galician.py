"""Plots like those of the Galician paper (García-Gutiérrez et al., 2016)."""

from dataclasses import dataclass

from lightning_bio.data.tables import TableDataModule
from lightning_bio.stats.metric_names import metric_names


@dataclass(kw_only=True, eq=False)
class GalicianDataModule(TableDataModule):
    """A metrics table from which, by default, the paper's 48 predictors are taken."""

    target: str = "Wabg"

    how_to_get = (
        "the Galician plots (Trabada and Guitiriz) are not public, so bring your own.\n"
        "  Set --data.path to a FUSION CloudMetrics table (CSV or Excel, a row per plot) or to a\n"
        "  manifest of clouds, and --data.target to a measured column, such as the paper's Wabg,\n"
        "  Wcr, Wst, G, Hd, Hm or V. Measurements in a second table go in --data.labels."
    )

    def default_features(self) -> list[str]:
        papers = [self.plots.table.find(name) for name in metric_names(self.min_height)]
        if self.features is None and all(papers):
            return [*filter(None, papers)]
        return super().default_features()
