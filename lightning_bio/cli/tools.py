"""The commands that need no config. Each is one function, whose signature gives its options."""

from pathlib import Path
from pkgutil import resolve_name

from jsonargparse import ArgumentParser

_FUNCTIONS = {
    "compare": "lightning_bio.workflows.compare:compare",
    "extract": "lightning_bio.workflows.extract:extract",
    "poses": "lightning_bio.workflows.poses:poses",
    "metrics": "lightning_bio.workflows.metrics:metrics",
    "simulate": "lightning_bio.simulation.trials:simulate",
}
# Lists that the shell passes as separate words.
_WORDS = {
    "compare": ("runs", "Run directories. The first run, or its method, is the reference."),
    "metrics": ("paths", "Clouds, folders of clouds, or manifests, whose other columns are kept."),
}
_REQUIRED = {
    "extract": {
        "ckpt_path": "A NeFF checkpoint, or its run directory.",
        "out": "A new .ply or .laz file; with --plots, a new folder.",
    },
    "metrics": {"out": "The CSV file to write."},
    "poses": {"out": "The scene's folder."},
}


def run(command: str, job: str, args: list[str]) -> None:
    function = resolve_name(_FUNCTIONS[command])
    parser, own = ArgumentParser(prog=f"bio {command}", description=job), set()
    if command in _WORDS:
        name, help_ = _WORDS[command]
        own.add(parser.add_argument(name, nargs="+", help=help_).dest)
    for name, help_ in _REQUIRED.get(command, {}).items():
        own.add(parser.add_argument(f"--{name}", type=Path, required=True, help=help_).dest)
    parser.add_function_arguments(function, as_positional=True, skip=own)
    result = function(**parser.parse_args(args).as_dict())
    if command == "compare":
        print(result)
