"""Biomass from point clouds, LiDAR metrics and drone photographs, with PyTorch Lightning.

Each name is imported when it is first used, so that importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lightning_bio.environment import prepare_environment

if TYPE_CHECKING:
    from lightning_bio.api import crossval, fit
    from lightning_bio.errors import BioError
    from lightning_bio.models.model import Model
    from lightning_bio.plots.plotset import PlotSet
    from lightning_bio.plots.read import read_plots
    from lightning_bio.workflows.compare import compare
    from lightning_bio.workflows.estimate import estimate
    from lightning_bio.workflows.load import load
    from lightning_bio.workflows.maps import map_survey
    from lightning_bio.workflows.trees import sum_trees

__version__ = "0.2.0"
__all__ = [
    "BioError",
    "Model",
    "PlotSet",
    "compare",
    "crossval",
    "estimate",
    "fit",
    "load",
    "map_survey",
    "read_plots",
    "sum_trees",
]

_MODULES = {
    "BioError": "errors",
    "Model": "models.model",
    "PlotSet": "plots.plotset",
    "compare": "workflows.compare",
    "crossval": "api",
    "estimate": "workflows.estimate",
    "fit": "api",
    "load": "workflows.load",
    "map_survey": "workflows.maps",
    "read_plots": "plots.read",
    "sum_trees": "workflows.trees",
}

prepare_environment()


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'lightning_bio' has no attribute '{name}'")
    return getattr(import_module(f"lightning_bio.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
