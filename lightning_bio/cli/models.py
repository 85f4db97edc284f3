"""The commands that run a model, on Lightning CLI."""

import argparse
import json
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from lightning_bio.cli.configs import resolve_config
from lightning_bio.data import SceneDataModule
from lightning_bio.data.source import SourceDataModule
from lightning_bio.errors import BioError
from lightning_bio.io.files import short_hash
from lightning_bio.io.pages import figure
from lightning_bio.tasks import Checkpoint, NeFFTask
from lightning_bio.tasks.base import Task
from lightning_bio.training.launch import is_main, slurm_job
from lightning_bio.training.report import scores_text
from lightning_bio.training.settings import Settings, WandbOptions
from lightning_bio.training.trainer import DEFAULTS, quiet_lightning
from lightning_bio.workflows.chain import chain
from lightning_bio.workflows.crossval import crossval
from lightning_bio.workflows.evaluate import evaluate
from lightning_bio.workflows.experiment import experiment
from lightning_bio.workflows.extract import extract
from lightning_bio.workflows.fit import fit
from lightning_bio.workflows.fit_field import evaluate_field, fit_field
from lightning_bio.workflows.predict import predict

_NEED_A_CHECKPOINT = ("validate", "test", "predict")


def run(command: str, job: str, args: list[str]) -> None:
    with quiet_lightning():
        cli = ModelCLI(command, job, args)
    model, data, settings, config = cli.model, cli.data, cli.settings, cli.config
    if model.closed_form and not is_main():
        return
    if command == "chain" or isinstance(model, NeFFTask):
        _run_field(command, cli)
        return
    if command == "predict":
        predict(model, data, config.out, settings)
        return
    if command == "experiment":
        datasets = (config.tables or [data.source()], config.targets or [data.target])
        print(
            experiment(
                model, data, *datasets, settings, config.run_dir, config.n_folds, config.repeats
            )
        )
        return
    if command == "fit":
        done = fit(model, data, settings, config.run_dir, config.ckpt_path)
    elif command == "crossval":
        folds = (config.folds, config.n_folds, config.repeats)
        done = crossval(model, data, settings, config.run_dir, *folds, config.shard)
    else:
        stage = "val" if command == "validate" else "test"
        done = evaluate(model, data, stage, settings, config.run_dir, config.ckpt_path)  # type: ignore[arg-type]
    if is_main() and done.finished:
        print(f"\n{scores_text(done.scores)}\n\nReport: {done.report}")


def _run_field(command: str, cli: "ModelCLI") -> None:
    model, data, config = cli.model, cli.data, cli.config
    if not (isinstance(model, NeFFTask) and isinstance(data, SceneDataModule)):
        raise BioError("this takes NeFF and a scene: use --config neff.yaml.")
    if command == "chain":
        chain(model, data, config.out, cli.settings, config.shard)
    elif command == "predict":
        if is_main():
            extract(config.ckpt_path, config.out)
    elif command in ("validate", "test") or (command == "fit" and not config.ckpt_path):
        work = fit_field if command == "fit" else evaluate_field
        done = work(model, data, cli.settings, config.run_dir)
        if is_main():
            print(f"\nHeld-out PSNR: {figure(done.scores['psnr'])} dB\n\nReport: {done.report}")
    else:
        raise BioError("NeFF fits one scene at a time, and `fit` resumes it by its --run_dir.")


