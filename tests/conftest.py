import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real logs."""
    if not os.environ.get("NOCTULE_DATA"):
        pytest.skip("NOCTULE_DATA is not set")
    return Path(os.environ["NOCTULE_DATA"]).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("batsim") and not shutil.which("batsim"):
        pytest.skip("no batsim on PATH")
