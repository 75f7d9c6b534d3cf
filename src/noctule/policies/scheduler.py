"""A scheduler put together from parts."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import TypeAlias, TypeVar

import numpy as np

from noctule.errors import PolicyError
from noctule.model.codes import Stage
from noctule.model.decision import Decision, Need, Policy
from noctule.model.view import Job, View
from noctule.policies.admit import Admission
from noctule.policies.backfill import Backfiller
from noctule.policies.backfill.easy import Easy
from noctule.policies.framework.binding import LEARNING_STAGES, Binding
from noctule.policies.framework.consulting import consult
from noctule.policies.framework.contract import check_parts
from noctule.policies.framework.part import Part, Role
from noctule.policies.framework.power_cap import Throttle, screen_queue, throttle
from noctule.policies.framework.round import Rounds
from noctule.policies.framework.site_rules import Evictions, clear_for_maintenance, preempt
from noctule.policies.orders import Ranker
from noctule.policies.orders.functions import Score
from noctule.policies.place import Placer
from noctule.policies.power import PowerManager
from noctule.policies.predict import Predictor
from noctule.policies.predict.power_history import PowerHistory
from noctule.policies.python_policy import Plain
from noctule.policies.recover import Recovery

Kind = TypeVar("Kind", bound=Part)
Parts: TypeAlias = Kind | tuple[Kind, ...]

SLOTS = ("predict", "order", "admit", "backfill", "place", "power", "recover")
_MOST_CONSULTED = 100


@dataclass(frozen=True)
class Scheduler:
    """A scheduler put together from parts. Each slot takes one or several. With none given, this is EASY.

    `order` also takes a function of a job and the time: the lowest value goes first.
    """

    predict: Parts[Predictor] = ()
    order: Parts[Ranker] | Callable[[Job, float], float] = ()
    admit: Parts[Admission] = ()
    backfill: Parts[Backfiller] = field(default_factory=Easy)
    place: Parts[Placer] = ()
    power: Parts[PowerManager] = ()
    recover: Parts[Recovery] = ()
    round_s: float = 0.0  # The queue is looked at no more often than this.

    def __post_init__(self) -> None:
        if callable(self.order) and not isinstance(self.order, type):
            object.__setattr__(self, "order", Score(function=self.order))
        check_parts({slot: tuple(self.parts(slot)) for slot in SLOTS})

    def parts(self, *slots: str) -> Iterator[Part]:
        """Those of these slots, or of all."""
        for slot in slots or SLOTS:
            parts = getattr(self, slot)
            yield from parts if isinstance(parts, tuple | list) else (parts,)

    @property
    def needs(self) -> Need:
        return reduce(or_, (part.needs for part in self.parts()), Need.NOTHING)

    def decide(self, view: View) -> Decision:
        """For policies that consult or wrap this one. Its parts learn only from the rounds it is shown."""
        in_charge, *consulted = view.bindings
        bound = next((each for each in consulted if each.scheduler is self or each.scheduler == self), None)
        if bound is None:
            if len(consulted) == _MOST_CONSULTED:
                raise PolicyError(
                    f"the policy has consulted over {_MOST_CONSULTED} different schedulers, each of which "
                    "learns from nothing; make them once, outside decide()"
                )
            view.bindings.append(bound := Bound(self, view))
        return consult(bound, bound.rounds, in_charge)


class Bound(Binding):
    """A scheduler with its parts attached to a run."""

    def __init__(self, scheduler: Scheduler, view: View) -> None:
        super().__init__(view, (role for part in scheduler.parts() for role in part.roles))
        self.scheduler = scheduler
        self.settings.is_ordered = any(scheduler.parts("order"))
        self.settings.sleeps = Need.SLEEP in scheduler.needs
        self.rounds = self.memory(Rounds, round_s=scheduler.round_s)
        for part in scheduler.parts():
            self._actor, self._stages = type(part).__name__, (*LEARNING_STAGES, *part.stages)
            part.attach(self)
        self._actor, self._stages = "the scheduler", tuple(Stage)
        for part in scheduler.parts():
            part.finish(self)


def bind(policy: Policy, view: View) -> Bound:
    """Makes any policy the one in charge of a run. Whichever it is, it honours the site's cap and rules."""
    scheduler = policy if type(policy) is Scheduler else Scheduler(backfill=Plain(policy=policy))
    in_python = any(isinstance(part, Plain) for part in scheduler.parts())
    view.state.nodes.tracks_idleness = in_python or Need.SLEEP in scheduler.needs
    bound = Bound(scheduler, view)
    view.bindings[:] = [bound]
    if view.state.cap.count:
        if Role.PREDICTS_POWER not in bound.roles:
            PowerHistory().attach(bound)
        bound.on(Stage.PREPARE, screen_queue)
        bound.on(Stage.SLEEP, throttle, bound.memory(Throttle))
    rules = view.site.platform.rules
    if rules.preemptions:
        bound.on(Stage.SELECT, preempt, bound.shared(Evictions))
    if rules.reservations:
        bound.on(Stage.SLEEP, clear_for_maintenance, bound.shared(Evictions))
    bound.settings.folds = _may_fold(bound)
    bound.settings.running_in_any_order = _may_leave_unsorted(bound)
    bound.settings.folds_by_user = any(part.tells_users_apart for part in scheduler.parts("order", "admit"))
    bound.install()
    return bound


def _may_fold(bound: Bound) -> bool:
    """Where nodes differ in speed, or in watts under a cap, a job may fit although a like one did not."""
    groups, capped = bound.state.groups, bound.state.cap.count > 0
    unequal = np.ptp(groups.speed) or (
        capped and (np.ptp(groups.extra_w, axis=0).any() or np.ptp(groups.gpu_w))
    )
    awake = not bound.settings.sleeps
    parts_fold = all(part.folds and (awake or part.folds_beside_sleep) for part in bound.scheduler.parts())
    remembers_order = bound.settings.is_ordered and Role.SORTS not in bound.roles  # It is only rearranged.
    return parts_fold and Role.BACKFILLS in bound.roles and not (unequal or remembers_order)


def _may_leave_unsorted(bound: Bound) -> bool:
    """On shared nodes the planner goes by each node's own jobs, and not by the list of all."""
    state, settings, hooks = bound.state, bound.settings, bound.hooks.count
    pooled = state.cap.count or settings.io_limit < math.inf
    unread = settings.folds and not (pooled or hooks[Stage.PREPARE] or hooks[Stage.WAKE])
    return bool(unread and state.shares_nodes and not state.running.count)
