"""Defaults that OpenMP, Numba and others read once, as they load. The user's own are kept."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

import platformdirs

# An idle thread spins for milliseconds by default, on a core that the thread it waits for may
# need. A hundredth of that still bridges the gap between two operators.
_SHORT_WAITS = {
    "GOMP_SPINCOUNT": "3000",  # GNU's OpenMP: torch and Numba on Linux
    "KMP_BLOCKTIME": "0",  # Intel's and LLVM's: Windows, macOS and conda
}
_OTHER_CACHES = {"MPLCONFIGDIR": "mpl", "TRITON_CACHE_DIR": "triton", "WANDB_CACHE_DIR": "wandb"}


def prepare_environment() -> None:
    if "OMP_WAIT_POLICY" not in os.environ:
        for name, value in _SHORT_WAITS.items():
            os.environ.setdefault(name, value)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # 2 ** 16 cycles
    _find_writable_caches()


def _find_writable_caches() -> None:
    """In a cluster's container, both the installation and the home may be read-only."""
    in_home = Path(platformdirs.user_cache_dir("lightning_bio"))
    cache = os.environ.get("BIO_CACHE_DIR")
    if not _can_create(in_home):
        if not cache:
            # Private, since Numba runs what it finds in its cache.
            cache = os.environ["BIO_CACHE_DIR"] = tempfile.mkdtemp(prefix="lightning_bio-")
            atexit.register(shutil.rmtree, cache, ignore_errors=True)
        for name, folder in _OTHER_CACHES.items():
            os.environ.setdefault(name, str(Path(cache, folder)))
    if "NUMBA_CACHE_DIR" not in os.environ and not _can_create(Path(__file__).parent):
        os.environ["NUMBA_CACHE_DIR"] = str(Path(cache or in_home, "numba"))
        if numba := sys.modules.get("numba"):
            numba.config.reload_config()


def _can_create(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return os.access(nearest, os.W_OK)
