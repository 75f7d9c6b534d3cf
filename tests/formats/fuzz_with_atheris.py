"""Coverage-guided fuzzing of every reader. It needs `pip install atheris`.

PYTHONPATH=tests python tests/formats/fuzz_with_atheris.py -max_total_time=120
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["noctule"]):
    from support.input_samples import CONTENTS, check_read_or_refused

NAMES = list(CONTENTS)
FOLDER = Path(tempfile.mkdtemp(prefix="noctule-fuzz-"))


def read(content):
    """The first byte chooses the format."""
    if content:
        check_read_or_refused(FOLDER, NAMES[content[0] % len(NAMES)], content[1:])


if __name__ == "__main__":
    corpus = FOLDER / "corpus"
    corpus.mkdir()
    for position, name in enumerate(NAMES):
        (corpus / name).write_bytes(bytes([position]) + CONTENTS[name])
    atheris.Setup([*sys.argv, "-timeout=20", f"-artifact_prefix={FOLDER}/", str(corpus)], read)
    atheris.Fuzz()
