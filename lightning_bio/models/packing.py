"""Dataclasses as dictionaries of arrays and built-in types, which is all that a file may hold."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from inspect import isabstract
from pathlib import Path
from pkgutil import resolve_name
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from lightning_bio.errors import BioError

UNSTORED = {"stored": False}  # the metadata of a field that `pack` leaves out

# The classes that a file may name, where a field can hold one of several. The names never change.
_CLASSES = {
    "MetricRecipe": "lightning_bio.inputs.metrics:MetricRecipe",
    "PointRecipe": "lightning_bio.inputs.points:PointRecipe",
    "CanopyRecipe": "lightning_bio.nn.canopy.recipe:CanopyRecipe",
    "TableRegressor": "lightning_bio.models.regressor:TableRegressor",
    "NetworkRegressor": "lightning_bio.nn.regressor:NetworkRegressor",
    "EncodedMLR": "lightning_bio.regressors.encoded_mlr:EncodedMLR",
    "Ensemble": "lightning_bio.regressors.ensemble:Ensemble",
    "ForestBlend": "lightning_bio.regressors.forest_blend:ForestBlend",
    "ScikitLearn": "lightning_bio.regressors.scikit_learn:ScikitLearn",
}
_NAMES = {path: name for name, path in _CLASSES.items()}


def pack(value: Any) -> Any:
    """Dataclasses become dictionaries, tuples lists, and paths absolute."""
    if is_dataclass(value):
        stored = [field.name for field in fields(value) if field.metadata != UNSTORED]
        name = _NAMES.get(f"{type(value).__module__}:{type(value).__name__}")
        return ({"class": name} if name else {}) | {n: pack(getattr(value, n)) for n in stored}
    if isinstance(value, Mapping):
        return {key: pack(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [pack(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return str(value.expanduser().resolve()) if isinstance(value, Path) else value


def unpack(kind: Any, value: Any, other: type | None = None) -> Any:
    """Undo `pack`. Classes come from annotations and from the list above, never from elsewhere.

    `other` is the class to build where neither names one, such as a user's own predictor.
    """
    origin = get_origin(kind)
    if value is None or kind is Any or origin is dict:
        return value
    if origin in (UnionType, Union):
        return unpack(get_args(kind)[0], value, other)
    if origin in (list, tuple):
        return origin(unpack(get_args(kind)[0], item, other) for item in value)
    if not isinstance(value, dict):
        return value
    if "class" in value:
        kind = resolve_name(_CLASSES[value["class"]])
    elif not is_dataclass(kind) or isabstract(kind):
        if other is None:
            raise BioError(
                "its regressor is not one of lightning_bio's: name its class in --trust."
            )
        kind = other
    hints = get_type_hints(kind)
    return kind(**{n: unpack(hints[n], item, other) for n, item in value.items() if n != "class"})


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """The same nest of dictionaries and lists, with all else changed."""
    if isinstance(value, dict):
        return {key: map_leaves(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(change, item) for item in value]
    return change(value)


def with_arrays(packed: Any) -> Any:
    """A checkpoint holds tensors where `pack` gave arrays."""
    return map_leaves(lambda leaf: leaf.cpu().numpy() if hasattr(leaf, "numpy") else leaf, packed)
