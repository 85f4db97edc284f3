"""The Galician paper's experiment, on any tables."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from lightning_bio.data.base import PlotDataModule
from lightning_bio.errors import BioError
from lightning_bio.runs.directory import Run
from lightning_bio.tasks.autoencoder_mlr import AutoencoderMLRTask
from lightning_bio.tasks.regression import RegressionTask
from lightning_bio.training.settings import Settings
from lightning_bio.workflows.compare import Comparison, compare
from lightning_bio.workflows.crossval import crossval

log = logging.getLogger(__name__)


def experiment(
    model: RegressionTask,
    data: PlotDataModule,
    tables: Sequence[str | Path],
    targets: Sequence[str],
    settings: Settings | None = None,
    run_dir: str | Path | None = None,
    n_folds: int = 5,
    repeats: int | None = None,
) -> Comparison:
    """Cross-validate plain MLR and this model on each target of each table, and compare them.

    `data` gives every other data setting. A table need not have all the targets.
    """
    settings = settings or Settings()
    methods = {"mlr": AutoencoderMLRTask(autoencoder=False), "model": model}
    datasets = []
    for table, target in product(tables, targets):
        dataset = replace(data, path=table, target=target)
        if dataset.read(labelled=False).table.find(target):
            dataset.load(
                methods["mlr"].input_spec
            )  # every mistake shows before the first run starts
            datasets.append(dataset)
        else:
            log.warning("%s has no %s, so that pair is skipped.", table, target)
    if unknown := set(targets) - {str(dataset.target) for dataset in datasets}:
        raise BioError(f"no table has the column {', '.join(sorted(unknown))}.")
    folder, runs = Run.at(run_dir, "experiment", settings.runs_folder).path, []
    for (number, dataset), (name, method) in product(enumerate(datasets, 1), methods.items()):
        label = re.sub(r"\W+", "-", f"{number:02} {dataset.source().stem} {dataset.target} {name}")
        runs.append(
            crossval(
                method, dataset, settings, folder / label, n_folds=n_folds, repeats=repeats
            ).path
        )
    comparison = compare(runs, folder / "comparison.html")
    log.info("Comparison: %s", folder / "comparison.html")
    return comparison
