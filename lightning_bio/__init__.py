"""Biomass from point clouds, LiDAR metrics and drone photographs, with PyTorch Lightning."""

from lightning_bio.environment import prepare_environment

__version__ = "0.1.0"

prepare_environment()
