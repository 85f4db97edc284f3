"""Plots like those of the Galician paper (García-Gutiérrez et al., 2016)."""

from dataclasses import dataclass

from lightning_bio.data.tables import TableDataModule
from lightning_bio.inputs.features import find_features, recognised_features
from lightning_bio.lidar.metric_names import metric_names
from lightning_bio.lidar.plot_metrics import MetricSettings
from lightning_bio.plots.plotset import PlotSet


@dataclass(kw_only=True, eq=False)
class GalicianDataModule(TableDataModule):
    """A metrics table from which, by default, the paper's 48 predictors are taken."""

    target: str | list[str] = "Wabg"

    how_to_get = (
        "the Galician plots (Trabada and Guitiriz) are not public, so bring your own.\n"
        "  Set --data.path to a FUSION CloudMetrics table (CSV or Excel, a row per plot) or to a\n"
        "  manifest of clouds, and --data.target to a measured column, such as the paper's Wabg,\n"
        "  Wcr, Wst, G, Hd, Hm or V. Measurements in a second table go in --data.labels."
    )

    def choose_features(self, plots: PlotSet) -> tuple[list[str], list[str]]:
        if self.features is not None:
            return super().choose_features(plots)
        recorded = MetricSettings.from_table(plots.table)
        names = metric_names(recorded.min_height if recorded else self.min_height)
        papers = find_features(plots.table, names)
        return ([*filter(None, papers)], []) if all(papers) else recognised_features(plots)
