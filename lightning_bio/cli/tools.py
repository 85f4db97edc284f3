"""The commands that need no model. Each is one function, whose signature gives its options."""

from pathlib import Path
from pkgutil import resolve_name

from jsonargparse import ArgumentParser

_FUNCTIONS = {
    "compare": "lightning_bio.workflows.compare:compare",
    "metrics": "lightning_bio.workflows.metrics:metrics",
    "simulate": "lightning_bio.simulation.trials:simulate",
}
# Lists that the shell passes as separate words.
_WORDS = {
    "compare": ("runs", "Run directories. The first run, or its method, is the reference."),
    "metrics": ("paths", "Clouds, folders of clouds, or manifests, whose other columns are kept."),
}


def run(command: str, job: str, args: list[str]) -> None:
    function = resolve_name(_FUNCTIONS[command])
    parser, own = ArgumentParser(prog=f"bio {command}", description=job), set()
    if command in _WORDS:
        name, help_ = _WORDS[command]
        own.add(parser.add_argument(name, nargs="+", help=help_).dest)
    if command == "metrics":
        own.add(
            parser.add_argument("--out", type=Path, required=True, help="The CSV to write.").dest
        )
    parser.add_function_arguments(function, as_positional=True, skip=own)
    result = function(**parser.parse_args(args).as_dict())
    if command == "compare":
        print(result)
