"""Single rounds of the adapter on OAR 2's real database, with jobs from its real `oarsub`."""

import sys
import time

import pytest
from support.deployments import scripted
from support.oar_server import oar_installed

from noctule.deploy.report import read_rounds

pytestmark = pytest.mark.oar


@pytest.fixture(scope="module")
def server():
    with oar_installed() as oar:
        # The tests call the scheduler as the server would. `oarsub` only needs something to notify.
        oar.start((sys.executable, "-m", "http.server", "--bind=127.0.0.1", 6666))
        oar.namespace.environment |= {"OARDIR": "/usr/lib/oar", "PERL5LIB": "/usr/lib/oar"}
        oar.namespace.environment["OARCONFFILE"] = "/etc/oar/oar.conf"
        yield oar


@pytest.fixture
def oar(server):
    server.sql("UPDATE jobs SET state = 'Error'; TRUNCATE resources RESTART IDENTITY")
    server.add_nodes(2, cores=2)
    return server


@pytest.fixture
def folder(oar, request):
    return oar.namespace.folder / f"deployment {request.node.originalname}"


def plan(oar, folder, booked_before=""):
    """Each booked job's start, from now, and resources. `booked_before` is SQL that may name {now_s}."""
    now_s = int(time.time())
    oar.sql("DELETE FROM gantt_jobs_predictions WHERE moldable_job_id > 0; DELETE FROM gantt_jobs_resources")
    oar.sql(booked_before.format(now_s=now_s))
    oar.run(folder / "noctule-oar2", "default", now_s, "2000-01-01 00:00:00", user="oar")
    rows = oar.sql("""
        SELECT m.moldable_job_id, start_time, string_agg(resource_id::text, ' ' ORDER BY resource_id)
        FROM gantt_jobs_predictions p JOIN gantt_jobs_resources USING (moldable_job_id)
        JOIN moldable_job_descriptions m ON m.moldable_id = p.moldable_job_id GROUP BY 1, 2""")
    return {int(job): (int(start_s) - now_s, ids) for job, start_s, ids in rows}


def test_conditions_hierarchies_and_dependencies_are_honoured(oar, folder):
    scripted(folder, "oar2")
    whole = oar.submit("/nodes=2,walltime=0:5:0")
    placed = oar.submit("/nodes=1,walltime=0:1:0", "-p", "network_address LIKE '%2'")
    spread = oar.submit("/nodes=2/resource_id=1,walltime=0:2:0")
    oar.submit("/resource_id=1,walltime=0:0:1", "--anterior", whole)
    assert plan(oar, folder) == {placed: (0, "3 4"), spread: (61, "1 3"), whole: (182, "1 2 3 4")}


def test_jobs_go_around_an_overdue_job_and_a_reservation(oar, folder):
    scripted(folder, "oar2")
    overdue, reserved = (oar.submit("/nodes=1,walltime=0:1:0") for _ in range(2))
    oar.sql(f"""
        UPDATE jobs SET state = 'Running' WHERE job_id = {overdue};
        UPDATE jobs SET reservation = 'Scheduled' WHERE job_id = {reserved}""")
    short, long = oar.submit("/nodes=2,walltime=0:0:30"), oar.submit("/nodes=2,walltime=0:2:0")
    booked = "".join(
        f"""INSERT INTO gantt_jobs_predictions
            SELECT moldable_id, {{now_s}} + {start_s}
            FROM moldable_job_descriptions WHERE moldable_job_id = {job};
        INSERT INTO gantt_jobs_resources
            SELECT moldable_id, {core} FROM moldable_job_descriptions WHERE moldable_job_id = {job};"""
        for job, start_s, core in ((overdue, -500, 1), (reserved, 100, 3))
    )
    expected = {overdue: (-500, "1"), short: (1, "1 2 3 4"), reserved: (100, "3"), long: (161, "1 2 3 4")}
    assert plan(oar, folder, booked) == expected


def test_in_arrival_order_the_plan_is_that_of_stock_oar(oar, folder):
    requests = ("/nodes=1", "/nodes=2/resource_id=1", "/resource_id=4", "/resource_id=1", "/nodes=1")
    for minutes, request in zip((9, 5, 7, 3, 20), requests, strict=True):
        oar.submit(f"{request},walltime=0:{minutes}:0")
    scripted(folder, "oar2", live=False)
    stock = plan(oar, folder)
    scripted(folder, "oar2", "1 / 0")
    ours = plan(oar, folder)
    assert ours.keys() == stock.keys()
    for job, (start_s, ids) in ours.items():  # Stock OAR leaves a second between jobs.
        assert (start_s, ids) == (pytest.approx(stock[job][0], abs=4), stock[job][1])
    shadow, failed = read_rounds(folder)
    assert (shadow["mode"], shadow["order"][0]) == ("shadow", sorted(ours)[3])
    assert "ZeroDivisionError" in failed["fallback"]


def test_jobs_that_we_cannot_model_are_booked_by_the_stock_scheduler(oar, folder):
    scripted(folder, "oar2")
    shared = [oar.submit("/nodes=2,walltime=0:9:0", "-t", "timesharing=*,*") for _ in range(2)]
    long, short = oar.submit("/nodes=2,walltime=0:5:0"), oar.submit("/nodes=2,walltime=0:1:0")
    everything = oar.submit("/nodes=ALL,walltime=0:1:0")
    booked = plan(oar, folder)
    assert sorted(booked, key=lambda job: (booked[job], job)) == [*shared, short, long, everything]
    assert booked[shared[0]] == booked[shared[1]]
    assert list(read_rounds(folder)[0]["passed_on"]) == list(map(str, [*shared, everything]))


def test_a_condition_cannot_write(oar, folder):
    scripted(folder, "oar2")
    bad, good = oar.submit("/nodes=1,walltime=0:1:0"), oar.submit("/nodes=1,walltime=0:2:0")
    condition = "true); COMMIT; UPDATE queues SET priority = 77; SELECT (1"
    oar.sql(f"UPDATE jobs SET properties = '{condition}' WHERE job_id = {bad}")
    assert good in plan(oar, folder)
    assert "condition" in read_rounds(folder)[0]["passed_on"][str(bad)]
    assert not oar.sql("SELECT 1 FROM queues WHERE priority = 77")


def test_sleeping_nodes_are_booked_only_where_oar_can_wake_them(oar, folder):
    scripted(folder, "oar2")
    job = oar.submit("/nodes=2,walltime=0:1:0")
    oar.sql("UPDATE resources SET state = 'Absent' WHERE network_address = 'node1'")
    assert plan(oar, folder) == {}
    with oar.configured("oar.conf", 'SCHEDULER_NODE_MANAGER_WAKE_UP_CMD="/bin/true"'):
        assert plan(oar, folder) == {job: (0, "1 2 3 4")}


def test_quotas_and_a_damaged_deployment_leave_the_round_to_stock_oar(oar, folder):
    scripted(folder, "oar2")
    long, _ = oar.submit("/nodes=2,walltime=0:5:0"), oar.submit("/nodes=2,walltime=0:1:0")
    with oar.configured("scheduler_quotas.conf", "$Gantt_quotas->{'*'}->{'*'}->{'*'}->{'/'} = [99, -1, -1];"):
        assert plan(oar, folder)[long][0] == 0
    (folder / "deployment.json").write_text("")
    assert plan(oar, folder)[long][0] == 0
    quotas, damaged = read_rounds(folder)
    assert "sets quotas" in quotas["left_to_stock"]
    assert "damaged" in damaged["fallback"]
