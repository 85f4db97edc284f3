"""Lightning CLI, from configs and options to a model, its data and the run's settings."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from lightning_bio.blueprints import (
    Trusted,
    build,
    import_class,
    importing_from_working_folder,
    is_blueprint,
)
from lightning_bio.cli.configs import resolve_config
from lightning_bio.data.source import SourceDataModule
from lightning_bio.errors import BioError
from lightning_bio.io.files import short_hash
from lightning_bio.models.locating import warn_if_unfinished
from lightning_bio.models.storage import KEY
from lightning_bio.tasks import Checkpoint
from lightning_bio.tasks.base import Task
from lightning_bio.training.launch import slurm_job
from lightning_bio.training.settings import Settings, WandbOptions
from lightning_bio.training.trainer import DEFAULTS

_NEED_A_CHECKPOINT = ("validate", "test", "predict")


class ModelCLI(LightningCLI):
    """Parses one command. `objects` are arguments by section, from Python, and overrule all."""

    def __init__(
        self,
        command: str,
        job: str,
        args: list[str],
        objects: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self.command, self.args, self.objects = command, args, objects or {}
        super().__init__(
            Task,
            SourceDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            trainer_defaults=DEFAULTS,
            seed_everything_default=0,
            parser_kwargs={"prog": f"bio {command}", "description": job, "exit_on_error": False},
            run=False,
            load_from_checkpoint_support=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        def option(name: str, help_: str, kind: Any = str | None, default: Any = None) -> None:
            parser.add_argument(name, type=kind, default=default, help=help_)

        parser.add_argument("--wandb", type=WandbOptions, default=WandbOptions())
        if self.command not in (
            "chain",
            "experiment",
            "pretrain",
        ):  # any command takes a run's config.yaml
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
        elif self.command not in ("chain", "pretrain"):
            option("--ckpt_path", "A run directory, a checkpoint or a saved model.")
            option("--trust", "A class from elsewhere that it may import, or a list of them.")
        if self.command == "predict":
            parser.add_argument("--out", type=str, required=True, help="The CSV file to write.")
            option("--attribution", "A folder for the clouds, with each point's share as a field.")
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
        early.add_argument("--trust", type=yaml.safe_load, default=[])
        try:
            first, options = early.parse_known_args(self.args)
            self.checkpoint = (
                Checkpoint.read(first.ckpt_path, first.trust) if first.ckpt_path else None
            )
            stored = self.checkpoint.config() if self.checkpoint else {}
            options += [f"--ckpt_path={first.ckpt_path}"] if first.ckpt_path else []
            if not first.config and not any(o.startswith("--model") for o in options):
                self._check_has_model(stored, options)
            configs = [json.dumps(stored), *first.config] if stored else first.config
            with importing_from_working_folder():
                self.config = parser.parse_args([*(f"--config={c}" for c in configs), *options])
                self.sections = yaml.safe_load(parser.dump(self.config, skip_unset=False))
        except argparse.ArgumentError as error:
            raise BioError(f"{error}\nSee bio {self.command} --help.") from error
        if self.command in _NEED_A_CHECKPOINT and not self.config.ckpt_path:
            raise BioError(f"bio {self.command} needs a trained model: set --ckpt_path.")
        if not 0 <= self.config.seed_everything < 2**31:
            raise BioError("--seed_everything must be from 0 to 2147483647.")
        if self.checkpoint is None and self.config.get("ckpt_path"):  # a config named it
            self.checkpoint = Checkpoint.read(self.config.ckpt_path, first.trust)

    def instantiate_classes(self) -> None:
        """Each workflow builds its own trainers, so theirs stays a dictionary."""
        sections, checkpoint = self.sections, self.checkpoint
        self.model = self._build("model", self._components(sections["model"]))
        self.data = self._build("data", self._stale_data_arguments())
        self.settings = Settings(
            trainer=sections["trainer"] | self.objects.get("trainer", {}),
            seed=int(self.config.seed_everything),
            wandb=WandbOptions(**sections["wandb"] | self.objects.get("wandb", {})),
            init_from=sections.get("init_from"),
            optimizer=sections.get("optimizer"),
            lr_scheduler=sections.get("lr_scheduler"),
        )
        if "run_dir" in sections and not sections["run_dir"] and (job := slurm_job()):
            # A requeued job, and each shard of an array, must arrive at the same directory.
            name = f"slurm{job}-{self.command}-{short_hash(sections | {'shard': None})[:6]}"
            self.config.run_dir = str(Path(self.settings.runs_folder or "runs", name))
        if checkpoint and self.command != "fit":
            warn_if_unfinished(self.config.ckpt_path)
            checkpoint.restore(self.model, free=("loss",))
            self._check_measured_alike(checkpoint)

    def _build(self, name: str, arguments: Mapping[str, Any]) -> Any:
        try:
            return build(
                Trusted(self.sections[name]), **{**arguments, **self.objects.get(name, {})}
            )
        except (TypeError, ValueError) as error:
            raise BioError(f"the {name}'s arguments: {error}") from error
        except BioError as error:
            if self.checkpoint is None:
                raise
            raise BioError(f"{self.checkpoint.path}: {error}") from error

    def _components(self, section: Mapping[str, Any]) -> dict[str, Any]:
        """They stay blueprints: the user's, or else the checkpoint's, which may lack trust."""
        given, stored = (
            section.get("init_args", {}),
            self.checkpoint and self.checkpoint.components(),
        )
        return {
            name: Trusted(given[name])
            if is_blueprint(given.get(name))
            else (stored or {}).get(name)
            for name in getattr(import_class(section["class_path"]), "components", ())
        }

    def _stale_data_arguments(self) -> dict[str, None]:
        if self.checkpoint is None:
            return {}
        given, stored = self.sections["data"]["init_args"], self.checkpoint.contents[KEY]["data"]
        stale = self.checkpoint.stale_data_arguments(given.get("path"))
        return {name: None for name in stale if given.get(name) == stored["init_args"][name]}

    def _check_measured_alike(self, checkpoint: Checkpoint) -> None:
        stored = checkpoint.contents[KEY]["data"]["init_args"]
        if "min_height" in stored and getattr(self.data, "min_height", 0) != stored["min_height"]:
            raise BioError(
                f"{checkpoint.path}: --data.min_height is {self.data.min_height}, but it was "
                f"trained with {stored['min_height']}. Drop the option, or train anew."
            )

    def _check_has_model(self, stored: Mapping[str, Any], options: list[str]) -> None:
        if "model" in stored or any(o == "-h" or "help" in o or "--print" in o for o in options):
            return
        if self.checkpoint:
            self.checkpoint.model()  # which says why it cannot be built
        need = (
            "--ckpt_path" if self.command in _NEED_A_CHECKPOINT else "--config, such as demo.yaml"
        )
        raise BioError(f"bio {self.command} needs a model: set {need}.")