class ModelCLI(LightningCLI):
    """Parses one command into a model, its data and the run's settings."""

    def __init__(self, command: str, job: str, args: list[str]) -> None:
        self.command, self.args = command, args
        super().__init__(
            Task,
            SourceDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            trainer_defaults=DEFAULTS,
            seed_everything_default=0,
            parser_kwargs={"prog": f"bio {command}", "description": job, "exit_on_error": False},
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        def option(name: str, help_: str, kind: Any = str | None, default: Any = None) -> None:
            parser.add_argument(name, type=kind, default=default, help=help_)

        parser.add_argument("--wandb", type=WandbOptions, default=WandbOptions())
        if self.command not in ("chain", "experiment"):  # any command takes a run's config.yaml
            option("--init_from", "A run or checkpoint whose weights to fine-tune.")
        if self.command in ("crossval", "chain"):
            option("--shard", "I/N: do only this job's share of the work, of N jobs.")
        if self.command == "crossval":
            option("--folds", "A table of id, repeat and fold, instead of drawing the folds.")
        if self.command == "experiment":
            parser.add_argument("--tables", type=str, nargs="+", help="By default --data.path.")
            parser.add_argument("--targets", type=str, nargs="+", help="By default --data.target.")
        if self.command in ("crossval", "experiment"):
            option("--n_folds", "Folds to draw.", int, 5)
            option("--repeats", "Times to draw them; by default 1, or 5 for tables.", int | None)
        elif self.command != "chain":
            option("--ckpt_path", "A checkpoint, or a run directory for its best one.")
        if self.command == "predict":
            parser.add_argument("--out", type=str, required=True, help="The CSV file to write.")
        elif self.command == "chain":
            parser.add_argument(
                "--out", type=str, required=True, help="The folder for the results."
            )
        elif self.command != "check":
            option(
                "--run_dir", "By default a new directory under runs/. An unfinished run continues."
            )

    def parse_arguments(self, parser: LightningArgumentParser, _: Any) -> None:
        """Settings apply in this order: the checkpoint's, each config's, then the options."""
        early = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        early.add_argument("-c", "--config", action="append", default=[], type=resolve_config)
        early.add_argument("--ckpt_path")
        try:
            first, options = early.parse_known_args(self.args)
            self.checkpoint = Checkpoint.read(first.ckpt_path) if first.ckpt_path else None
            stored = self.checkpoint.config() if self.checkpoint else {}
            options += [f"--ckpt_path={first.ckpt_path}"] if first.ckpt_path else []
            configs = [json.dumps(stored), *first.config] if stored else first.config
            self._check_given(configs, options)
            self.config = parser.parse_args([*(f"--config={c}" for c in configs), *options])
        except argparse.ArgumentError as error:
            raise BioError(f"{error}\nSee bio {self.command} --help.") from error
        if self.command in _NEED_A_CHECKPOINT and not self.config.ckpt_path:
            raise BioError(f"bio {self.command} needs a trained model: set --ckpt_path.")
        if not 0 <= self.config.seed_everything < 2**31:
            raise BioError("--seed_everything must be from 0 to 2147483647.")
        if self.checkpoint and "data" in stored:
            given = self.config.data.init_args
            for name in self.checkpoint.stale_data_arguments(given.path):
                if given.get(name) == stored["data"]["init_args"][name]:
                    given.pop(name, None)

    def instantiate_classes(self) -> None:
        """Each workflow builds its own trainers, so theirs stays a dictionary."""
        dumped = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))
        sections = Namespace(model=self.config.model, data=self.config.data)
        try:
            built = self.parser.instantiate(sections)
        except ValueError as error:  # jsonargparse wraps whatever a constructor raises
            raise BioError(error.__cause__ or error) from error
        self.model, self.data = built.model, built.data
        seed = int(self.config.seed_everything)
        wandb = WandbOptions(**dumped["wandb"])
        self.settings = Settings(dumped["trainer"], seed, wandb, dumped.get("init_from"))
        if "run_dir" in dumped and not dumped["run_dir"] and (job := slurm_job()):
            # A requeued job, and each shard of an array, must arrive at the same directory.
            same = short_hash(dumped | {"shard": None})[:6]
            self.config.run_dir = f"runs/slurm{job}-{self.command}-{same}"
        if self.command in (*_NEED_A_CHECKPOINT, "check") and self.config.ckpt_path:
            (self.checkpoint or Checkpoint.read(self.config.ckpt_path)).restore(self.model)

    def _check_given(self, configs: list[str], options: list[str]) -> None:
        asks = any(
            o == "-h" or "help" in o or o.startswith(("--model", "--print")) for o in options
        )
        if not configs and not asks:
            need = (
                "--ckpt_path"
                if self.command in _NEED_A_CHECKPOINT
                else "--config, such as demo.yaml"
            )
            raise BioError(f"bio {self.command} needs a model: set {need}.")
