"""Sparse 3D convolution that trains on any device."""

from lightning_bio.nn.sparse.backends import Backend, choose_backend, sparse_tensor
from lightning_bio.nn.sparse.neighbours import WINDOW, Shape, Sites, pooled_shape
from lightning_bio.nn.sparse.tensor import SparseTensor, to_dense

__all__ = [
    "WINDOW",
    "Backend",
    "Shape",
    "Sites",
    "SparseTensor",
    "choose_backend",
    "pooled_shape",
    "sparse_tensor",
    "to_dense",
]
