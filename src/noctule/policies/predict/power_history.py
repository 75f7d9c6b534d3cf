"""Predicts a job's power from the measured power of similar jobs that have ended."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from noctule.model.codes import Stage, Status
from noctule.model.compiled import Hook, compiled, inlined
from noctule.model.state import EQUIPMENT, State
from noctule.model.struct import Floats, Ints, Struct, sized
from noctule.model.tables.holdings import book_watts
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.folding import stop_folding
from noctule.policies.framework.part import Role
from noctule.policies.predict import Predictor

# A job belongs to one circle of each kind, from the widest to the narrowest.
_CIRCLES = 6
_EVERYONE, _SHAPE, _USER, _PROGRAM, _REPEAT, _BATCH = range(_CIRCLES)
_SLOT_BITS = 12  # A circle that takes another's slot replaces it, so memory is bounded.
_REMEMBERED = (1000.0, 200.0, 50.0, 20.0, 20.0, 20.0)  # Jobs, by kind of circle.
_WIDER_WEIGHT = 0.5  # The next wider circle counts as so many jobs.
_WIDER_SPREAD_WEIGHT = 3.0
_BATCH_GAP_S = 10.0
_FIRST_SPREAD, _LEAST_SPREAD = 0.5, 0.02

# Errors are counted in units of the predicted spread, in bins from -_ERROR_RANGE to _ERROR_RANGE.
_BINS, _ERROR_RANGE = 320, 8.0
_REMEMBERED_ERRORS = 3000.0
_REFRESHED = 32  # Waiting jobs per round: so many at the front, and as many more in turn.


class History(Struct):
    coverage: float
    measured: int
    calibrated: int  # The value of `measured` when `margin` was set.
    margin: float  # In spreads.
    turn: int
    highest_cap_w: Floats = sized("cap_steps")  # From each step on.
    errors: Floats = sized(_BINS)

    key: Ints = sized(_CIRCLES, 1 << _SLOT_BITS)
    count: Floats = sized(_CIRCLES, 1 << _SLOT_BITS)
    mean: Floats = sized(_CIRCLES, 1 << _SLOT_BITS)
    variance: Floats = sized(_CIRCLES, 1 << _SLOT_BITS)

    last_of_user: Ints = sized("jobs")  # A job, plus 1.
    circles: Ints = sized("jobs", _CIRCLES)  # Keys; 0 where the log lacks the feature.
    expected: Floats = sized("jobs")  # Intensities as last predicted; 0 if there was nothing to go by.
    spread: Floats = sized("jobs")
    bound: Floats = sized("jobs")
    with_margin: Ints = sized("jobs")  # Started jobs that are still charged their bound.
    with_margin_count: int


@inlined
def _mixed(key: int, value: int) -> int:
    key = (key ^ value) * 6364136223846793005 + 1442695040888963407
    return key ^ (key >> 29)


@inlined
def _slot(key: int) -> int:
    return (key >> 32) & ((1 << _SLOT_BITS) - 1)


@compiled
def _join_circles(state: State, history: History, job: int) -> None:
    jobs, circles = state.jobs, history.circles[job]
    # Without a limit of its own, a job's limit is its true run time.
    limit_s = int(jobs.limit_s[job]) if jobs.has_limit[job] else 0
    shape = _mixed(_mixed(1, jobs.queue[job]), int(math.log2(jobs.size[job])))
    for kind in range(EQUIPMENT - 1):
        shape = _mixed(shape, int(1000 * jobs.equipment[job, kind]))
    user = _mixed(2, jobs.user[job])
    program = _mixed(user, jobs.name[job])
    circles[_EVERYONE], circles[_SHAPE] = 1, shape
    circles[_USER] = user if jobs.user[job] else 0
    circles[_PROGRAM] = program if jobs.name[job] else 0
    circles[_REPEAT] = _mixed(_mixed(_mixed(program, shape), jobs.size[job]), limit_s)
    last = history.last_of_user[jobs.user[job]] - 1
    alike = last >= 0 and history.circles[last, _REPEAT] == circles[_REPEAT]
    in_batch = alike and abs(jobs.submit_s[job] - jobs.submit_s[last]) <= _BATCH_GAP_S
    circles[_BATCH] = history.circles[last, _BATCH] if in_batch else _mixed(3, job)
    history.last_of_user[jobs.user[job]] = job + 1


@compiled
def _most_that_fits(state: State, job: int, cap_w: float, level: int) -> float:
    """The intensity at which the job alone would reach that cap, at that frequency level."""
    usual_w = max(state.groups.extra_w[:, level].max() * state.jobs.size[job], 1e-9)
    return float((cap_w - state.cap.idle_w) / usual_w * (1 - 1e-9))


@compiled
def _predict(state: State, history: History, job: int) -> None:
    mean, variance, narrowest = 1.0, _FIRST_SPREAD**2, _EVERYONE
    for kind in range(_CIRCLES):
        key = history.circles[job, kind]
        slot = _slot(key)
        if key and history.key[kind, slot] == key:
            count, narrowest = history.count[kind, slot], kind
            mean += (history.mean[kind, slot] - mean) * count / (count + _WIDER_WEIGHT)
            trust = (count - 1) / (count - 1 + _WIDER_SPREAD_WEIGHT)
            variance += (history.variance[kind, slot] - variance) * trust
    spread = math.sqrt(variance) + _LEAST_SPREAD
    bound = max(mean + history.margin * spread, _LEAST_SPREAD)
    if state.cap.count:
        if narrowest < _REPEAT:  # What other kinds of job drew is too little to reject this one on.
            cap_w = history.highest_cap_w[state.cap.step]
            mean = min(mean, max(_most_that_fits(state, job, cap_w, state.groups.levels - 1), 1.0))
        # Caution alone never slows a job down or has it rejected.
        bound = min(bound, max(mean, _most_that_fits(state, job, state.cap.lowest_w, 0)))
    history.expected[job], history.spread[job] = mean, spread
    state.jobs.intensity[job] = history.bound[job] = bound


@compiled
def _calibrate(history: History) -> None:
    """The conformal quantile of recent errors, or their largest while they are too few for that."""
    history.calibrated = history.measured
    above = max((1 - history.coverage) * (history.errors.sum() + 1) - 1, 0.0)
    for index in range(_BINS - 1, -1, -1):
        above -= history.errors[index]
        if above < 0:
            history.margin = (2 * (index + 1) / _BINS - 1) * _ERROR_RANGE
            return


@Hook
def _learn(state: State, history: History, job: int) -> int:
    intensity = state.jobs.measured_intensity[job]
    if history.expected[job]:
        state.jobs.intensity[job] = history.bound[job]  # The results score what the job was admitted on.
    if intensity <= 0:
        return 0
    if history.expected[job]:
        error = (intensity - history.expected[job]) / history.spread[job]
        for index in range(_BINS):
            history.errors[index] *= 1 - 1 / _REMEMBERED_ERRORS
        history.errors[int(min(max(np.floor((error / _ERROR_RANGE + 1) * _BINS / 2), 0), _BINS - 1))] += 1
    if not history.circles[job, _EVERYONE]:
        _join_circles(state, history, job)
    for kind in range(_CIRCLES):
        key = history.circles[job, kind]
        slot = _slot(key)
        if key:
            known = history.count[kind, slot] if history.key[kind, slot] == key else 0.0
            count, gap = min(known + 1, _REMEMBERED[kind]), intensity - history.mean[kind, slot]
            history.key[kind, slot], history.count[kind, slot] = key, count
            history.mean[kind, slot] += gap / count
            history.variance[kind, slot] = (1 - 1 / count) * (history.variance[kind, slot] + gap**2 / count)
    history.measured += 1
    stop_folding(state)  # From now on, jobs are predicted one by one.
    return 0


@Hook
def _greet(state: State, history: History, job: int) -> int:
    if not history.circles[job, _EVERYONE]:
        _join_circles(state, history, job)
    if history.measured:
        _predict(state, history, job)
    return 0


@Hook
def _refresh(state: State, history: History, _: int) -> int:
    waiting = state.waiting
    if history.calibrated < history.measured:
        _calibrate(history)
        for position in range(min(waiting.count, _REFRESHED)):
            _predict(state, history, waiting.items[position])
        for _step in range(min(waiting.count - _REFRESHED, _REFRESHED)):
            history.turn = (history.turn + 1) % (waiting.count - _REFRESHED)
            _predict(state, history, waiting.items[_REFRESHED + history.turn])
    return 0


@Hook
def _drop_margins(state: State, history: History, _: int) -> int:
    """A running job shows on the meter, which holds back starts by itself. Its margin would lie idle."""
    kept = 0
    for job in history.with_margin[: history.with_margin_count]:
        if state.jobs.status[job] == Status.RUNNING:
            state.jobs.intensity[job] = history.expected[job]
            book_watts(state, job)
        elif state.jobs.status[job] == Status.BOOTING:
            history.with_margin[kept] = job
            kept += 1
    history.with_margin_count = kept
    return 0


@Hook
def _note_starts(state: State, history: History, _: int) -> int:
    for job in state.plan.starts.items[: state.plan.starts.count]:
        if history.expected[job]:
            history.with_margin[history.with_margin_count] = job
            history.with_margin_count += 1
    return 0


class PowerHistory(Predictor):
    """Admits a job on a bound that `coverage` of jobs stay under. It is the default under a power cap.

    A running job is charged its expected power, or still its bound with `keep_margin`.
    """

    folds = True
    roles = (Role.PREDICTS_POWER,)

    coverage: Annotated[float, Field(gt=0, lt=1)] = 0.9
    keep_margin: bool = False

    def attach(self, binding: Binding) -> None:
        highest_cap_w = np.maximum.accumulate(binding.state.cap.watts[::-1])[::-1]
        history = binding.memory(History, coverage=self.coverage, margin=2.0, highest_cap_w=highest_cap_w)
        binding.on(Stage.ENDED, _learn, history)
        binding.on(Stage.QUEUED, _greet, history)
        binding.on(Stage.PREPARE, _refresh, history)
        if not self.keep_margin:
            binding.on(Stage.PREPARE, _drop_margins, history)
            binding.on(Stage.WAKE, _note_starts, history)
