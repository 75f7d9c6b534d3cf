import os
import shutil
from pathlib import Path

import pytest
from platformdirs import user_cache_path

# Tests that give a process another home still share what has been compiled.
os.environ.setdefault("NUMBA_CACHE_DIR", str(user_cache_path("noctule") / "compiled"))


@pytest.fixture(scope="session")
def data():
    """The folder of real logs."""
    if not os.environ.get("NOCTULE_DATA"):
        pytest.skip("NOCTULE_DATA is not set")
    return Path(os.environ["NOCTULE_DATA"]).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("batsim") and not shutil.which("batsim"):
        pytest.skip("no batsim on PATH")
