"""Small seeded job logs for tests of the commands and the report."""

import numpy as np
import pandas as pd


def write_swf(path, jobs, hosts=4):
    """`jobs` holds rows of (submit, run, size, limit)."""
    lines = [
        f"{number} {submit} -1 {run} {size} -1 -1 {size} {limit} -1 1 1 1 1 1 1 -1 -1"
        for number, (submit, run, size, limit) in enumerate(jobs, 1)
    ]
    path.write_text("\n".join([f"; MaxProcs: {hosts}", *lines, ""]))
    return path


def write_busy_table(path, users, jobs=300):
    """A site's CSV table that keeps 16 hosts busy, with the waits that the site recorded."""
    random = np.random.default_rng(0)
    submit = np.cumsum(random.integers(1, 1500, jobs))
    run = np.ceil(random.lognormal(6.5, 1.5, jobs))
    start = submit + random.integers(0, 9000, jobs)
    table = {
        "job_id": np.arange(jobs),
        "user": random.choice(users, jobs),
        "submit_time": submit,
        "start_time": start,
        "end_time": start + run,
        "cpus": 2 ** random.integers(0, 5, jobs),
        "limit_s": 2 * run,
    }
    pd.DataFrame(table).to_csv(path, index=False)
    return path
