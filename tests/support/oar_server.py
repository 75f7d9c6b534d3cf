"""Debian's OAR 2 on a throwaway PostgreSQL, with nodes that exist only in its database."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from support.namespace import PATIENCE_S, loopback_only, require, wait_for

OARDIR = Path("/usr/lib/oar")
SETTINGS = {
    "DB_TYPE": "Pg",
    "DB_HOSTNAME": "127.0.0.1",
    "DB_PORT": 5432,
    "DB_BASE_NAME": "oar",
    "DB_BASE_LOGIN": "oar",
    "DB_BASE_PASSWD": "test",
    "DB_BASE_LOGIN_RO": "oar_ro",
    "DB_BASE_PASSWD_RO": "test",
    "SERVER_HOSTNAME": "127.0.0.1",
    "SERVER_PORT": 6666,
    "OARSUB_DEFAULT_RESOURCES": "/resource_id=1",
    "OARSUB_NODES_RESOURCES": "network_address",
    "LOG_LEVEL": 2,
    "LOG_FILE": "/var/log/oar.log",
    "FINAUD_FREQUENCY": 0,
    "SCHEDULER_JOB_SECURITY_TIME": 1,
    "SCHEDULER_MIN_TIME_BETWEEN_2_CALLS": 1,
    "SCHEDULER_GANTT_HOLE_MINIMUM_TIME": 0,
    "SCHEDULER_RESOURCE_ORDER": "resource_id ASC",
}


class Oar:
    def __init__(self, namespace):
        self.namespace = namespace
        self.run = namespace.run

    def sql(self, statement, database="oar", user="oar"):
        options = ["-qAtX", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1", "-U", user, database]
        return [row.split("|") for row in self.run("psql", *options, stdin=statement).splitlines()]

    def start_database(self):
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        data = self.namespace.folder / "postgres"
        self.run(programs / "initdb", "--no-sync", "-A", "trust", "-E", "UTF8", data, user="postgres")
        self.run(
            programs / "pg_ctl",
            "start",
            f"--timeout={PATIENCE_S}",
            "-D",
            data,
            "-l",
            data / "log",
            "-o",
            "-F -k /dev/shm",
            user="postgres",
        )
        accounts = "CREATE USER oar; CREATE USER oar_ro; CREATE DATABASE oar OWNER oar"
        self.sql(accounts, "postgres", "postgres")
        for script in ("pg_structure", "default_data", "pg_default_admission_rules"):
            self.sql((OARDIR / "database" / f"{script}.sql").read_text())
        self.sql("GRANT SELECT ON ALL TABLES IN SCHEMA public TO oar_ro")

    def configure(self):
        self.namespace.own_copy(OARDIR / "schedulers")
        self.namespace.own_copy("/var/lib/oar")
        self.etc = self.namespace.own_copy("/etc/oar")
        settings = self.etc / "oar.conf"
        settings.write_text("".join(f'{key}="{value}"\n' for key, value in SETTINGS.items()))
        shutil.chown(settings, "oar")

    def start(self, server=("Almighty",)):
        self.namespace.start(*server)
        wait_for(lambda: ":6666" in self.run("ss", "-ltn"), "OAR's server")

    @contextmanager
    def configured(self, file, line):
        before = (self.etc / file).read_text()
        (self.etc / file).write_text(f"{before}\n{line}\n")
        try:
            yield
        finally:
            (self.etc / file).write_text(before)

    def add_nodes(self, nodes, cores):
        self.sql(
            "INSERT INTO resources (network_address, state_num) SELECT 'node' || (1 + core / "
            f"{cores}), 1 FROM generate_series(0, {nodes * cores - 1}) AS core"
        )

    def tell(self, command):
        """Has the server do now what it otherwise does every ten seconds or more."""
        self.run("bash", "-c", f"echo {command} > /dev/tcp/127.0.0.1/6666")

    def submit(self, request, *options):
        """A job that runs nothing and lasts until its walltime."""
        answer = self.run("oarsub", "-t", "noop", "-l", request, *options, "true", user="nobody")
        return int(re.search(r"OAR_JOB_ID=(\d+)", answer)[1])

    @contextmanager
    def queue_closed(self):
        self.run("oarnotify", "-d", "default")
        yield
        self.run("oarnotify", "-e", "default")

    def start_order(self, jobs):
        """Waits for jobs to end, and returns them in the order in which they started."""
        ours = f"FROM jobs WHERE job_id IN ({', '.join(map(str, jobs))})"

        def all_ended():
            states = {state for (state,) in self.sql(f"SELECT state {ours} AND state <> 'Terminated'")}
            assert "Error" not in states, self.sql("SELECT job_id, type, description FROM event_logs")
            self.tell("Scheduling" if states == {"Waiting"} else "Villains")
            return not states

        wait_for(all_ended, "OAR's jobs to end")
        return [int(job) for (job,) in self.sql(f"SELECT job_id {ours} ORDER BY start_time, job_id")]


@contextmanager
def oar_installed():
    """OAR with its database up, and its server not yet started."""
    require("Almighty", "oarsub", "psql")
    with loopback_only() as namespace:
        oar = Oar(namespace)
        namespace.share_python()
        oar.configure()
        oar.start_database()
        yield oar
