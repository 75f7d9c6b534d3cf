import tempfile
from pathlib import Path

import pytest
from support.campaigning import write_study


@pytest.fixture
def study(tmp_path):
    return write_study(tmp_path / "study")


@pytest.fixture(scope="module")
def ray_environment():
    """Keeps Ray's token out of the user's home, and its sockets on a short path."""
    with (
        tempfile.TemporaryDirectory(prefix="r", dir="/tmp") as scratch,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("RAY_AUTH_TOKEN", "for-tests-only")
        patch.setenv("RAY_TMPDIR", scratch)
        yield Path(scratch)
