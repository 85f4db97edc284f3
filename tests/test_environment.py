"""The process as a whole: what it sets up before the libraries load, and how it ends."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

# Root may write anywhere, so `os.access` pretends that only a folder named scratch is writable.
READ_ONLY = """
import os, numba
access = os.access
os.access = lambda path, mode: access(path, mode) and (mode != os.W_OK or path.name == "scratch")
import lightning_bio
print(numba.config.CACHE_DIR, os.environ["BIO_CACHE_DIR"], sep="\\n")
"""

UNFLUSHED = """
import sys
from lightning_bio.cli.main import script

notes = open("notes.txt", "w")
notes.write("a callback's line")
sys.argv = ["bio", "--version"]
script()
"""


def python(code, **variables):
    unset = ("OMP_", "GOMP_", "KMP_", "NUMBA_", "BIO_CACHE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=env | variables, capture_output=True, text=True, check=True)


def test_a_read_only_installation_compiles_into_the_cache(tmp_path):
    (cache := tmp_path / "scratch").mkdir()
    numba_cache, _ = python(READ_ONLY, BIO_CACHE_DIR=str(cache)).stdout.splitlines()
    assert Path(numba_cache) == cache / "numba"


def test_with_a_read_only_home_too_the_cache_is_temporary(tmp_path):
    numba_cache, cache = map(Path, python(READ_ONLY, TMPDIR=str(tmp_path)).stdout.splitlines())
    assert numba_cache.parent == cache
    assert cache.parent == tmp_path
    assert not cache.exists()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "True"),
        ({"OMP_WAIT_POLICY": "active"}, "False"),
        ({"GOMP_SPINCOUNT": "99999"}, "False"),
    ],
)
def test_idle_threads_soon_sleep_unless_the_user_says_otherwise(variables, expected):
    code = "import os, lightning_bio; print(int(os.getenv('GOMP_SPINCOUNT', 10**6)) <= 10**4)"
    assert python(code, **variables).stdout.strip() == expected


def test_the_quick_exit_loses_no_unflushed_file():
    python(UNFLUSHED)
    assert Path("notes.txt").read_text() == "a callback's line"
