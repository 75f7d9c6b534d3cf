"""Seeded inputs and a seeded scheduler that use all of Batsim's protocol that needs no network."""

import json
import random

HOSTS = 8
FAILING = HOSTS - 1  # Never switched, and given jobs only before its first outage.
ARGUMENTS = [
    *("-p", "platform.xml", "-w", "workload.json", "--events", "events.txt", "-E", "-q"),
    *("--disable-schedule-tracing", "--forward-profiles-on-submission"),
    *("--enable-dynamic-jobs", "--acknowledge-dynamic-jobs", "--enable-profile-reuse"),
]
_WATTS = "100:120:200, 80:90:130, 10:10:10, 110:110:110, 150:150:150"
_ASLEEP = 2


def write_inputs(folder, seed, start_s=0):
    draw = random.Random(seed)
    hosts = "".join(
        f'<host id="n{host}" core="{draw.choice((1, 4))}" '
        f'speed="{(speed := draw.choice((1, 2, 0.7)))}Gf, {speed / 2}Gf, '
        f'1e-9f, 0.5f, {0.2 + host % 2 / 20}f">'
        f'<prop id="wattage_per_state" value="{_WATTS}"/><prop id="sleep_pstates" value="2:3:4"/></host>'
        for host in range(HOSTS)
    )
    (folder / "platform.xml").write_text(
        '<?xml version="1.0"?>\n<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">\n'
        '<platform version="4.1"><zone id="z" routing="Full"><host id="master_host" speed="1Gf">'
        f'<prop id="wattage_per_state" value="0:0:0"/></host>{hosts}</zone></platform>'
    )
    profiles = {f"d{length}": {"type": "delay", "delay": length} for length in (2, 5, 7.25)}
    profiles |= {f"c{n}": {"type": "parallel_homogeneous", "cpu": n * 1e9, "com": 0} for n in (0, 2, 5, 10)}
    profiles["total"] = {"type": "parallel_homogeneous_total", "cpu": 12e9, "com": 0}
    profiles["fails"] = {"type": "delay", "delay": 3, "ret": 2}
    profiles["steps"] = {"type": "composed", "seq": ["c2", "d2"]}
    jobs = [
        {
            "id": job,
            "subtime": start_s + draw.randrange(150),
            "res": draw.choice((1, 1, 2, 3)),
            "profile": draw.choice(list(profiles)),
            "walltime": draw.choice((-1, 5, 10, 100)),
            "note": draw.random(),
        }
        for job in range(60)
    ]
    (folder / "workload.json").write_text(json.dumps({"nb_res": HOSTS, "jobs": jobs, "profiles": profiles}))
    events = [
        {"type": f"machine_{kind}", "resources": str(FAILING), "timestamp": start_s + time_s}
        for kind, time_s in (("unavailable", 60), ("available", 70), ("unavailable", 90), ("available", 91))
    ]
    (folder / "events.txt").write_text("\n".join(map(json.dumps, events)))


class RandomScheduler:
    def __init__(self, seed, start_s=0):
        self.draw, self.start_s = random.Random(seed), start_s
        self.waiting, self.running, self.killed = [], {}, set()
        self.free, self.asleep, self.switching = set(range(HOSTS)), set(), set()
        self.more_to_come, self.finished, self.registered = True, False, 0

    def __call__(self, message):
        self.now, self.events = message["now"], []
        for event in message["events"]:
            if event["type"] == "SIMULATION_ENDS":
                return {"now": self.now, "events": []}
            self._hear(event["type"], event["data"])
        if self.draw.random() < 0.05:
            self.now += 1
        self._disturb()
        self._start_jobs()
        if not (self.more_to_come or self.waiting or self.running or self.finished):
            self.finished = True
            self._send("NOTIFY", type="registration_finished")
        return {"now": self.now, "events": self.events}

    def _send(self, kind, **data):
        self.events.append({"timestamp": self.now, "type": kind, "data": data})

    def _hear(self, kind, data):
        if kind == "JOB_SUBMITTED":
            self.waiting.append(data["job"])
        elif kind == "JOB_COMPLETED":
            self.free |= self.running.pop(data["job_id"])
        elif kind == "NOTIFY" and data["type"] == "no_more_static_job_to_submit":
            self.more_to_come = False
        elif kind == "RESOURCE_STATE_CHANGED":
            ends = [[int(end) for end in word.split("-")] for word in data["resources"].split()]
            hosts = {host for each in ends for host in range(each[0], each[-1] + 1)} & self.switching
            self.switching -= hosts
            (self.asleep if int(data["state"]) == _ASLEEP else self.free).update(hosts)

    def _switch(self, hosts, pstate):
        if hosts:
            self._send("SET_RESOURCE_STATE", resources=" ".join(map(str, sorted(hosts))), state=str(pstate))

    def _some(self, items, share):
        return {item for item in sorted(items) if self.draw.random() < share}

    def _disturb(self):
        if not self.more_to_come:
            return
        if doomed := self._some(self.running.keys() - self.killed, 0.02):
            self.killed |= doomed
            self._send("KILL_JOB", job_ids=sorted(doomed))
        self._switch(self._some(set().union(*self.running.values()), 0.03), self.draw.randrange(2))
        tired = self._some(self.free - {FAILING}, 0.03)
        self.free -= tired
        self.switching |= tired
        self._switch(tired, _ASLEEP)
        chance = self.draw.random()
        if chance < 0.1:
            self._send("CALL_ME_LATER", timestamp=int(self.now) + self.draw.randrange(2, 9))
        elif chance < 0.2:
            self._send("QUERY", requests={"consumed_energy": {}})
        elif chance < 0.23:
            self.registered += 1
            name, profile = f"p{self.registered}", {"type": "delay", "delay": 4}
            job = {"id": f"dyn!{self.registered}", "subtime": self.now, "res": 1, "profile": name}
            self._send("REGISTER_PROFILE", workload_name="dyn", profile_name=name, profile=profile)
            self._send("REGISTER_JOB", job_id=job["id"], job=job)
            self._send("SET_JOB_METADATA", job_id=job["id"], metadata="made here")

    def _start_jobs(self):
        if self.now > self.start_s + 58:
            self.free.discard(FAILING)
        for job in list(self.waiting):
            decision, hosts = {"job_id": job["id"]}, sorted(self.free)[: job["res"]]
            if self.draw.random() < 0.01:
                self._send("REJECT_JOB", **decision)
            elif len(hosts) == job["res"]:
                if self.draw.random() < 0.1:
                    hosts, decision["mapping"] = (
                        hosts[:1],
                        {str(executor): "0" for executor in range(job["res"])},
                    )
                self.free -= set(hosts)
                self.running[job["id"]] = set(hosts)
                self._send("EXECUTE_JOB", **decision, alloc=" ".join(map(str, hosts)))
            else:
                continue
            self.waiting.remove(job)
        if self.waiting and self.asleep:
            self._switch(self.asleep, self.draw.randrange(2))
            self.switching, self.asleep = self.switching | self.asleep, set()
