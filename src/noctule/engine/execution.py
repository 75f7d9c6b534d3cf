"""Jobs that hold hosts: a running job is remaining work and a rate."""

import math

import numpy as np

from noctule.engine.event_queue import JOB_BEGINS, JOB_ENDS, event
from noctule.engine.meter import switch_off_job, switch_on_job
from noctule.engine.power_states import switch_nodes
from noctule.engine.queueing import enqueue, is_given_up, settle
from noctule.engine.tables import Engine
from noctule.model.codes import Outcome, Status
from noctule.model.compiled import compiled, inlined
from noctule.model.state import State
from noctule.model.tables.bitsets import add, has_all, remove
from noctule.model.tables.heap import push
from noctule.model.tables.holdings import nodes_of, offer_hosts_of, release
from noctule.model.tables.lists import append, fill
from noctule.model.tables.timing import end_of, full_rate, next_tick, revise_end, set_pace, tick


@inlined
def occupy(engine: Engine, job: int) -> None:
    """Gives a planned job its hosts. It begins now, or when they have booted."""
    state, jobs, hosts = engine.state, engine.state.jobs, engine.state.hosts
    for index in range(jobs.first_range[job], jobs.end_range[job]):
        first, end = state.ranges.first[index], state.ranges.end[index]
        remove(hosts.free, first, end)
        if jobs.start_s[job] > state.now_s and not has_all(hosts.wanted_on, first, end):
            switch_nodes(engine, hosts.node[first], hosts.node[end - 1] + 1, True)
    jobs.status[job] = Status.BOOTING
    state.booting += 1
    if not jobs.held[job]:
        begin_when_ready(engine, job)


@inlined
def begin_when_ready(engine: Engine, job: int) -> None:
    if engine.state.jobs.start_s[job] > engine.state.now_s:
        push(engine.agenda, engine.state.jobs.start_s[job], event(JOB_BEGINS, job, 0))
    else:
        begin(engine, job)


@compiled
def begin(engine: Engine, job: int) -> None:
    jobs, attempts = engine.state.jobs, engine.attempts
    jobs.status[job] = Status.RUNNING
    engine.state.booting -= 1
    row = engine.attempt_row[job] = attempts.count
    attempts.count += 1
    attempts.job[row], attempts.start_s[row] = job, jobs.start_s[job]
    attempts.first_range[row], attempts.end_range[row] = jobs.first_range[job], jobs.end_range[job]
    if jobs.restarts[job] or jobs.level[job]:
        attempts.attempt[row], attempts.level[row] = jobs.restarts[job], jobs.level[job]
    if jobs.has_details and jobs.profiled[job] and jobs.has_limit[job]:
        _fit_to_walltime(engine, job)
    switch_on_job(engine, job)
    _await_end(engine, job)
    if jobs.has_details and jobs.io_demand[job] > 0:
        engine.io_demand += jobs.io_demand[job]


@compiled
def _fit_to_walltime(engine: Engine, job: int) -> None:
    """Whether a Batsim job ends in time depends on its hosts. Batsim cuts a delay as long as its limit."""
    future, limit_s = engine.future, engine.future.limit_s[job]
    if future.profile_s[job] < math.inf:
        run_s = future.profile_s[job] / full_rate(engine.state, job)
        future.work_s[job] = min(run_s, limit_s)
        future.overruns[job] = run_s > limit_s or (run_s == limit_s and future.delay_share[job] == 1)


@inlined
def _await_end(engine: Engine, job: int) -> None:
    if not engine.follows:
        end_s = end_of(engine.state, job, engine.future.work_s[job])
        end_at(engine, job, end_s if end_s > engine.state.now_s else next_tick(engine.state.now_s))


@inlined
def end_at(engine: Engine, job: int, end_s: float) -> None:
    engine.due_s[job] = end_s
    push(engine.agenda, end_s, event(JOB_ENDS, job, 0))


@compiled
def change_pace(engine: Engine, job: int, level: int) -> None:
    state, jobs = engine.state, engine.state.jobs
    running = jobs.status[job] == Status.RUNNING
    if running:
        switch_off_job(engine, job)
        jobs.done_s[job] += (state.now_s - jobs.paced_s[job]) * jobs.rate[job]
        jobs.paced_s[job] = state.now_s
        if level != jobs.level[job]:
            log, row = engine.retunes, engine.retunes.count
            log.time_s[row], log.job[row], log.level[row] = state.now_s, job, level
            log.count += 1
    set_pace(state, job, level)
    revise_end(state, job)
    if running:
        switch_on_job(engine, job)
        _await_end(engine, job)


@compiled
def slow_for_io(engine: Engine) -> None:
    """Above the machine's bandwidth, all jobs that do I/O slow in proportion."""
    state = engine.state
    share = state.io_bandwidth / engine.io_demand if engine.io_demand > state.io_bandwidth + 1e-6 else 1.0
    if share != state.io_share:
        state.io_share = share
        for job in state.running.items[: state.running.count].copy():
            if state.jobs.io_demand[job] > 0:
                change_pace(engine, job, state.jobs.level[job])


