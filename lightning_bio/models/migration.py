"""The one place where a checkpoint of an earlier format becomes one of today's."""

import re
from typing import Any

import numpy as np

from lightning_bio.geometry.canopy import Canopy
from lightning_bio.io.fields import field_name
from lightning_bio.lidar.metric_names import CANOPY_TOP, CANOPY_VOLUME, intensity_level
from lightning_bio.models.packing import with_arrays
from lightning_bio.models.storage import KEY

_PREDICTORS = {"AutoencoderMLRTask": "EncodedMLR", "EnsembleTask": "Ensemble"}
_SENSOR_COUNTS = ("intensity", "red", "green", "blue", "nir")
_MOST_TIMES_THE_MEAN = 8  # format 1 did not record the largest measurement


def migrate(checkpoint: dict[str, Any]) -> None:
    """Change a checkpoint's contents in place."""
    facts = checkpoint[KEY]
    if facts["format"] == 1:
        # Format 1 kept what was fitted among the weights. A field's scene is still there.
        if "training" in (checkpoint["state_dict"].get("_extra_state") or {}):
            state = with_arrays(checkpoint["state_dict"]["_extra_state"])
            facts["fitted"] = _fitted(facts, state["training"], state["fitted"])
            for key in checkpoint.keys() & {"state_dict", "current_model_state"}:
                weights = checkpoint[key].items()
                checkpoint[key] = {_renamed(n): w for n, w in weights if n != "_extra_state"}
        facts["format"] = 2


def _renamed(name: str) -> str:
    """All but the head became the encoder, and what had that name its Transformer."""
    name = re.sub(r"^networks\.(\d+)\.encoder\.", r"networks.\1.transformer.", name)
    return re.sub(r"^networks\.(\d+)\.(?!head\.)", r"networks.\1.encoder.", name)


def _fitted(facts: dict[str, Any], training: dict[str, Any], fitted: Any) -> dict[str, Any]:
    data, line = facts["data"]["init_args"], training["baseline"]
    if "linears" in fitted:
        recipe, regressor = _network(facts["model"]["init_args"], fitted)
        terms = list(Canopy._fields[:2])
    else:
        recipe = _metrics(data, training)
        kind = _PREDICTORS.get(facts["model"]["class_path"].rpartition(".")[2])
        predictor = ({"class": kind} if kind else {}) | fitted
        regressor = {"class": "TableRegressor", "predictors": [predictor]}
        # Its baseline read two heights, or else every predictor with all slopes but one at zero.
        of_predictors = len(line["slopes"]) == len(training["features"])
        terms = training["features"] if of_predictors else [CANOPY_TOP, CANOPY_VOLUME]
    mean = float(line["intercept"] + line["fill"] @ line["slopes"])
    limits = {"low": -np.inf, "high": np.inf}
    if training["non_negative"]:
        limits = {"low": 0.0, "high": _MOST_TIMES_THE_MEAN * mean, "on_bare_ground": 0.0}
    variable = {
        "name": training["target"],
        "limits": limits,
        "baseline": {"terms": terms, "line": line},
        "interval": training["interval"],
    }
    nothing = np.empty(0)
    return {
        "recipe": recipe | {"units": data["units"], "normalise": data["normalise"]},
        "covariates": {"names": [], "categories": [], "means": nothing, "deviations": nothing},
        "regressor": regressor,
        "calibration": {"variables": [variable], "domain": training["domain"]},
        "seen": {
            "train": training["train_plots"],
            "val": training["val_plots"],
            "earlier": training["earlier_plots"],
            "labels": training["seen_labels"],
            "groups": training["seen_groups"],
        },
        "footprint": training["footprint"],
        "simulated": training["simulated"],
    }


def _network(settings: dict[str, Any], fitted: dict[str, Any]) -> tuple[Any, Any]:
    channels = [field_name(name) for name in settings["channels"]]
    extent, voxel = ([float(size) for size in settings[name]] for name in ("extent", "voxel_size"))
    recipe = {
        "class": "PointRecipe",
        "grid": {"extent": extent, "voxel": voxel, "rows": settings["rows"]},
        "channels": channels,
        "feature_space": fitted["feature_space"],
        "scales": [
            _scale(f"peak {name}", float(peak))
            for name, peak in zip(channels, fitted["channel_peaks"], strict=True)
            if name in _SENSOR_COUNTS
        ],
    }
    regressor = {
        "class": "NetworkRegressor",
        "channels": {"means": fitted["channel_means"], "deviations": fitted["channel_deviations"]},
        "targets": {
            "roots": np.array([fitted["root"]]),
            "means": np.array([fitted["target_mean"]]),
            "deviations": np.array([fitted["target_deviation"]]),
        },
        "ridges": [
            {
                "lines": fitted["linears"],
                "root": fitted["root"],
                "variance": fitted["linear_variance"],
                "share": fitted["linear_share"],
            }
        ],
    }
    return recipe, regressor


def _metrics(data: dict[str, Any], training: dict[str, Any]) -> dict[str, Any]:
    features, means = training["features"], training["domain"]["scaler"]["mean"]
    level = intensity_level(features)
    return {
        "class": "MetricRecipe",
        "features": features,
        "min_height": data["min_height"],
        "pulse_density": data["pulse_density"],
        "scales": [_scale(level, abs(float(means[features.index(level)])))] if level else [],
    }


def _scale(name: str, usual: float) -> dict[str, Any]:
    return {"name": name, "low": usual / 2, "usual": usual, "high": usual * 2}
