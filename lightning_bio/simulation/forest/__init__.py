"""Forests whose every tree is known, and what an airborne sensor would record of them."""

from lightning_bio.simulation.forest.survey import ORIGIN, terrain, write_forest

__all__ = ["ORIGIN", "terrain", "write_forest"]
