"""Fitted statistics and settings as tensors and built-in types, all that a checkpoint may hold."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import torch


def pack(value: Any) -> Any:
    """Dataclasses become dicts, arrays tensors, and paths absolute."""
    if is_dataclass(value):
        return {field.name: pack(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: pack(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [pack(item) for item in value]
    if isinstance(value, np.ndarray):
        return torch.tensor(value)
    if isinstance(value, np.generic):
        return value.item()
    return str(value.expanduser().resolve()) if isinstance(value, Path) else value


def unpack(kind: Any, value: Any) -> Any:
    """Undo `pack`. Classes come from the annotations of `kind`, never from the stored value."""
    if isinstance(value, torch.Tensor):
        return value.cpu().numpy()
    if value is not None and get_origin(kind) is UnionType:
        return unpack(get_args(kind)[0], value)
    if get_origin(kind) is list:
        return [unpack(get_args(kind)[0], item) for item in value]
    if isinstance(kind, type) and is_dataclass(kind) and value is not None:
        hints = get_type_hints(kind)
        return kind(**{name: unpack(hints[name], item) for name, item in value.items()})
    return value


def class_path(instance: object) -> str:
    """The public import path: `lightning_bio.data.WheatDataModule`, wherever that is defined."""
    kind = type(instance)
    package = kind.__module__.rpartition(".")[0]
    module = package if package.startswith("lightning_bio.") else kind.__module__
    return f"{module}.{kind.__name__}"


def describe_data(data: Any) -> dict[str, Any]:
    """A DataModule as a config section that works from any working directory."""
    given = {name: pack(data).get(name) for name in ("path", "labels", "plots")}
    paths = {name: Path(path) for name, path in given.items() if path}
    return {"class_path": class_path(data), "init_args": pack(data) | pack(paths)}
