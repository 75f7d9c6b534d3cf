"""Deployments whose policy is a few lines of script, for tests of everything around the policy."""

import sys

from noctule.deploy.deployment import Deployment
from noctule.deploy.instructions import write_launcher

SHORTEST_FIRST = "print([job[0] for job in sorted(waiting, key=lambda job: job[3]) if job[2]])"


def scripted(folder, target, script=SHORTEST_FIRST, **options):
    """`script` stands where the worker would, and sees the snapshot's `waiting` rows."""
    (folder / "log").mkdir(parents=True, exist_ok=True)
    (folder / "log").chmod(0o777)
    worker = folder / "worker"
    worker.write_text(
        f"#!{sys.executable} -S\nimport json, sys, time\n"
        f"if '--warm-up' in sys.argv: sys.exit(open('{folder}/log/warmed', 'w').close())\n"
        f"now, machine, waiting, running, ended = json.load(sys.stdin)\n{script}\n"
    )
    worker.chmod(0o755)
    options = {"live": True, "deadline_s": 600, "versions": [1]} | options
    write_launcher(Deployment(folder, target, **options))
    return Deployment(folder, target, python=str(worker), **options).save()
