"""Batsim 4's command line."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from noctule.errors import InputError

VERSION = "4.2.1"  # Tools choose their protocol by it.
_NOT_MODELLED = {
    ("-W", "--workflow", "--WS", "--workflow-start"): "Batsim's workflows",
    ("--enable-redis",): "Redis",
    ("--enable-compute-sharing",): "hosts shared among jobs",
    ("--no-sched",): "running without a scheduler",
    ("--simgrid-version",): "SimGrid",
}
_FLAGS = {
    "--forward-profiles-on-submission": "attach its profile to each submitted job",
    "--enable-dynamic-jobs": "let the scheduler register jobs and profiles",
    "--acknowledge-dynamic-jobs": "answer REGISTER_JOB with JOB_SUBMITTED",
    "--enable-profile-reuse": "accepted; profiles are always kept",
    "--forward-unknown-events": "pass on external events of other types",
    "--mmax-workload": "use only as many hosts as the workloads' nb_res",
    "--disable-machine-state-tracing": "do not write PREFIX_machine_states.csv",
    "--disable-schedule-tracing": "accepted; no Paje trace is ever written",
    "--dump-execution-context": "print the endpoint and prefix as JSON, and stop",
    "--disable-storage-sharing": argparse.SUPPRESS,
    "--ignore-beyond-last-workflow": argparse.SUPPRESS,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see noctule-batsim --help")


class _Refusal(argparse.Action):
    def __call__(self, _parser: object, _options: object, _values: object, flag: str | None = None) -> None:
        raise InputError(f"{flag}: noctule-batsim does not offer {self.const}")


def parse_options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = _Parser(
        prog="noctule-batsim",
        description="A simulator with Batsim 4's command line, protocol and output files. It runs delay and "
        "compute profiles, and refuses network traffic, SMPI and usage traces.",
    )
    add = parser.add_argument
    add("--version", action="version", version=VERSION)
    add("-p", "--platform", type=Path, required=True, metavar="FILE", help="a SimGrid platform")
    add("-w", "--workload", type=Path, action="append", default=[], metavar="FILE", help="a JSON workload")
    add("--events", type=Path, action="append", default=[], metavar="FILE", help="external events")
    add("-E", "--energy", action="store_true", help="count energy, and allow changes of pstate")
    add(
        "-s", "--socket-endpoint", default="tcp://localhost:28000", metavar="URL", help="default: %(default)s"
    )
    add("-e", "--export", default="out", metavar="PREFIX", help="of the output files; default: %(default)s")
    add("-m", "--master-host", default="master_host", metavar="NAME", help="a host that runs no job")
    add(
        "-r", "--add-role-to-hosts", action="append", default=[], metavar="HOSTS:ROLE", help="as in n0:master"
    )
    add("--mmax", type=int, default=0, metavar="N", help="use only the first N hosts")
    add("--sg-cfg", action="append", default=[], metavar="NAME:VALUE", help="only network/loopback-bw counts")
    add("--sched-cfg", default="", metavar="TEXT", help="passed on to the scheduler")
    add("--sched-cfg-file", type=Path, metavar="FILE", help="the same, from a file")
    add("-q", "--quiet", action="store_true", help="print only errors and caveats")
    add("-v", "--verbosity", default="information", choices=("quiet", "network-only", "information", "debug"))
    for flag, text in _FLAGS.items():
        add(flag, action="store_true", help=text)
    unused = {"redis-hostname": "127.0.0.1", "redis-port": 6379, "redis-prefix": "default"}
    for name, default in (unused | {"sg-log": "", "workflow-jobs-limit": 0}).items():
        add(f"--{name}", type=type(default), default=default, help=argparse.SUPPRESS)
    for flags, feature in _NOT_MODELLED.items():
        add(*flags, action=_Refusal, const=feature, nargs="*", help=argparse.SUPPRESS)

    options = parser.parse_args(arguments)
    options.quiet |= options.verbosity == "quiet"
    for assignment in options.add_role_to_hosts:
        hosts, _, role = assignment.rpartition(":")
        if role == "master" and "," not in hosts:
            options.master_host = hosts
        elif role != "compute_node":
            raise InputError(f"-r {assignment}: noctule-batsim offers one master, and no storage")
    options.simgrid = dict(setting.partition(":")[::2] for setting in options.sg_cfg)
    try:
        options.hand_over_rate = float(options.simgrid.pop("network/loopback-bw", 1e10))
    except ValueError:
        options.hand_over_rate = math.nan
    if not 0 < options.hand_over_rate < math.inf:
        raise InputError("--sg-cfg network/loopback-bw takes a positive number of bytes a second")
    return options
