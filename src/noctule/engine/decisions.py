"""Applies a round's plan, passing each item through the validator first."""

from noctule.engine.execution import change_pace, interrupt, occupy
from noctule.engine.power_states import switch_nodes, wake_to_idle
from noctule.engine.queueing import reject
from noctule.engine.tables import Engine
from noctule.model.codes import Outcome
from noctule.model.compiled import compiled, inlined
from noctule.model.tables.lists import discard, drop_all_but_waiting
from noctule.model.tables.validator import (
    Fault,
    check_level,
    check_running,
    check_start,
    check_switch,
    check_waiting,
)
from noctule.policies.framework.folding import unfold

_FEW = 8
_MOST_PREEMPTIONS = 10_000


@inlined
def _passes(engine: Engine, fault: Fault, subject: int) -> bool:
    if fault != Fault.NONE:
        engine.fault, engine.fault_subject = fault.value, subject
    return fault == Fault.NONE


@inlined
def apply_plan(engine: Engine) -> None:
    """Stops at the first fault."""
    state, plan = engine.state, engine.state.plan
    for position in range(plan.starts.count):
        job = plan.starts.items[position]
        if not _passes(engine, check_start(state, job), job):
            return
        if plan.starts.count <= _FEW:
            discard(state.waiting, job, 0)
        occupy(engine, job)
    if plan.starts.count > _FEW:
        drop_all_but_waiting(state)
    plan.starts.count = 0
    if plan.switches.count:
        _apply_switches(engine)
    if (
        plan.retunes.count + plan.kills.count + plan.cancels.count + plan.rejections.count
        and not engine.fault
    ):
        _apply_job_changes(engine)


@compiled
def _apply_switches(engine: Engine) -> None:
    switches = engine.state.plan.switches
    for row in range(switches.count):
        first, end, on = switches.rows[row, 0], switches.rows[row, 1], switches.rows[row, 2] != 0
        if not _passes(engine, check_switch(engine.state, first, end, on), first):
            return
        if on:
            wake_to_idle(engine, first, end)
        else:
            switch_nodes(engine, first, end, on)
            engine.state.has_slept = True
    switches.count = 0


@compiled
def _apply_job_changes(engine: Engine) -> None:
    state, plan = engine.state, engine.state.plan
    for row in range(plan.retunes.count):
        job, level = plan.retunes.rows[row, 0], plan.retunes.rows[row, 1]
        if not (
            _passes(engine, check_running(state, job), job)
            and _passes(engine, check_level(state, level), job)
        ):
            return
        change_pace(engine, job, level)
    for stopped, outcome in ((plan.kills, Outcome.PREEMPTED.value), (plan.cancels, Outcome.CANCELLED.value)):
        for job in stopped.items[: stopped.count]:
            endless = state.jobs.preemptions[job] + 1 == _MOST_PREEMPTIONS
            if not _passes(engine, Fault.ENDLESS_KILLS if endless else check_running(state, job), job):
                return
            interrupt(engine, job, outcome)
    for row in range(plan.rejections.count):
        job = plan.rejections.rows[row, 0]
        if not _passes(engine, check_waiting(state, job), job):
            return
        if state.jobs.follower[job]:
            unfold(state, job, 0, by_rank=True)
        discard(state.waiting, job, 0)
        reject(engine, job, plan.rejections.rows[row, 1])
        state.changed = True
    plan.retunes.count = plan.kills.count = plan.cancels.count = plan.rejections.count = 0
