"""Sorts jobs by a key, lowest first, with ties in order of submission."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from noctule.jit.lowering import move_items
from noctule.model.compiled import compiled, inlined
from noctule.model.state import State
from noctule.model.struct import Floats, Ints, Struct

Rule = TypeVar("Rule", bound=Struct)


@inlined
def _before(key: Floats, job: int, other: int) -> bool:
    return bool(key[job] < key[other] or (key[job] == key[other] and job < other))


@inlined
def _sort_by_insertion(jobs: Ints, count: int, key: Floats, moves_left: int) -> int:
    """Returns how many it had sorted when it ran out of moves."""
    for index in range(1, count):
        job, position = jobs[index], index
        while position and _before(key, job, jobs[position - 1]):
            jobs[position] = jobs[position - 1]
            position -= 1
        jobs[position] = job
        moves_left -= index - position
        if moves_left < 0:
            return index + 1
    return count


@inlined
def _merge(jobs: Ints, key: Floats, first: int, middle: int, end: int, aside: int) -> None:
    """Two sorted stretches. The first is set aside from that position on."""
    left, left_end = aside, aside + middle - first
    move_items(jobs, left, first, middle - first)
    while left < left_end and middle < end:
        from_right = _before(key, jobs[middle], jobs[left])
        jobs[first] = jobs[middle] if from_right else jobs[left]
        first, middle, left = first + 1, middle + from_right, left + (not from_right)
    move_items(jobs, first, left, left_end - left)


@compiled
def _sort_by_merging(jobs: Ints, count: int, key: Floats, done: int) -> None:
    """Merges the stretches that are in order already. So many at the front are known to be."""
    work, bounds, stretches = np.empty(2 * count, np.int64), np.zeros(count + 1, np.int64), 1
    for index in range(count):
        work[index] = jobs[index]
        if index >= done and _before(key, jobs[index], jobs[index - 1]):
            bounds[stretches], stretches = index, stretches + 1
    while stretches > 1:
        bounds[stretches] = count
        for pair in range(0, stretches, 2):
            if pair + 1 < stretches:
                _merge(work, key, bounds[pair], bounds[pair + 1], bounds[pair + 2], count)
            bounds[pair >> 1] = bounds[pair]
        stretches = (stretches + 1) >> 1
    for index in range(count):
        jobs[index] = work[index]


@compiled
def sort_by(jobs: Ints, count: int, key: Floats) -> None:
    """A queue is nearly in last round's order, which suits insertion, unless whole groups of jobs move."""
    done = _sort_by_insertion(jobs, count, key, count + 64)
    if done < count:
        _sort_by_merging(jobs, count, key, done)


@compiled
def sort_stably(jobs: Ints, key: Floats, scratch: Ints) -> None:
    """Ties stay as they are. It makes a pass for each value of the key, so there should be few."""
    end, lowest = 0, -math.inf
    while end < len(jobs):
        first, later, next_lowest = end, 0, math.inf
        for job in jobs[first:]:
            is_later = key[job] > lowest
            jobs[end] = scratch[later] = job
            end, later = end + (not is_later), later + is_later
            next_lowest = min(next_lowest, key[job] if is_later else math.inf)
        for index in range(later):
            jobs[end + index] = scratch[index]
        lowest = next_lowest


@compiled
def nth_lowest(values: Floats, place: int) -> float:
    """Hoare's selection, counting from 0. It rearranges the values."""
    first, last = 0, len(values) - 1
    while first < last:
        pivot, low, high = values[place], first, last
        while low <= high:
            while values[low] < pivot:
                low += 1
            while pivot < values[high]:
                high -= 1
            if low <= high:
                values[low], values[high] = values[high], values[low]
                low, high = low + 1, high - 1
        first, last = low if high < place else first, high if place < low else last
    return float(values[place])


@inlined
def is_guarded(state: State, job: int) -> bool:
    return bool(state.now_s - state.jobs.ready_s[job] >= state.plan.guard_s)


@inlined
def apply_guard(state: State, job: int) -> None:
    if is_guarded(state, job):
        state.jobs.unguarded_score[job], state.jobs.score[job] = state.jobs.score[job], -math.inf


@inlined
def score_and_sort(
    state: State, set_score: Callable[[State, Rule, int], None], rule: Rule, guard_s: float
) -> None:
    """As `sort_queue`, in one pass with the scoring."""
    state.plan.guard_s = guard_s
    for position in range(state.waiting.count):
        set_score(state, rule, state.waiting.items[position])
        apply_guard(state, state.waiting.items[position])
    sort_by(state.waiting.items, state.waiting.count, state.jobs.score)


@compiled
def sort_queue(state: State, guard_s: float) -> None:
    """Sorts by `jobs.score`, but jobs that have waited `guard_s` go first, in order of submission."""
    state.plan.guard_s = guard_s
    for position in range(state.waiting.count):
        apply_guard(state, state.waiting.items[position])
    sort_by(state.waiting.items, state.waiting.count, state.jobs.score)
