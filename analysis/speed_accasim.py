"""Runs AccaSim's EASY for speed.py: python analysis/speed_accasim.py LOG.swf.gz HOSTS"""

import collections
import collections.abc
import gzip
import json
import sys
import tempfile
from pathlib import Path

collections.Mapping = collections.abc.Mapping  # AccaSim 1.1.3 looks for it where Python 3.9 had it.

from accasim.base.allocator_class import FirstFit  # noqa: E402
from accasim.base.scheduler_class import EASYBackfilling  # noqa: E402
from accasim.base.simulator_class import Simulator  # noqa: E402

hosts = int(sys.argv[2])
with tempfile.TemporaryDirectory() as scratch, gzip.open(sys.argv[1], "rt") as lines:
    log, system = Path(scratch, "log.swf"), Path(scratch, "system.json")
    jobs = [line.split() for line in lines if not line.startswith(";")]
    # Its EASY divides by the memory asked for, so every core asks for one unit.
    log.write_text("".join(" ".join([*job[:6], "1", *job[7:9], "1", *job[10:]]) + "\n" for job in jobs))
    description = {
        "groups": {"node": {"core": 1, "mem": 1}},
        "resources": {"node": hosts},
        "equivalence": {"processor": {"core": 1}},
        "start_time": 0,
    }
    system.write_text(json.dumps(description))
    Simulator(
        str(log), str(system), EASYBackfilling(FirstFit()), RESULTS_FOLDER_PATH=scratch
    ).start_simulation()
