"""One row of LiDAR metrics per plot."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.inventory.features import (
    check_matched,
    choose_features,
    lists_clouds,
    read_features,
    settle_gaps,
)
from lightning_bio.io.clouds import Units, is_cloud
from lightning_bio.io.files import digest
from lightning_bio.io.manifest import read_manifest
from lightning_bio.io.table import Table, read_table, spelling
from lightning_bio.stats.linear import Linear
from lightning_bio.stats.metric_names import COVER, THINNED, is_metric, min_heights
from lightning_bio.stats.plot_metrics import MetricSettings, plot_metrics
from lightning_bio.stats.scaling import varying
from lightning_bio.stats.splits import Indices

log = logging.getLogger(__name__)

_TOP_MEAN_AND_COVER = (
    ("Elev P95", "Elev mean", COVER),
    ("zq95", "zmean", "p_1st_hmin"),
    ("zq95", "zmean", "pzabove2"),
)


@dataclass(frozen=True)
class TableNeeds:
    """A trained model's predictors. An untrained one takes those that the data offer."""

    features: tuple[str, ...] | None = None


@dataclass(kw_only=True, eq=False)
class TableDataModule(PlotDataModule):
    """A table of metrics (CSV or Excel), or clouds from which FUSION's 48 are computed.

    Args:
        features: The predictors, as names or globs; `*` is every column but id, target and group.
            By default the columns with the names of FUSION's or lidR's metrics.
        min_height: For clouds: statistics are of the points above this height. Null keeps all.
        pulse_density: For clouds: thin them first to this many pulses per square metre.
        units: For clouds: the unit of those that do not state their own in a CRS.
        normalise: For clouds: subtract the ground first, if z is an elevation.
    """

    features: list[str] | None = None
    min_height: float | None = 2.0
    pulse_density: float | None = None
    units: Units = "m"
    normalise: bool = False
    val_fraction: float = 0.0
    batch_size: int = 65536

    how_to_get = (
        "no data given: set --data.path to a table with a row of LiDAR metrics per plot, or to a "
        "manifest of clouds, and --data.target to the measured column."
    )
    drops_unlabelled = True

    def read_table(self, path: Path, labelled: bool) -> Table:
        if path.is_dir() or (path.is_file() and is_cloud(path)):
            return read_manifest(path)
        return read_table(path)

    def serves(self, loaded: object, needs: object) -> bool:
        return needs in (loaded, TableNeeds(self.feature_names))

    def read_inputs(self, needs: object, labelled: bool) -> list[str]:
        if not isinstance(needs, TableNeeds | None):
            raise BioError(f"{type(self).__name__} serves metrics, but this model needs clouds.")
        known = needs and needs.features
        if lists_clouds(self.plots.table, known or self.features):
            self._add_cloud_metrics()
        else:
            self._adopt_settings(trained=bool(known))
        if known and self.features:
            check_matched(known, self.features)
        names = known or self.default_features()
        x, problems = read_features(self.plots, names)
        if problems:
            return problems
        x = settle_gaps(x, names, self.plots, self.note)
        blank = np.isnan(x).all(axis=1)
        if blank.all():
            raise BioError(
                f"{self.source()}: no plot has any metrics. For crops, lower --data.min_height."
            )
        if blank.any():
            fate = "Left out" if labelled else "No prediction"
            self.note(f"{fate}, as all metrics are missing: {listing(self.plots.ids[blank])}.")
        if labelled:
            x, self.plots = x[~blank], self.plots.select(~blank)
        if known:
            self._check_present(x, names)
        else:
            x, names = self._without_idle_columns(x, names)
            log.info("%d predictors: %s", len(names), listing(names, most=60))
        self._note_gaps(x, names)
        self.feature_names, self.descriptors = tuple(names), x
        self.fingerprints = [digest(row.astype(np.float32).data) for row in x]
        return []

    def copy_keys(self) -> Sequence[object]:
        """Plots can have the same metrics by chance, and bare ones the same measurement too."""
        rows = zip(self.fingerprints, self.plots.targets, strict=True)
        return [(metrics, target) if target else None for metrics, target in rows]

    def default_features(self) -> list[str]:
        return choose_features(self.plots, self.features, self.note)

    def inputs(self, plots: Sequence[int]) -> Tensor:
        return torch.from_numpy(self.descriptors[list(plots)])

    def other_columns(self) -> pd.DataFrame:
        others = super().other_columns()
        used = {spelling(name) for name in self.feature_names}
        return others[[c for c in others.columns if spelling(c) not in used and not is_metric(c)]]

    @property
    def baseline_name(self) -> str:
        simplest = "regression on the best single predictor"
        return super().baseline_name if self._height_columns() else simplest

    def baseline_features(self) -> Floats:
        if columns := self._height_columns():
            top, mean, cover = self.descriptors[:, columns].T
            return np.column_stack([top, mean * cover])
        return self.descriptors

    def fit_baseline(self, plots: Indices) -> Linear:
        if self._height_columns():
            return super().fit_baseline(plots)
        return Linear.best_single(self.descriptors[plots], self.plots.targets[plots])

    def _height_columns(self) -> list[int]:
        position = {spelling(name): i for i, name in enumerate(self.feature_names)}
        spelt = ([spelling(name) for name in names] for names in _TOP_MEAN_AND_COVER)
        return next(
            ([position[n] for n in names] for names in spelt if set(names) <= set(position)), []
        )

    def _add_cloud_metrics(self) -> None:
        table = self.plots.table
        settings = MetricSettings(self.min_height, self.pulse_density, self.units, self.normalise)
        frame, notes = plot_metrics(table, self.plots.ids.tolist(), settings)
        for note in notes:
            self.note(note)
        cells = table.cells.join(frame.map(repr).astype(object))
        self.plots = replace(self.plots, table=replace(table, cells=cells))

    def _adopt_settings(self, trained: bool) -> None:
        """Take on how the table's metrics were made, so that a checkpoint measures clouds alike."""
        table = self.plots.table
        thinned = float(table.numbers(THINNED)[0][0]) if THINNED in table.cells else None
        if not trained:
            if heights := min_heights(table.cells.columns):
                self.min_height = max(filter(None, heights), default=heights[-1])
            self.pulse_density = self.pulse_density or thinned
        if trained and self.pulse_density and not thinned:
            self.note(
                f"The model is for {self.pulse_density:g} pulses per m2, but {table.path} is not "
                "marked as thinned. If its clouds are denser, give them instead."
            )
        elif thinned != self.pulse_density:
            raise BioError(
                f"{table.path} is of clouds thinned to {thinned or 'no set density'}, but "
                f"--data.pulse_density is {self.pulse_density}. Give the clouds instead."
            )

    def _check_present(self, x: Floats, names: Sequence[str]) -> None:
        """A bare plot has no intensities above the minimum height; any other must have them."""
        wooded = ~(x == 0).any(axis=1) & ~np.isnan(x).all(axis=1)
        absent = np.array(names)[np.isnan(x[wooded]).all(axis=0)]
        if wooded.any() and len(absent) > len(names) / 4:
            raise BioError(
                f"{self.source()} has no values for the predictors: {', '.join(absent)}."
            )

    def _without_idle_columns(self, x: Floats, names: Sequence[str]) -> tuple[Floats, list[str]]:
        if constant := [name for name, varies in zip(names, varying(x), strict=True) if not varies]:
            self.note(f"Not used, as they are constant or empty: {listing(constant)}.")
        twins = defaultdict(list)
        for column in np.flatnonzero(varying(x)).tolist():
            twins[x[:, column].tobytes()].append(column)
        if copies := [
            f"{names[i]} (= {names[same[0]]})" for same in twins.values() for i in same[1:]
        ]:
            self.note(f"Not used, as they repeat another column: {listing(copies)}.")
        kept = [same[0] for same in twins.values()]
        if not kept:
            raise BioError(
                f"{self.source()}: no predictor varies. For crops, lower --data.min_height."
            )
        if len(kept) >= len(x):
            self.note(f"There are more predictors ({len(kept)}) than plots ({len(x)}).")
        return x[:, kept], [names[column] for column in kept]

    def _note_gaps(self, x: Floats, names: Sequence[str]) -> None:
        gaps = np.isnan(x) & ~np.isnan(x).all(axis=1, keepdims=True)
        if gaps.any():
            self.note(
                f"{gaps.sum():,} missing values take the training mean, in the columns "
                f"{listing(np.array(names)[gaps.any(axis=0)], 8)} of the plots "
                f"{listing(self.plots.ids[gaps.any(axis=1)])}."
            )
