"""Times whole rounds of the OAR adapters, process start included, on OAR 2's real PostgreSQL schema.

It borrows the tests' servers, so run it as root in a checkout, after .ci/servers:

    PYTHONPATH=tests python analysis/deploy_round.py harmonic
"""

import os
import random
import statistics
import sys
import time

from pages import publish_rows
from support.oar_server import Oar, oar_installed

from noctule.deploy.report import read_rounds

NODES, CORES = 625, 16
WAITING, ENDED, USERS = 1000, 5000, 100
REPEATS = 5

# As much of OAR 3's round as it takes to reach our hook.
OAR3_ROUND = """
import sys
from sqlalchemy import Column, Integer, Text, create_engine
from sqlalchemy.orm import Session, declarative_base
from noctule.deploy.oar3 import sort_jobs

class Job(declarative_base()):
    __tablename__ = "jobs"
    job_id, state = Column(Integer, primary_key=True), Column(Text)

session = Session(create_engine("postgresql+psycopg://oar@127.0.0.1/oar"))
jobs = {job.job_id: job for job in session.query(Job).filter_by(state="Waiting")}
sort_jobs(["default"], int(sys.argv[2]), list(jobs), jobs, sys.argv[1], None)
"""


def fill(oar: Oar, now_s: int) -> None:
    """A machine that is 95% full. Half of the jobs ask for 1 to 64 nodes, the others for 1 to 128 cores."""
    draw = random.Random(0)
    oar.add_nodes(NODES, CORES)
    statements: list[str] = []

    def add(state: str, submit_s: int, first: int = 0) -> int:
        job, walltime_s = len(statements) + 1, 60 * draw.randint(10, 1440)
        level, count, width = draw.choice(
            [("network_address", 2 ** draw.randint(0, 6), CORES), ("resource_id", 2 ** draw.randint(0, 7), 1)]
        )
        start_s = {"Waiting": 0, "Running": now_s - draw.randrange(walltime_s)}.get(state, submit_s + 60)
        stop_s = start_s + draw.randint(1, walltime_s) if state == "Terminated" else 0
        held = f"SELECT {job}, generate_series({first + 1}, {first + count * width})"
        statements.append(
            f"""INSERT INTO jobs (job_id, state, job_user, queue_name, properties, launching_directory,
                checkpoint_signal, submission_time, start_time, stop_time, assigned_moldable_job)
            VALUES ({job}, '{state}', 'user{draw.randrange(USERS)}', 'default', 'drain = ''NO''', '/', 12,
                {submit_s}, {start_s}, {stop_s}, {job if start_s else 0});
            INSERT INTO moldable_job_descriptions VALUES ({job}, {job}, {walltime_s});
            INSERT INTO job_resource_groups VALUES ({job}, {job}, 'type = ''default''');
            INSERT INTO job_resource_descriptions VALUES ({job}, '{level}', {count}, 0);"""
            + f"INSERT INTO assigned_resources {held};" * (state != "Waiting")
            + f"INSERT INTO gantt_jobs_resources {held};" * (state == "Running")
            + f"INSERT INTO gantt_jobs_predictions VALUES ({job}, {start_s});" * (state == "Running")
        )
        return count * width

    for number in range(ENDED):
        add("Terminated", now_s - 200_000 - 300 * (ENDED - number))
    busy = 0
    while busy < 0.95 * NODES * CORES - 64 * CORES / 2:
        busy += add("Running", now_s - 100_000, busy)
    for number in range(WAITING):
        add("Waiting", now_s - 80 * (WAITING - number))
    oar.sql("".join(statements) + "ANALYZE")


def main(scheduler: str = "harmonic") -> None:
    with oar_installed() as oar:
        now_s, namespace = int(time.time()), oar.namespace
        fill(oar, now_s)
        namespace.environment |= {"OARCONFFILE": "/etc/oar/oar.conf", "OARDIR": "/usr/lib/oar"}
        print(f"{scheduler}: {WAITING:,} waiting jobs, {NODES * CORES:,} cores; {REPEATS} rounds each")
        rows = []
        for target in ("oar2", "oar3"):
            folder = namespace.folder / target
            namespace.noctule(
                "deploy", scheduler, "--target", target, "--live", "--deadline=600", "--out", folder
            )
            command = [folder / "noctule-oar2", "default", now_s, "date"]
            if target == "oar3":
                command = [sys.executable, "-c", OAR3_ROUND, folder, now_s]
            times_s, cpus_s = [], []
            for _ in range(REPEATS):
                for table in ("gantt_jobs_predictions", "gantt_jobs_resources"):  # As OAR does first.
                    waiting = "SELECT job_id FROM jobs WHERE state = 'Waiting'"
                    oar.sql(f"DELETE FROM {table} WHERE moldable_job_id IN ({waiting}); VACUUM {table}")
                began_s, before = time.perf_counter(), os.times()
                namespace.run(*command)
                times_s.append(time.perf_counter() - began_s)
                cpus_s.append(sum(os.times()[2:4]) - sum(before[2:4]))  # Children's, user and system.
            rounds = read_rounds(folder)
            if len(rounds) != REPEATS or any("fallback" in each or each["unranked"] for each in rounds):
                sys.exit(f"the policy did not order every job: {rounds[-1:]}")
            figures = statistics.median(times_s), min(times_s), max(times_s), statistics.median(cpus_s)
            booked = f"{rounds[-1]['booked']:,}" if target == "oar2" else ""
            rows.append((f"OAR {target[-1]}", *(f"{figure:.2f} s" for figure in figures), booked))
    titles = f"Median of {REPEATS} rounds", "Least", "Most", "CPU, without the database", "Jobs booked"
    publish_rows(f"round-{scheduler}", rows, "Adapter", *titles)


if __name__ == "__main__":
    main(*sys.argv[1:])
