"""The whole loop on Debian's OAR 2 and Slurm: history in, a promotion, and jobs that start in its order."""

import re
import signal

import pytest
from support.namespace import require, wait_for
from support.oar_server import oar_installed
from support.slurm_server import slurm_server

import noctule
from noctule.deploy import slurm as slurm_adapter
from noctule.deploy.deployment import Deployment
from noctule.deploy.installing import deploy
from noctule.deploy.report import read_rounds

# On one host, shortest first cuts the waits in each window: one job starts, and three queue behind it.
WINDOW, WINDOWS = (12, 12, 6, 3), 6
SETTINGS = """
window_jobs = 4
choose_windows = 1
test_windows = 5
candidates = ["sjf"]
goal = "mean_wait_s"
"""


def run_loop(namespace, folder, settings):
    (namespace.folder / "loop.toml").write_text(SETTINGS + settings)
    namespace.noctule("loop", "loop.toml", "--out", folder)
    return Deployment.read(folder)


def corrupt(deployment):
    (deployment.bundle().folder / "sjf.py").write_text("not what was tested")


@pytest.fixture
def compiled(tmp_path):
    """Fills our own cache, so that the copy that OAR's account gets is whole."""
    require("Almighty")
    deploy("sjf", tmp_path, target="oar2")
    noctule.run(scheduler="conservative", jobs="0:5")


@pytest.mark.oar
def test_oar_2(compiled):
    with oar_installed() as oar:
        namespace, folder = oar.namespace, oar.namespace.folder / "deployment"
        namespace.lend_compiled_code("oar")
        printed = namespace.noctule(
            "deploy", "conservative", "--target=oar2", "--deadline=300", "--out", folder
        )
        oar.start()
        oar.add_nodes(len(WINDOW) * WINDOWS, cores=1)

        def run_jobs(walltimes_s):
            with oar.queue_closed():
                jobs = {oar.submit(f"/nodes=1,walltime=0:0:{seconds}"): seconds for seconds in walltimes_s}
            return [jobs[job] for job in oar.start_order(jobs)]

        # History comes quickly on many nodes. From then on there is one, so that jobs queue.
        run_jobs(WINDOW * WINDOWS)
        oar.sql("UPDATE resources SET state = 'Dead' WHERE resource_id > 1")
        deployment = run_loop(namespace, folder, 'history = "oar"')
        assert (deployment.bundle().label, deployment.mode) == ("sjf", "shadow")

        for line in printed.split("\n\n", 1)[1].splitlines():
            as_user = re.sub(r"^sudo (?:-H )?-u (\w+)", r"setpriv --reuid=\1", line)
            namespace.run("sh", "-c", as_user.replace("psql", "psql -h 127.0.0.1"))
        assert run_jobs([3, 1, 2]) == [3, 1, 2], "in shadow mode the order is stock OAR's"
        first, second, third = sorted(logged := next(r["order"] for r in read_rounds(folder)))
        assert logged == [second, third, first]

        namespace.noctule("deploy", "--live", "--out", folder)
        assert run_jobs([3, 1, 2]) == [1, 2, 3]
        assert not any("fallback" in each for each in read_rounds(folder))

        corrupt(deployment)
        assert run_jobs([2, 1]) == [2, 1]
        assert "sjf.py is missing or damaged" in read_rounds(folder)[-1]["fallback"]
        assert oar.sql("SELECT state FROM queues WHERE queue_name = 'default'") == [["Active"]]
        assert run_loop(namespace, folder, 'history = "oar"').version == 1


@pytest.mark.slurm
def test_slurm():
    with slurm_server() as slurm:
        namespace, folder = slurm.namespace, slurm.namespace.folder / "deployment"
        namespace.noctule("deploy", "conservative", "--target=slurm", "--deadline=300", "--out", folder)
        adapter = folder / "noctule-slurm"

        def run_jobs(limits_min):
            with slurm.partition_closed():
                jobs = {slurm.submit(minutes, "--nodelist=node1"): minutes for minutes in limits_min}
                slurm.run(adapter, "--once")
            return [jobs[job] for job in slurm.start_order(jobs)]

        with slurm.partition_closed():
            history = [slurm.submit(minutes, seconds=minutes) for minutes in WINDOW * WINDOWS]
        slurm.start_order(history)
        slurm.run(adapter, "--once")
        assert sorted(job.job_id for job in slurm_adapter.read_history(folder, 100)) == history
        slurm.run("scontrol", "update", "NodeName=node2", "State=DRAIN", "Reason=so that jobs queue")
        deployment = run_loop(namespace, folder, 'history = "slurm"\nlimits.round_s = 0')
        assert (deployment.bundle().label, deployment.mode) == ("sjf", "shadow")

        assert run_jobs([8, 2, 6]) == [8, 2, 6], "in shadow mode the order is stock Slurm's"
        namespace.noctule("deploy", "--live", "--out", folder)
        assert run_jobs([8, 2, 6]) == [2, 6, 8]

        with slurm.partition_closed():
            held = slurm.submit(1, "--hold", "--job-name=a\nupdate PartitionName=main State=UP")
            long, short = slurm.submit(9, "--nodelist=node1"), slurm.submit(3, "--nodelist=node1")
            namespace.start("sh", "-c", f"echo $$ > adapter.pid; exec {adapter} --every 1")
            wait_for(lambda: (now := slurm.site_factors())[short] > now[long] > 0, "site factors")
            namespace.run("sh", "-c", f"kill -{signal.SIGTERM:d} $(cat adapter.pid)")
            wait_for(lambda: not any(slurm.site_factors().values()), "the factors to be reset on exit")

            slurm.run(adapter, "--once")
            assert any(slurm.site_factors().values())
            corrupt(deployment)
            slurm.run(adapter, "--once")
        assert slurm.start_order([long, short]) == [long, short]
        assert "sjf.py is missing or damaged" in read_rounds(folder)[-1]["fallback"]
        assert slurm.run("squeue", "-h", "-j", held, "-o", "%r") == "JobHeldUser\n"
