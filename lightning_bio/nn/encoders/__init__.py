"""Encoders: any `nn.Module` that turns `Points` into a (plots, D) tensor is one."""

from lightning_bio.nn.encoders.bionet import BioNet
from lightning_bio.nn.encoders.dgcnn import DGCNN
from lightning_bio.nn.encoders.pointnet import PointNet
from lightning_bio.nn.encoders.sampling import sample_points

__all__ = ["DGCNN", "BioNet", "PointNet", "sample_points"]
