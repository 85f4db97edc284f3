"""Objects as a config names them, `{class_path: ..., init_args: ...}`, and which may be built.

Building one runs its class's code. So a class that a checkpoint names is built only if it is one
of a few known kinds, or if the user has named it too.
"""

import inspect
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from lightning_bio.errors import BioError, listing

_HARMLESS = re.compile(
    r"lightning_bio\.(tasks\.\w+Task|data\.\w+DataModule|nn\.encoders\.[A-Z]\w+)"
    r"|torch\.nn\.\w+Loss"
    r"|sklearn\.(cross_decomposition|dummy|ensemble|gaussian_process|kernel_ridge|linear_model"
    r"|neighbors|neural_network|svm|tree)\.[A-Z]\w+"
)
_UNUSED_ARGUMENTS = ("size_average", "reduce")  # of torch's losses
_OF_TORCH = ("training", "_parameters", "_buffers")  # a module's state, which is no setting


class Trusted(dict[str, Any]):
    """A blueprint that came from the user. No file can hold this class."""


def is_blueprint(value: object) -> bool:
    return isinstance(value, Mapping) and "class_path" in value


def trusted(blueprint: Any, names: Collection[str]) -> Any:
    """A stored blueprint, as trusted if the user has named each class in it that needs that."""
    if is_blueprint(blueprint) and set(foreign_classes(blueprint)) <= set(names):
        return Trusted(blueprint)
    return blueprint


def foreign_classes(value: Any) -> Iterator[str]:
    """The class paths anywhere in it that are built only on the user's word."""
    if is_blueprint(value) and not _HARMLESS.fullmatch(str(value["class_path"])):
        yield str(value["class_path"])
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from foreign_classes(item)


def build(blueprint: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
    """A new object, from these arguments and the blueprint's own."""
    if not isinstance(blueprint, Trusted) and (foreign := list(foreign_classes(blueprint))):
        raise BioError(
            f"it names {listing(foreign)}, which is not in lightning_bio and is not imported on a "
            "file's word. If you trust that code, name it in --trust."
        )
    if blueprint.get("init_args", {}) is None:
        raise BioError(
            f"its {blueprint['class_path']} was passed as an object whose arguments are not known. "
            "Pass such an object again, or keep each argument as an attribute of the same name."
        )
    arguments = {**blueprint.get("init_args", {}), **blueprint.get("dict_kwargs", {})}
    own = {name: built(value) for name, value in arguments.items() if name not in kwargs}
    kind = import_class(blueprint["class_path"])
    for name, parameter in inspect.signature(kind).parameters.items():
        if isinstance(parameter.default, tuple) and isinstance(own.get(name), list):
            own[name] = tuple(own[name])  # which a file holds as a list
    return kind(*args, **own, **kwargs)


def built(value: Any) -> Any:
    """A user's setting with each blueprint in it built anew. Objects stay the caller's own."""
    if is_blueprint(value):
        return build(Trusted(value))
    if isinstance(value, list):
        return [built(item) for item in value]
    return {key: built(item) for key, item in value.items()} if type(value) is dict else value


def blueprint_of(instance: Any) -> Any:
    """Its arguments are read from the attributes of their names.

    If those would not build the same again, they are None, and a digest tells it from others.
    """
    if instance is None or is_blueprint(instance):
        return instance
    try:
        return Trusted(_blueprint(instance))
    except (TypeError, AttributeError, ValueError):
        settings = [item for item in vars(instance).items() if item[0] not in _OF_TORCH]
        digest = sha256(repr((instance, settings)).encode()).hexdigest()[:12]
        return Trusted(class_path=class_path(instance), init_args=None, digest=digest)


def class_path(instance: object) -> str:
    """The public import path: `lightning_bio.data.WheatDataModule`, wherever that is defined."""
    kind, parts = type(instance), type(instance).__module__.split(".")
    packages = (".".join(parts[:end]) for end in range(1, len(parts)))
    public = (p for p in packages if vars(sys.modules[p]).get(kind.__name__) is kind)
    return f"{next(public, kind.__module__)}.{kind.__name__}"


def import_class(path: str) -> type[Any]:
    module, _, name = path.rpartition(".")
    try:
        with importing_from_working_folder(enabled=not _HARMLESS.fullmatch(path)):
            kind = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BioError(
            f"{path} cannot be imported ({error}). Install its package, or put its file in the "
            "working folder or on PYTHONPATH."
        ) from error
    if not isinstance(kind, type):
        raise BioError(f"{path} is not a class.")
    return kind


@contextmanager
def importing_from_working_folder(enabled: bool = True) -> Iterator[None]:
    """So that a config can name a class in a file beside it. Installed packages come first."""
    added = [str(Path.cwd())] if enabled else []
    sys.path += added
    try:
        yield
    finally:
        for folder in added:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def _as_data(value: Any) -> Any:
    """Built-in types and blueprints only."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_as_data(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_data(item) for key, item in value.items()}
    if hasattr(value, "get_params"):  # an estimator within another, as in a Pipeline
        return _blueprint(value)
    raise TypeError(f"a {type(value).__name__} cannot be written down")


def _blueprint(instance: Any) -> dict[str, Any]:
    arguments = _arguments(instance)
    written = _as_data(arguments)
    # An attribute may hold its argument converted, which building it again would convert twice.
    if written != _as_data(_arguments(type(instance)(**deepcopy(arguments)))):
        raise ValueError("its attributes are not its arguments")
    return {"class_path": class_path(instance), "init_args": written}


def _arguments(instance: Any) -> dict[str, Any]:
    return {
        name: getattr(instance, name)
        for name, parameter in inspect.signature(type(instance)).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and name not in _UNUSED_ARGUMENTS
    }
