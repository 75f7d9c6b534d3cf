"""Files on disk: their checksums, and writing them so that they appear whole or not at all."""

import errno
import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT_PREFIX = ".partial-"


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """Yields a path at which to make a file or folder, which replaces `target` if the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=target.parent))
    try:
        draft = staging / target.name
        yield draft
        if draft.is_dir() and target.is_dir():  # A rename cannot replace a folder that holds files.
            target.rename(staging / f"{target.name}.old")
        draft.replace(target)
    finally:
        shutil.rmtree(staging)
