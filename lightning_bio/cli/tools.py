"""The commands that need no model. Each is one function, whose signature gives its options."""

import logging
from pkgutil import resolve_name

from jsonargparse import ArgumentParser

log = logging.getLogger(__name__)

_FUNCTIONS = {"simulate": "lightning_bio.simulation.trials:simulate"}


def run(command: str, job: str, args: list[str]) -> None:
    function = resolve_name(_FUNCTIONS[command])
    parser = ArgumentParser(prog=f"bio {command}", description=job)
    parser.add_function_arguments(function, as_positional=True)
    function(**parser.parse_args(args).as_dict())
