"""`bio check`, which imports torch only if it is given a model."""

import argparse
from pathlib import Path

from jsonargparse import ArgumentParser

from lightning_bio.errors import raise_problems
from lightning_bio.workflows.check import Reading, check

_MODEL_OPTIONS = ("-c", "--config", "--ckpt_path")


def run(command: str, job: str, args: list[str]) -> None:
    with_model = any(arg.partition("=")[0] in _MODEL_OPTIONS for arg in args)
    epilog = "With --config or --ckpt_path, it takes the options of `bio fit` and runs its checks."
    parser = (argparse.ArgumentParser if with_model else ArgumentParser)(
        prog=f"bio {command}", description=job, epilog=epilog, allow_abbrev=False
    )
    parser.add_argument("--out", type=Path, default=Path("check.png"), help="The picture to write.")
    if with_model:
        from lightning_bio.cli.parsing import ModelCLI
        from lightning_bio.training.trainer import quiet_lightning
        from lightning_bio.workflows.check_fit import check_fit

        own, rest = parser.parse_known_args(args)
        # The path is the one word that is neither an option nor an option's value.
        rest = [
            f"--data.path={word}"
            if word[:1] != "-" and (before[:1] != "-" or "=" in before)
            else word
            for before, word in zip(["", *rest], rest, strict=False)
        ]
        with quiet_lightning():
            cli = ModelCLI(command, job, rest)
        findings = check_fit(cli.model, cli.data, cli.settings, own.out)
    else:
        parser.add_argument("path", type=Path, help="A file or a folder.")
        parser.add_argument("--data", type=Reading, default=Reading())
        own = parser.parse_args(args)
        findings = check(own.path, Reading(**vars(own.data)), own.out)
    print(findings)
    raise_problems(findings.problems)
