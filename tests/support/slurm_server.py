"""Debian's Slurm, with one daemon for each pretended node."""

import os
import shutil
from contextlib import contextmanager

from support.namespace import loopback_only, require, wait_for

SETTINGS = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=slurm
MessageTimeout=100
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PriorityType=priority/multifactor
PriorityWeightAge=1000
PriorityWeightJobSize=1000
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
MinJobAge=3600
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=1
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port=17002 CPUs=23
PartitionName=main Nodes=node[1-2] Default=YES MaxTime=INFINITE State=UP
"""


class Slurm:
    def __init__(self, namespace):
        self.namespace = namespace
        self.run = namespace.run

    def start(self):
        folder = self.namespace.folder / "slurm"
        folder.mkdir()
        shutil.chown(folder, "slurm")
        key = folder / "munge.key"
        key.write_bytes(os.urandom(128))
        key.chmod(0o600)
        (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder, host="localhost"))
        self.namespace.environment["SLURM_CONF"] = str(folder / "slurm.conf")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        self.namespace.start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists, "munge")
        self.namespace.start("slurmctld", "-D")
        for node in ("node1", "node2"):
            self.namespace.start("slurmd", "-D", "-N", node)
        wait_for(lambda: self.run("sinfo", "-h", "-o", "%D %t", check=False) == "2 idle\n", "Slurm's nodes")

    def submit(self, minutes, *options, seconds=1):
        script = f"#!/bin/sh\nsleep {seconds}\n"
        options = ("--parsable", "--output=/dev/null", f"--time={minutes}", *options)
        return int(self.run("sbatch", *options, user="nobody", stdin=script))

    @contextmanager
    def partition_closed(self):
        self.run("scontrol", "update", "PartitionName=main", "State=DOWN")
        yield
        self.run("scontrol", "update", "PartitionName=main", "State=UP")

    def site_factors(self):
        return dict(map(int, row.split()) for row in self.run("sprio", "-h", "-o", "%i %S").splitlines())

    def start_order(self, jobs):
        """Waits for jobs to end, and returns them in the order in which they started."""
        ours = ("squeue", "-h", "-t", "all", "-j", ",".join(map(str, jobs)), "-o")
        wait_for(lambda: set(self.run(*ours, "%T").split()) == {"COMPLETED"}, "Slurm's jobs to end")
        return [int(row.split()[1]) for row in sorted(self.run(*ours, "%S %A").splitlines())]


@contextmanager
def slurm_server():
    require("slurmctld", "slurmd", "sbatch", "munged")
    with loopback_only() as namespace:
        slurm = Slurm(namespace)
        slurm.start()
        yield slurm
