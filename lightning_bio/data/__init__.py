"""LightningDataModules."""

from lightning_bio.data.base import PlotDataModule
from lightning_bio.data.batches import plot_loader
from lightning_bio.data.clouds import CloudDataModule
from lightning_bio.data.demo import DemoDataModule
from lightning_bio.data.galician import GalicianDataModule
from lightning_bio.data.inventories import InventoryDataModule
from lightning_bio.data.mmcbe import MMCBEDataModule
from lightning_bio.data.scenes import SceneDataModule
from lightning_bio.data.tables import TableDataModule
from lightning_bio.data.wheat import WheatDataModule

__all__ = [
    "CloudDataModule",
    "DemoDataModule",
    "GalicianDataModule",
    "InventoryDataModule",
    "MMCBEDataModule",
    "PlotDataModule",
    "SceneDataModule",
    "TableDataModule",
    "WheatDataModule",
    "plot_loader",
]
