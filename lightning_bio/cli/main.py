"""The `bio` command. Each subcommand imports only what it needs, so that help is instant."""

import argparse
import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from lightning_bio import __version__
from lightning_bio.errors import BioError, on_command_line
from lightning_bio.signals import REQUEUE, Stopped, on_stop_signals, stop
from lightning_bio.training.launch import is_main, requeue, slurm_job

COMMANDS = {
    "fit": ("models", "Train, then score the best checkpoint on the held-out plots"),
    "validate": ("models", "Score a checkpoint on its validation plots"),
    "test": ("models", "Score a checkpoint on plots that it has not seen"),
    "predict": ("models", "Predict for a table, a manifest, a folder or one cloud"),
    "crossval": ("models", "Repeated, grouped cross-validation"),
    "experiment": (
        "models",
        "The Galician paper's experiment: a model against MLR, on many tables",
    ),
    "pretrain": ("models", "Train the networks of forest.yaml anew, on simulated forests"),
    "compare": ("tools", "Runs side by side, with paired tests"),
    "check": ("check", "What is in a cloud, survey, table, manifest or scene, and what is wrong"),
    "metrics": ("tools", "FUSION's metrics, one row per cloud or per cell"),
    "trees": ("tools", "Sum a tree list to values per hectare for each plot"),
    "plots": ("tools", "Cut height-normalised plots out of a survey"),
    "map": ("tools", "A biomass map of a survey, and a figure per stand"),
    "estimate": ("tools", "Means and totals with 95% intervals, for stands and the whole area"),
    "poses": ("tools", "Camera poses in metres from drone photographs"),
    "extract": ("tools", "A NeFF surface with its features, whole or per plot"),
    "chain": ("models", "Poses, NeFF and plot surfaces for a folder of scenes"),
    "simulate": ("tools", "Write a simulated dataset with known biomass"),
}


def main(args: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="bio",
        usage="bio COMMAND [OPTIONS]",
        description="Estimate biomass from point clouds, metrics and photographs.\n\ncommands:\n"
        + "\n".join(f"  {name:12}{job}" for name, (_, job) in COMMANDS.items()),
        epilog="Try `bio fit --config demo.yaml`, or `bio COMMAND --help`.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    args = list(sys.argv[1:] if args is None else args)
    command = parser.parse_args(args[:1] or ["--help"]).command
    log, handler = logging.getLogger("lightning_bio"), logging.StreamHandler()
    log.addHandler(handler)
    try:
        with on_stop_signals(stop), on_command_line():
            log.setLevel(logging.INFO if is_main() else logging.ERROR)
            _run(command, args[1:])
    except (BioError, OSError) as error:
        with on_command_line():
            print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except Stopped as stopped:
        if not is_main():  # a failure here would have the launcher kill the main process
            return
        if stopped.number == REQUEUE and slurm_job():
            requeue()
        raise
    finally:
        log.removeHandler(handler)


def _run(command: str, args: list[str]) -> None:
    module, job = COMMANDS[command]
    if module == "models" or is_main():
        gc.disable()  # importing torch and Lightning makes a million objects and no garbage
        run = import_module(f"lightning_bio.cli.{module}").run
        gc.freeze()
        gc.enable()
        try:
            run(command, job, args)
        finally:
            gc.unfreeze()


def script() -> None:
    """`main` as a whole process. It ends without freeing torch's objects, which takes seconds."""
    status = 1

    @atexit.register  # first in, so it runs after the libraries' own handlers
    def leave() -> None:
        if _is_writing_a_file():  # such as a callback's, which only an ordinary exit completes
            return
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)

    try:
        main()
        status = 0
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else int(end.code is not None)
        raise


def _is_writing_a_file() -> bool:
    import psutil

    files = (file for file in psutil.Process().open_files() if file.fd not in (0, 1, 2))
    return any(getattr(file, "mode", None) != "r" for file in files)  # only Linux tells the mode
