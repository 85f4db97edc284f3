"""What every labelled dataset shares: its table of plots, its split and its loaders."""

import logging
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, Dataset

from lightning_bio.data.batches import Batch, Movable, Shuffle, ignore_stop_signals
from lightning_bio.data.source import SourceDataModule
from lightning_bio.errors import BioError, raise_problems
from lightning_bio.geometry.cloud import Floats
from lightning_bio.inventory.columns import Columns, Note
from lightning_bio.inventory.plots import Plots
from lightning_bio.io.files import short_hash
from lightning_bio.io.table import Table
from lightning_bio.stats.linear import Linear
from lightning_bio.stats.metric_names import AREA
from lightning_bio.stats.splits import Indices, Split, assign_folds, hold_out

log = logging.getLogger(__name__)

_FEWEST_TO_VALIDATE, _ENOUGH_TO_VALIDATE = 5, 400  # plots


@dataclass(kw_only=True, eq=False)
class PlotDataModule(SourceDataModule):
    """Plots with one measured value each.

    Args:
        labels: A second table with the measurements, joined to the plots by id.
        target: The column to predict.
        id: The column of unique ids. By default `id`, or else the file names.
        group: Plots that share this column's value are never split between training and
            scoring. By default a column named like `group`, `plot` or `plot_id`.
        strata: The column to break the scores down by. By default `date` or `stratum`.
        val_fraction: Share of the training plots kept for choosing the checkpoint and
            calibrating the intervals, unless a `split` column names them.
        test_fraction: Share of the plots held out for scoring, unless a `split` column names them.
        split_seed: Seed of the split, apart from the model's so that runs share their plots.
        batch_size: Plots per step on each device.
        num_workers: Processes that assemble batches. Cached plots seldom need any.
    """

    labels: str | Path | None = None
    target: str = "biomass"
    id: str | None = None
    group: str | None = None
    strata: str | None = None
    val_fraction: float = 0.15
    test_fraction: float = 0.2
    split_seed: int = 0
    batch_size: int = 4
    num_workers: int = 0

    drops_unlabelled: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.val_fraction < 1 and 0 <= self.test_fraction < 1):
            raise BioError(
                "--data.val_fraction and --data.test_fraction must be from 0 to under 1."
            )
        if self.batch_size < 1 or self.split_seed < 0:
            raise BioError(
                "--data.batch_size must be at least 1, and --data.split_seed at least 0."
            )
        self.plots: Plots
        self.notes: list[str] = []  # all that was left out or assumed, for the report
        self.fingerprints: list[str] = []  # of each plot's input, whatever the plot is called
        self.descriptors: Floats  # (plots, D) numbers that sum up each plot
        self.learnt_before: Indices = np.arange(0)  # by the run that is being fine-tuned
        self._said: set[str] = set()
        self._loaded: tuple[str, bool, object] | None = None
        self._split: Split | None = None

    @abstractmethod
    def read_table(self, path: Path, labelled: bool) -> Table:
        """One row per plot."""

    @abstractmethod
    def read_inputs(self, needs: object, labelled: bool) -> list[str]:
        """Set `fingerprints` and `descriptors`, and get ready for `inputs`. Returns problems."""

    @abstractmethod
    def inputs(self, plots: Sequence[int]) -> Movable:
        """The model's input for these plots."""

    @abstractmethod
    def baseline_features(self) -> Floats:
        """(plots, K) predictors of the report's baseline."""

    @property
    def baseline_name(self) -> str:
        return "height and volume regression"

    def fit_baseline(self, plots: Indices) -> Linear:
        return Linear.least_squares(self.baseline_features()[plots], self.plots.targets[plots])

    def footprint(self) -> list[float] | None:
        """The sides in metres of a rectangle like the usual plot, which is a map's cell."""
        table = self.plots.table
        area, radius = (_usual(table, name) for name in (AREA, "radius"))
        # An area that was measured on the points falls a little short of the circle's.
        if radius and (not area or 0.8 < area / (np.pi * radius**2) < 1.2):
            area = np.pi * radius**2
        return [area**0.5] * 2 if area else None

    def serves(self, loaded: object, needs: object) -> bool:
        """Whether what was loaded for one model's needs also meets another's."""
        return loaded == needs

    def has_target(self) -> bool:
        return self._read_plots(labelled=False, note=log.debug)[0].target_column is not None

    def load(self, needs: object, labelled: bool = True) -> None:
        self.notes, self._loaded, self._split = [], None, None
        self.plots, problems = self._read_plots(labelled, self.note)
        raise_problems(problems + self.read_inputs(needs, labelled))
        self._loaded = (repr(self), labelled, needs)
        if self.simulated:
            self.note("These data are simulated.")

    @property
    def split(self) -> Split:
        self._split = self._split or self.make_split()
        return self._split

    @property
    def split_by(self) -> str:
        return self.plots.group_column or "row, as there is no --data.group"

    @contextmanager
    def using(self, split: Split) -> Iterator[None]:
        """Serve another split for a while, such as one fold's."""
        before, self._split = self._split, split
        try:
            yield
        finally:
            self._split = before

    def make_split(self, test: Indices | None = None) -> Split:
        """Divide the plots as the `split` column says, or by group. `test` overrules both."""
        rest, parts, groups = np.arange(len(self.plots)), self.plots.parts, self.groups
        val = rest[:0]
        if test is None and parts is not None:
            val, test = np.flatnonzero(parts == "val"), np.flatnonzero(parts == "test")
            test = test if len(test) else None
        rest = np.setdiff1d(rest, val)
        if test is None:
            _, test = hold_out(rest, groups, self.test_fraction, self.split_seed)
        # By group, since a given split may have put a copy of a held-out plot among the rest.
        rest = rest[~np.isin(groups[rest], groups[test])]
        if not len(val):
            rest, val = hold_out(rest, groups, self.val_fraction, self.split_seed + 1)
        if len(rest) < 2:
            raise BioError(f"{self.source()}: the split leaves {len(rest)} plots to train on.")
        return Split(rest, val, test)

    def member_folds(self, members: int) -> Indices:
        """For each plot, the member of an ensemble that leaves it out of its training, or -1."""
        folds, train = np.full(len(self.plots), -1), self.split.train
        groups = self.groups[train]
        if members > 1 and len(set(groups)) > 2:
            folds[train] = assign_folds(groups, min(members, len(set(groups))), self.split_seed)
        return folds

    @property
    def groups(self) -> np.typing.NDArray[Any]:
        """The plots' groups, merged wherever a row copies another's input."""
        groups = self.plots.groups.copy()
        first: dict[object, int] = {}
        for plot, content in enumerate(self.copy_keys()):
            if content and (twin := first.setdefault(content, plot)) != plot:
                groups[groups == groups[plot]] = groups[twin]
        return groups

    def copy_keys(self) -> Sequence[object]:
        """For each plot, what only a copy of it shares; None if there is no such thing."""
        return self.fingerprints

    @property
    def simulated(self) -> bool:
        column = self.plots.table.find("simulated")
        marked = column and {"yes", "true"} & {c.lower() for c in self.plots.table.text(column)}
        return bool(marked) or super().simulated

    def digest(self, *more: Indices) -> str:
        """Changes when any plot's id, input, label, group or part does."""
        plots = self.plots
        parts = None if plots.parts is None else plots.parts.tolist()
        facts = (plots.ids.tolist(), plots.targets.tolist(), plots.groups.tolist(), parts)
        return short_hash((*facts, self.fingerprints, [indices.tolist() for indices in more]))

    def other_columns(self) -> pd.DataFrame:
        """The table's columns that predictions carry along."""
        plots = self.plots
        return plots.table.cells.drop(
            columns=[*filter(None, [plots.id_column, plots.target_column])]
        )

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
        if message not in self._said:
            self._said.add(message)
            log.warning(message)

    def setup(self, stage: str) -> None:
        """Loads for a plain Trainer. What a command has loaded is kept, with its split."""
        model = self.trainer.lightning_module if self.trainer else None
        needs, labelled = getattr(model, "needs", None), stage != "predict"
        if self._loaded:
            settings, with_labels, loaded = self._loaded
            if settings == repr(self) and with_labels >= labelled and self.serves(loaded, needs):
                return
        self.load(needs, labelled)

    def train_dataloader(self) -> DataLoader[int]:
        return self.loader(self.split.train, shuffle=True)

    def val_dataloader(self) -> DataLoader[int]:
        plots, trainer = self.split.val, self.trainer
        if not (trainer and trainer.state.fn == "fit"):
            return self.loader(plots)
        if not len(plots):
            # An ensemble validates on its training plots, each by the member that leaves it out.
            folds = self.member_folds(getattr(trainer.lightning_module, "members", 1))
            plots = np.argsort(folds, kind="stable")[np.sum(folds < 0) :]
            plots = plots[:: len(plots) // _ENOUGH_TO_VALIDATE + 1]
        # Plots that an earlier run has seen would make the intervals too narrow.
        new = plots[~np.isin(plots, self.learnt_before)]
        return self.loader(new if len(new) >= _FEWEST_TO_VALIDATE else plots)

    def test_dataloader(self) -> DataLoader[int]:
        return self.loader(self.split.test)

    def predict_dataloader(self) -> DataLoader[int]:
        return self.loader(np.arange(len(self.plots)))

    def loader(self, plots: Indices, shuffle: bool = False) -> DataLoader[int]:
        return DataLoader(
            cast(Dataset[int], plots.tolist()),
            batch_size=self.batch_size,
            sampler=self._shuffle(len(plots)) if shuffle else None,
            collate_fn=self.batch,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            worker_init_fn=ignore_stop_signals,
        )

    def batch(self, plots: Sequence[int]) -> Batch[Any]:
        rows = list(plots)
        descriptors, targets = map(torch.tensor, (self.descriptors[rows], self.plots.targets[rows]))
        return Batch(torch.tensor(rows), self.inputs(rows), descriptors, targets)

    def _shuffle(self, size: int) -> Shuffle:
        if (trainer := self.trainer) is None:
            return Shuffle(size, 1, 0, lambda: 0)
        progress = trainer.fit_loop.epoch_loop.batch_progress

        def done() -> int:
            return self.batch_size * progress.current.completed

        return Shuffle(size, trainer.world_size, trainer.global_rank, done)

    def _read_plots(self, labelled: bool, note: Note) -> tuple[Plots, list[str]]:
        names = (self.target, self.id, self.group, self.strata, self.labels)
        table = self.read_table(self.source(), labelled)
        return Columns(*names, self.drops_unlabelled).read(table, labelled, note)


def _usual(table: Table, name: str) -> float | None:
    values = table.numbers(column)[0] if (column := table.find(name)) else np.empty(0)
    return float(np.median(values[values > 0])) if (values > 0).any() else None
