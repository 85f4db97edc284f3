"""Biomass from point clouds and LiDAR metrics, with PyTorch Lightning."""

__version__ = "0.1.0"
