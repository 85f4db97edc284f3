"""LightningDataModules."""

from lightning_bio.data.base import PlotDataModule
from lightning_bio.data.clouds import CloudDataModule
from lightning_bio.data.demo import DemoDataModule
from lightning_bio.data.mmcbe import MMCBEDataModule
from lightning_bio.data.wheat import WheatDataModule

__all__ = [
    "CloudDataModule",
    "DemoDataModule",
    "MMCBEDataModule",
    "PlotDataModule",
    "WheatDataModule",
]
