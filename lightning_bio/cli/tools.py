"""The commands that need no config. Each is one function, whose signature gives its options."""

from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from docstring_parser import parse
from jsonargparse import ArgumentParser


class _Tool(NamedTuple):
    function: str
    words: str | None = None  # a list that the shell passes as separate words
    required: tuple[str, ...] = ()  # paths that are given as options
    prints: bool = False


_TOOLS = {
    "compare": _Tool("workflows.compare:compare", "runs", prints=True),
    "estimate": _Tool("workflows.estimate:estimate", None, ("out",)),
    "extract": _Tool("workflows.extract:extract", None, ("ckpt_path", "out")),
    "map": _Tool("workflows.maps:map_survey", "tiles", ("ckpt_path", "out")),
    "metrics": _Tool("workflows.metrics:metrics", "paths", ("out",)),
    "plots": _Tool("workflows.plots:plots", "tiles", ("plots", "out")),
    "poses": _Tool("workflows.poses:poses", None, ("out",)),
    "simulate": _Tool("simulation.trials:simulate"),
    "trees": _Tool("workflows.trees:sum_trees", None, ("plots", "out")),
}


def run(command: str, job: str, args: list[str]) -> None:
    tool = _TOOLS[command]
    function = resolve_name(f"lightning_bio.{tool.function}")
    helps = {part.arg_name: part.description for part in parse(function.__doc__).params}
    parser = ArgumentParser(prog=f"bio {command}", description=job)
    if tool.words:
        parser.add_argument(tool.words, nargs="+", help=helps[tool.words])
    for name in tool.required:
        parser.add_argument(f"--{name}", type=Path, required=True, help=helps[name])
    own: set[str | int] = {*filter(None, [tool.words]), *tool.required}
    parser.add_function_arguments(function, as_positional=True, skip=own)
    result = function(**parser.parse_args(args).as_dict())
    if tool.prints:
        print(result)
