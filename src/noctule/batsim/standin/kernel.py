"""Actors that take turns, and work that runs down at a rate.

Which events share a message depends on gaps of under a nanosecond, so time moves here as in SimGrid:
each step takes its length off all that is under way, and what is then nearly done is done.
"""

import math
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

_SLEEP_PRECISION_S = 1e-9
_WORK_PRECISION = 1e-14


@dataclass(eq=False)
class Activity:
    slot: int
    number: int
    on_end: Callable[[], None] | None
    waiter: "Actor | None" = None
    pending: bool = True


class Post(NamedTuple):
    """Hands the server something to do, and waits until it has taken it."""

    handle: Callable[[], None]
    from_master: bool = True  # Otherwise the hand-over takes no time.


# An actor waits for a post, for the first of some activities, or (with None) for its next turn.
Wait: TypeAlias = Post | tuple[Activity, ...] | None
Actor: TypeAlias = Generator[Wait, Activity | None, None]


class Kernel:
    def __init__(self, hand_over_rate: float, after_post: Callable[[], None]) -> None:
        self.now_s = 0.0
        self.mailbox: deque[tuple[Post, Actor]] = deque()
        self._hand_over_rate, self._after_post = hand_over_rate, after_post
        self._ready: list[tuple[Actor, Activity | None]] = []
        self._receiving = False
        self._activities: dict[int, Activity] = {}
        self._free_slots: list[int] = []
        self._left, self._rate, self._precision = np.empty((3, 0))
        self._started = 0

    def spawn(self, actor: Actor) -> None:
        self._ready.append((actor, None))

    def sleep(self, duration_s: float, on_end: Callable[[], None] | None = None) -> Activity:
        return self._start(duration_s, 1.0, _SLEEP_PRECISION_S, on_end)

    def work(self, rate: float, on_end: Callable[[], None] | None = None) -> Activity:
        """One unit of it. At an infinite rate it takes no time."""
        amount, rate = (1.0, rate) if rate < math.inf else (0.0, 1.0)
        return self._start(amount, rate, _WORK_PRECISION, on_end)

    def set_rate(self, activity: Activity, rate: float) -> None:
        if activity.pending and rate < math.inf:
            self._rate[activity.slot] = rate

    def left(self, activity: Activity) -> float:
        return float(self._left[activity.slot]) if activity.pending else 0.0

    def cancel(self, activity: Activity) -> None:
        if activity.pending:
            activity.pending = False
            del self._activities[activity.slot]
            self._left[activity.slot], self._rate[activity.slot] = math.inf, 1.0
            self._free_slots.append(activity.slot)

    def step(self) -> bool:
        """Lets the actors run, then moves to the next end. Returns False if nothing is left to end."""
        while self._ready:
            turn, self._ready = self._ready, []
            for actor, wait in [(actor, self._resume(actor, ended)) for actor, ended in turn]:
                self._block(actor, wait)
        if self.mailbox and not self._receiving:
            self._receiving = True
            self.spawn(self._receive(*self.mailbox.popleft()))
            return True
        if not self._activities or (length_s := float((self._left / self._rate).min())) == math.inf:
            return False
        self.now_s += length_s
        self._left -= self._rate * length_s
        ended = [self._activities[slot] for slot in (self._left < self._precision).nonzero()[0].tolist()]
        for activity in sorted(ended, key=lambda activity: activity.number):
            self.cancel(activity)
            if activity.on_end:
                activity.on_end()
            if activity.waiter and all(activity.waiter is not actor for actor, _ in self._ready):
                self._ready.append((activity.waiter, activity))
        return True

    def _receive(self, post: Post, sender: Actor) -> Actor:
        yield (self.work(self._hand_over_rate if post.from_master else math.inf),)
        self.spawn(sender)
        post.handle()
        self._after_post()
        self._receiving = False

    @staticmethod
    def _resume(actor: Actor, ended: Activity | None) -> Wait:
        try:
            return actor.send(ended)
        except StopIteration:
            return ()

    def _block(self, actor: Actor, wait: Wait) -> None:
        if wait is None:
            self.spawn(actor)
        elif isinstance(wait, Post):
            self.mailbox.append((wait, actor))
        else:
            for activity in wait:
                activity.waiter = actor

    def _start(
        self, amount: float, rate: float, precision: float, on_end: Callable[[], None] | None
    ) -> Activity:
        if not self._free_slots:
            size = len(self._left)
            self._left = np.append(self._left, np.full(size + 8, math.inf))
            self._rate = np.append(self._rate, np.ones(size + 8))
            self._precision = np.append(self._precision, np.zeros(size + 8))
            self._free_slots += range(size, len(self._left))
        slot = self._free_slots.pop()
        self._left[slot], self._rate[slot], self._precision[slot] = amount, rate, precision
        self._started += 1
        activity = self._activities[slot] = Activity(slot, self._started, on_end)
        return activity
