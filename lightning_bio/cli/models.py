"""The commands that run a model."""

from lightning_bio.cli.parsing import ModelCLI
from lightning_bio.data import InventoryDataModule, SceneDataModule
from lightning_bio.errors import BioError
from lightning_bio.plots.columns import as_names
from lightning_bio.reports.pages import figure
from lightning_bio.runs.directory import Run
from lightning_bio.runs.report import scores_text
from lightning_bio.tasks import NeFFTask, PretrainTask
from lightning_bio.training.launch import is_main
from lightning_bio.training.trainer import build_trainer, quiet_lightning
from lightning_bio.workflows.chain import chain
from lightning_bio.workflows.crossval import crossval
from lightning_bio.workflows.evaluate import evaluate
from lightning_bio.workflows.experiment import experiment
from lightning_bio.workflows.extract import extract
from lightning_bio.workflows.fit import fit
from lightning_bio.workflows.fit_field import evaluate_field, fit_field
from lightning_bio.workflows.predict import predict
from lightning_bio.workflows.pretrain import pretrain


def run(command: str, job: str, args: list[str]) -> None:
    if command == "pretrain":
        args = ["--config", "pretrain.yaml", *args]
    with quiet_lightning():
        cli = ModelCLI(command, job, args)
    if not (cli.model.has_weights or is_main()):  # there is no work to share
        return
    if command == "pretrain" or isinstance(cli.model, PretrainTask):
        _run_pretraining(command, cli)
    elif command == "chain" or isinstance(cli.model, NeFFTask):
        _run_field(command, cli)
    elif (done := _run_plots(command, cli)) and is_main() and done.finished:
        print(f"\n{scores_text(done.scores)}\n\nReport: {done.report}")


def _run_plots(command: str, cli: ModelCLI) -> Run | None:
    model, data, settings, config = cli.model, cli.data, cli.settings, cli.config
    if command == "fit":
        return fit(model, data, settings, config.run_dir, config.ckpt_path)
    if command == "crossval":
        folds = {"folds": config.folds, "n_folds": config.n_folds, "repeats": config.repeats}
        return crossval(model, data, settings, config.run_dir, shard=config.shard, **folds)
    if command == "predict":
        predict(model, data, config.out, settings, config.attribution)
    elif command == "experiment":
        datasets = (config.tables or [data.source()], config.targets or as_names(data.target))
        folds = {"n_folds": config.n_folds, "repeats": config.repeats}
        print(experiment(model, data, *datasets, settings, config.run_dir, **folds))
    elif command == "validate":
        return evaluate(model, data, "val", settings, config.run_dir, config.ckpt_path)
    else:
        return evaluate(model, data, "test", settings, config.run_dir, config.ckpt_path)
    return None


def _run_pretraining(command: str, cli: ModelCLI) -> None:
    model, data = cli.model, cli.data
    if not (isinstance(model, PretrainTask) and isinstance(data, InventoryDataModule)):
        raise BioError("bio pretrain trains only the networks of pretrain.yaml.")
    if command != "pretrain":
        raise BioError("these are networks for `bio pretrain`. To fit plots, use forest.yaml.")
    weights = pretrain(model, data, cli.settings, cli.config.run_dir)
    if is_main():
        print(f"\nTo use them: bio fit --config forest.yaml --model.weights {weights}")


def _run_field(command: str, cli: ModelCLI) -> None:
    model, data, config = cli.model, cli.data, cli.config
    if not (isinstance(model, NeFFTask) and isinstance(data, SceneDataModule)):
        raise BioError("this takes NeFF and a scene: use --config neff.yaml.")
    if command == "chain":
        chain(model, data, config.out, cli.settings, config.shard)
    elif command == "predict":
        if is_main():
            with quiet_lightning():
                trainer = build_trainer(model, cli.settings, Run.at(None, command).path)
            extract(config.ckpt_path, config.out, device=str(trainer.strategy.root_device))
    elif command in ("validate", "test") or (command == "fit" and not config.ckpt_path):
        work = fit_field if command == "fit" else evaluate_field
        done = work(model, data, cli.settings, config.run_dir)
        if is_main():
            print(f"\nHeld-out PSNR: {figure(done.scores['psnr'])} dB\n\nReport: {done.report}")
    else:
        raise BioError("NeFF fits one scene at a time, and `fit` resumes it by its --run_dir.")
