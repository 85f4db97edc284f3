"""Fitting and cross-validation from Python, with the configs of the command line."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from lightning.pytorch.utilities.seed import isolate_rng

from lightning_bio.cli.parsing import ModelCLI
from lightning_bio.data import PlotDataModule
from lightning_bio.errors import BioError
from lightning_bio.io.files import as_paths
from lightning_bio.io.frames import Source
from lightning_bio.models.model import Model
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.runs.results import read_predictions
from lightning_bio.tasks import ForestTask, RegressionTask, ScikitLearnTask, TableTask
from lightning_bio.training.settings import Settings
from lightning_bio.training.trainer import quiet_lightning
from lightning_bio.workflows import crossval as crossval_workflow
from lightning_bio.workflows import fit as fit_workflow

# A config's name or path, or a list of them; a LightningModule; or a scikit-learn regressor.
Config = str | Path | Sequence[str | Path] | RegressionTask | Any
Section = Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class CrossValidation:
    scores: dict[str, Any]  # as in scores.json
    predictions: pd.DataFrame  # as in predictions.csv
    run_dir: Path | None


@isolate_rng()  # a run seeds the global generators, which are the caller's too
def fit(
    config: Config,
    plots: PlotSet | Source | None = None,
    run_dir: str | Path | None = None,
    **options: Any,
) -> Model:
    """Train on all the plots, but for any that a `split` column holds out.

    Args:
        config: Such as `"table.yaml"` or `["demo.yaml", "pointnet.yaml"]`; or a LightningModule
            of this package, or a scikit-learn regressor.
        plots: From `read_plots`; or what that takes, read as the config says.
        run_dir: A directory for the checkpoints, the report and W&B. Without it nothing is written.
        options: A config's sections, which overrule it: `model`, `data`, `trainer` and `wandb` as
            dictionaries that may hold objects; `optimizer`, `lr_scheduler`, `init_from`, `seed`.
    """
    options["data"] = {"test_fraction": 0, **options.get("data", {})}
    with _prepared("fit", config, plots, run_dir, **options) as (task, data, settings, folder):
        fit_workflow.fit(task, data, settings, folder)
    return deepcopy(task.fitted_model)  # so that training the module further leaves it as it is


@isolate_rng()
def crossval(
    config: Config,
    plots: PlotSet | Source | None = None,
    run_dir: str | Path | None = None,
    *,
    folds: Source | None = None,
    n_folds: int = 5,
    repeats: int | None = None,
    **options: Any,
) -> CrossValidation:
    """Repeated, grouped cross-validation. Every model gets the same folds of the same plots.

    Args:
        config: As for `fit`, and so are `plots`, `run_dir` and `options`.
        folds: A table of `id`, `fold` and optionally `repeat`, instead of drawing the folds.
        n_folds: Folds to draw.
        repeats: Times to draw them; by default 1 for a network, and 5 for a table model.
    """
    with _prepared("crossval", config, plots, run_dir, **options) as (task, data, settings, folder):
        run = crossval_workflow.crossval(task, data, settings, folder, folds, n_folds, repeats)
        frame = read_predictions(run.predictions)
        positions = pd.Index(data.plots.ids).get_indexer(pd.Index(frame["id"]))
        frame = data.plots.as_given(frame.set_axis(positions))
        return CrossValidation(run.scores, frame, None if run_dir is None else run.path)


@contextmanager
def _prepared(
    command: str,
    config: Config,
    plots: PlotSet | Source | None,
    run_dir: str | Path | None,
    *,
    model: Section = None,
    data: Section = None,
    trainer: Section = None,
    wandb: Section = None,
    optimizer: str | type | Section = None,
    lr_scheduler: str | type | Section = None,
    init_from: str | Path | None = None,
    seed: int | None = None,
    **unknown: Any,
) -> Iterator[tuple[RegressionTask, PlotDataModule, Settings, Path]]:
    """The model, its data, the settings and the run's directory."""
    if name := next(iter(unknown), None):
        raise BioError(
            f"there is no option `{name}`. Give it to `read_plots`, or within a section such as "
            f'`data={{"{name}": ...}}`.'
        )
    task = ScikitLearnTask(config) if hasattr(config, "get_params") else config
    if isinstance(task, RegressionTask):
        if model:
            raise BioError("`model` changes a config: give these arguments to the module itself.")
        configs = [_usual_config(task)]
    elif isinstance(config, str | Path | Sequence):
        task, configs = None, [str(path) for path in as_paths(config)]
    else:
        raise BioError(f"`config` must be a config's name or a model, not {type(config).__name__}.")
    plain = {
        "optimizer": _named(optimizer),
        "lr_scheduler": _named(lr_scheduler),
        "init_from": init_from and str(init_from),
        "seed_everything": None if seed is None else int(seed),
    }
    configs.append(json.dumps({name: value for name, value in plain.items() if value is not None}))
    objects = {
        "model": model or {},
        "data": {**_data_arguments(plots), **(data or {})},
        "trainer": trainer or {},
        "wandb": wandb or {},
    }
    with quiet_lightning():
        cli = ModelCLI(command, "", [f"--config={name}" for name in configs], objects)
    task, settings = task or cli.model, cli.settings
    if not isinstance(task, RegressionTask):
        raise BioError("this takes a model of plots. For NeFF, use `fit_field`.")
    if run_dir is not None:
        yield task, cli.data, settings, Path(run_dir)
        return
    with TemporaryDirectory() as folder:
        untracked = replace(settings, wandb=replace(settings.wandb, mode="disabled"))
        yield task, cli.data, untracked, Path(folder)


_OF_A_NETWORK = {
    "model": "lightning_bio.tasks.EnsembleTask",  # a stand-in, as the caller has the module
    "data": "lightning_bio.data.CloudDataModule",
    "trainer": {"max_epochs": 40},
}


def _usual_config(task: RegressionTask) -> str:
    if isinstance(task, ForestTask):
        return "forest.yaml"
    return "table.yaml" if isinstance(task, TableTask) else json.dumps(_OF_A_NETWORK)


def _data_arguments(plots: PlotSet | Source | None) -> dict[str, Any]:
    """A PlotSet's columns overrule the config's."""
    if isinstance(plots, PlotSet):
        return {"path": plots, **plots.columns.arguments, **plots.reading}
    return {} if plots is None else {"path": plots}


def _named(given: Any) -> Any:
    """A config can only name a class."""
    return f"{given.__module__}.{given.__name__}" if isinstance(given, type) else given