@compiled
def _vacate(engine: Engine, job: int) -> None:
    state, jobs, nodes = engine.state, engine.state.jobs, engine.state.nodes
    release(state, job)
    offer_hosts_of(state, job)
    for index in range(jobs.first_range[job], jobs.end_range[job]):
        first, end = state.ranges.first[index], state.ranges.end[index]
        add(state.hosts.free, first, end)
        if nodes.tracks_idleness:
            idle_s = max(state.now_s, jobs.start_s[job])
            nodes.oldest_idle_s = min(nodes.oldest_idle_s, idle_s)
            fill(nodes.idle_since_s, state.hosts.node[first], state.hosts.node[end - 1] + 1, idle_s)
    state.changed = True


@inlined
def _close_attempt(engine: Engine, job: int, outcome: int) -> None:
    state, jobs, row = engine.state, engine.state.jobs, engine.attempt_row[job]
    switch_off_job(engine, job)
    engine.attempts.end_s[row] = engine.meter.last_end_s = state.now_s
    engine.meter.energy_at_last_end_j = engine.meter.energy_j
    if outcome:
        engine.attempts.outcome[row] = jobs.outcome[job] = outcome
    if jobs.has_details and jobs.io_demand[job] > 0:
        engine.io_demand -= jobs.io_demand[job]
    if jobs.has_details and jobs.pulling_s[job] > 0 and _progress_s(state, job) >= jobs.pulling_s[job]:
        _keep_image(state, job)
    _vacate(engine, job)


@compiled
def _keep_image(state: State, job: int) -> None:
    for node in nodes_of(state, job):
        state.nodes.has_image[state.jobs.image[job], node] = True


@inlined
def _progress_s(state: State, job: int) -> float:
    return float(state.jobs.done_s[job] + (state.now_s - state.jobs.paced_s[job]) * state.jobs.rate[job])


@inlined
def mark_ended(engine: Engine, job: int) -> None:
    state = engine.state
    state.jobs.status[job], state.jobs.end_s[job] = Status.ENDED, state.now_s
    if not is_given_up(state, job):
        state.jobs.run_s[job] = engine.future.work_s[job]
        if engine.future.has_details:
            state.jobs.measured_intensity[job] = engine.future.intensity[job]
    append(state.ended, job)
    settle(engine, job)


@inlined
def finish(engine: Engine, job: int) -> None:
    state, jobs = engine.state, engine.state.jobs
    if engine.follows and engine.future.work_s[job] == math.inf:
        engine.future.work_s[job] = jobs.saved_s[job] + tick(_progress_s(state, job) - jobs.pulling_s[job])
    if jobs.restarts[job] or jobs.checkpoint_every_s[job]:
        jobs.outcome[job] = Outcome.COMPLETED
        progress_s = _progress_s(state, job)
        overhead_s = progress_s - jobs.pulling_s[job] - (engine.future.work_s[job] - jobs.saved_s[job])
        seconds_per_work = (state.now_s - jobs.start_s[job]) / progress_s
        engine.attempts.overhead_s[engine.attempt_row[job]] = max(tick(overhead_s * seconds_per_work), 0.0)
    _close_attempt(engine, job, Outcome.LIMIT_REACHED.value * engine.future.overruns[job])
    mark_ended(engine, job)


@compiled
def _split_progress(engine: Engine, job: int) -> None:
    """Sorts an interrupted attempt's time into work that checkpoints keep, overhead, and lost work."""
    state, jobs = engine.state, engine.state.jobs
    progress_s = _progress_s(state, job)
    if progress_s <= 0:
        return
    left_s = max(progress_s - jobs.pulling_s[job], 0.0)
    overhead_s = min(left_s, state.restart_s) if jobs.saved_s[job] > 0 else 0.0
    left_s -= overhead_s
    interval_s = jobs.checkpoint_every_s[job]
    if interval_s > 0:
        taken = np.floor((left_s + 1e-6) / (interval_s + state.checkpoint_s))
        left_s = max(left_s - taken * (interval_s + state.checkpoint_s), 0.0)
        overhead_s += taken * state.checkpoint_s + max(left_s - interval_s, 0.0)
        left_s = min(left_s, interval_s)
        jobs.saved_s[job] += taken * interval_s
    row, seconds_per_work = engine.attempt_row[job], (state.now_s - jobs.start_s[job]) / progress_s
    engine.attempts.overhead_s[row] = overhead_s * seconds_per_work
    engine.attempts.lost_s[row] = left_s * seconds_per_work


@compiled
def interrupt(engine: Engine, job: int, outcome: int = Outcome.INTERRUPTED.value) -> None:
    """Or preempts or cancels it. A job that has not begun goes back to the queue at no cost."""
    state, jobs = engine.state, engine.state.jobs
    ready_s = jobs.ready_s[job]
    if jobs.status[job] == Status.BOOTING:
        state.booting -= 1
        _vacate(engine, job)
    else:
        if (
            outcome == Outcome.INTERRUPTED
            and jobs.restarts[job] - jobs.preemptions[job] >= state.plan.restart_limit
        ):
            outcome = Outcome.ABANDONED.value
        _split_progress(engine, job)
        _close_attempt(engine, job, outcome)
        if is_given_up(state, job):
            mark_ended(engine, job)
            return
        jobs.restarts[job] += 1
        jobs.preemptions[job] += outcome == Outcome.PREEMPTED
        ready_s = state.now_s
    jobs.done_s[job] = jobs.pulling_s[job] = 0.0
    jobs.level[job] = jobs.chosen_level[job] = 0
    jobs.held[job] = False
    engine.due_s[job] = math.inf
    enqueue(state, job)
    jobs.ready_s[job] = ready_s
