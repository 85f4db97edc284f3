"""Numba kernels use as many threads as torch does."""

import numba
import torch


def use_torch_threads() -> int:
    """Call before a parallel kernel. Returns the number of threads that it will have."""
    wanted = torch.get_num_threads()
    threads: int = min(wanted, numba.config.NUMBA_NUM_THREADS)
    numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # starting Numba resets the OpenMP pool that they share
        torch.set_num_threads(wanted)
    return threads
