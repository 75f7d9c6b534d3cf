"""The event loop: apply all that happens at one instant, call the scheduler, apply its decision."""

import math
from enum import IntEnum

from noctule.engine.decisions import apply_plan
from noctule.engine.event_queue import JOB_BEGINS, JOB_ENDS, next_event_s, parts_of
from noctule.engine.execution import begin, finish, slow_for_io
from noctule.engine.failures import apply_node_events
from noctule.engine.meter import move_clock, read_meter, record_power
from noctule.engine.power_states import finish_switching
from noctule.engine.queueing import release_eligible, submit
from noctule.engine.tables import Engine
from noctule.jit.lowering import call_address
from noctule.model.compiled import compiled, inlined
from noctule.model.tables.heap import pop
from noctule.model.tables.timing import next_tick, tick

# A scheduler that sets this many timers in a row on an idle machine, starting nothing, never will.
_MOST_IDLE_ROUNDS = 1_000_000


class Stop(IntEnum):
    DONE = 0
    PAUSED = 1  # At the time asked for.
    BREATHING = 2  # So that Python can show progress and notice Ctrl-C.
    FULL = 3  # A table must grow.
    STALLED = 4
    FAULT = 5


@inlined
def next_instant_s(engine: Engine) -> float:
    """When something next happens, as far as the engine knows."""
    state, future, events = engine.state, engine.future, engine.node_events
    if engine.again:
        return state.now_s
    time_s = next_event_s(engine)
    if state.jobs.count < future.count:
        time_s = min(time_s, future.submit_s[state.jobs.count])
    if events.next < len(events.time_s):
        time_s = min(time_s, events.time_s[events.next])
    if engine.held_jobs.count:
        time_s = min(time_s, engine.held_jobs.key[0])
    timer_s = min(state.plan.call_s, state.plan.replan_s)
    if timer_s < time_s:
        time_s = min(time_s, max(tick(timer_s), next_tick(state.now_s)))
    return max(time_s, state.now_s)


@inlined
def _has_room(engine: Engine) -> bool:
    """Whether the tables can take whatever one round may add."""
    hosts, jobs = 4 * engine.state.hosts.count, 4 * len(engine.due_s)
    return (
        (max(engine.attempts.count, engine.retunes.count) + min(hosts, jobs) <= len(engine.attempts.job))
        & (engine.agenda.count + hosts <= len(engine.agenda.item))
        & (engine.state.ranges.count + hosts <= len(engine.state.ranges.first))
        & (engine.switches.count + hosts <= len(engine.switches.power))
        & (engine.power.count < len(engine.power.time_s))
    )


@inlined
def _apply_events(engine: Engine) -> None:
    """Ends come first, so a job that ends as its node fails has completed. A failure then beats a start."""
    state, events = engine.state, engine.node_events
    nodes_due = events.next < len(events.time_s) and events.time_s[events.next] <= state.now_s
    while True:
        kind, subject, end = JOB_BEGINS, -1, 0
        if next_event_s(engine) <= state.now_s:
            kind, subject, end = parts_of(engine.agenda.item[0])
        if kind == JOB_BEGINS and nodes_due:
            apply_node_events(engine)
            nodes_due = False
            continue
        if subject < 0:
            break
        pop(engine.agenda)
        if kind == JOB_ENDS:
            finish(engine, subject)
        elif kind == JOB_BEGINS:
            begin(engine, subject)
        else:
            finish_switching(engine, subject, end)
    while state.jobs.count < engine.future.count and engine.future.submit_s[state.jobs.count] <= state.now_s:
        submit(engine)
    if engine.held_jobs.count:
        release_eligible(engine)


@inlined
def call_scheduler(engine: Engine) -> None:
    state, plan = engine.state, engine.state.plan
    state.repeated, engine.last_round_s = state.now_s == engine.last_round_s, state.now_s
    state.timed = not state.changed and tick(plan.replan_s) <= state.now_s
    state.changed |= state.timed
    state.rounds += 1
    call_address(engine.round_function, state, engine.round_memory, 0)
    state.changed = False
    state.queued.count = state.failed.count = 0
    state.ended_seen = state.ended.count


@inlined
def _over_cap(engine: Engine) -> bool:
    cap = engine.state.cap
    return cap.count > 0 and cap.meter_w > cap.watts[cap.step] + 1e-6


@inlined
def _update_meter(engine: Engine) -> None:
    if engine.state.io_bandwidth < math.inf:
        slow_for_io(engine)
    read_meter(engine)


@compiled
def advance(engine: Engine, until_s: float, effort: int) -> Stop:
    """Returns for breath once `effort` is spent. A round takes the more of it, the more jobs wait."""
    state, plan = engine.state, engine.state.plan
    while effort > 0:
        effort -= 1 + (state.waiting.count >> 3)
        if engine.closed and engine.settled == engine.future.count:
            return Stop.DONE
        if not _has_room(engine):
            return Stop.FULL
        time_s = next_instant_s(engine)
        if time_s > until_s:
            return Stop.PAUSED
        if time_s == math.inf or engine.idle_rounds > _MOST_IDLE_ROUNDS:
            return Stop.STALLED

        move_clock(engine, time_s)
        _apply_events(engine)
        _update_meter(engine)
        engine.again = False
        if state.changed or tick(min(plan.call_s, plan.replan_s)) <= time_s or _over_cap(engine):
            idle = not (state.changed or state.running.count) and state.jobs.count == engine.future.count
            engine.idle_rounds = engine.idle_rounds + 1 if idle else 0
            call_scheduler(engine)
            if state.aborted:
                return Stop.FAULT
            raised_or_lowered = plan.starts.count + plan.retunes.count > 0
            apply_plan(engine)
            if engine.fault:
                return Stop.FAULT
            _update_meter(engine)
            engine.again = state.changed or (raised_or_lowered and _over_cap(engine))
        if engine.records:
            record_power(engine)
    return Stop.BREATHING
