"""The learned order, which holds the network for the other learned parts."""

import math
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from noctule.errors import PolicyError
from noctule.model.codes import Stage
from noctule.model.compiled import Hook, compiled
from noctule.model.state import State
from noctule.model.struct import Singles
from noctule.model.tables.building import equipment_of
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.folding import stop_folding
from noctule.policies.framework.part import Role
from noctule.policies.graph.attention import adopt_proposal, propose
from noctule.policies.graph.backlog import join_line, longest_in_line_s
from noctule.policies.graph.graph_building import joules_per_work, observe
from noctule.policies.graph.history import close_step, note_arrival, note_end, note_round
from noctule.policies.graph.layout import STEP_JOBS, Edge, Feature
from noctule.policies.graph.like_jobs import request_key
from noctule.policies.graph.network import Network
from noctule.policies.graph.requests import by_shape
from noctule.policies.graph.scoring import score_follower, score_queue
from noctule.policies.graph.shadow import catch_up, never_fits, queue_in_shadow, reveal_in_shadow
from noctule.policies.graph.survey import survey_machine, survey_queue
from noctule.policies.graph.tables import Brain
from noctule.policies.graph.weights import read_weights, weights_of
from noctule.policies.orders import Order

Importance = Annotated[float, Field(ge=0, le=1e6)]


@Hook
def _learn_from_end(state: State, brain: Brain, job: int) -> int:
    note_end(state, brain, job)
    reveal_in_shadow(state, brain.shadow, job)
    return 0


@Hook
def _learn_from_arrival(state: State, brain: Brain, job: int) -> int:
    note_arrival(state, brain, job)
    brain.queue.request[job] = request_key(state, job)  # It changes when a job is queued again.
    if brain.has_deadline:
        if by_shape(state, brain) and not brain.shadow.seen[job] and not never_fits(state, job):
            join_line(state, brain, job)
        queue_in_shadow(state, brain, job)
    if brain.tells_jobs_apart or not brain.has_leaders:
        stop_folding(state)
    return 0


@compiled
def _read_graph(state: State, brain: Brain) -> None:
    observe(state, brain)
    propose(brain)


@compiled
def _add(matrix: Singles, more: Singles) -> None:
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            matrix[row, column] += more[0, row, column]


@Hook
def _think(state: State, brain: Brain, _: int) -> int:
    if by_shape(state, brain) and not brain.has_shared_weights:  # A live driver may learn of sharing late.
        weights, brain.has_shared_weights = brain.weights, True
        _add(weights.hidden, weights.shared_hidden)
        _add(weights.choices, weights.shared_choices)
        _add(weights.dials, weights.shared_dials)
    if brain.has_deadline:
        catch_up(state, brain)
        brain.guard_s = min(brain.leniency * brain.shadow.longest_s, brain.longest_guard_s)
    if brain.proposed:
        adopt_proposal(brain)
    any_fits, due = survey_machine(state, brain), state.jobs.count >= brain.next_step
    if brain.has_deadline and by_shape(state, brain):
        brain.shadow.longest_s = max(brain.shadow.longest_s, longest_in_line_s(state, brain))
    # While no job fits, the order matters only to a driver that takes the order alone.
    if due or any_fits or (brain.order_only and state.waiting.count):
        survey_queue(state, brain)
        if brain.every_round and brain.hears_messages:
            _read_graph(state, brain)
            adopt_proposal(brain)
        score_queue(state, brain)
    if due:
        close_step(state, brain)
        is_first, brain.next_step = brain.next_step == 0, state.jobs.count + STEP_JOBS
        if not brain.every_round:
            survey_queue(state, brain)  # For the order that the queue has now.
            _read_graph(state, brain)
            if is_first and state.waiting.count and brain.order_only:  # It has no next round.
                adopt_proposal(brain)
                score_queue(state, brain)
    return 0


def leaning(importance: float, performance: float, total: float) -> float:
    """A goal's weight against performance, as the network sees it: from -1 to 1, and 0 if they are equal."""
    return math.log((importance / total + 0.1) / (performance / total + 0.1)) / math.log(11)


class GraphOrder(Order):
    """Orders the queue by a graph network. With no `weights` it is untrained; `edges` off cuts its messages.

    A job is overdue once it has waited `leniency` times the longest wait that EASY would have had so far,
    which counts as at least `least_longest_s`, or once it has waited `guard_s`.
    """

    roles = (Role.SORTS, Role.HOLDS_NETWORK)
    folds = True

    weights: Path | None = None
    edges: bool = True
    leniency: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    least_longest_s: PositiveFloat = 24 * 3600.0
    guard_s: PositiveFloat | None = None  # type: ignore[assignment]
    format_1_guard_s: PositiveFloat = 168 * 3600.0  # The default guard of weights that know no deadline.

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.weights:
            read_weights(self.weights)
        return self

    def attach(self, binding: Binding) -> None:
        brain = binding.shared(Brain)
        self.install(weights_of(self.weights), brain)
        platform = binding.site.platform
        nodes = np.bincount(platform.node_group, minlength=len(platform.groups)).astype(float)
        brain.group_has = nodes[:, None] * np.column_stack(
            (binding.state.groups.width, equipment_of(platform))
        )
        brain.shadow.free[:] = brain.group_has.sum(axis=0)
        brain.order_only = Role.BACKFILLS not in binding.roles or Role.TAKES_ORDER in binding.roles
        brain.features[Feature.UNEQUAL] = _inequality(binding.state)
        binding.on(Stage.ENDED, _learn_from_end, brain)
        binding.on(Stage.QUEUED, _learn_from_arrival, brain)
        binding.on(Stage.PREPARE, _think, brain)
        binding.on(Stage.SCORE, score_follower, brain)
        binding.on(Stage.WAKE, note_round, brain)

    def install(self, network: Network, brain: Brain) -> None:
        """Before the run's first round."""
        wiring, graph = network.wiring, brain.graph
        if wiring.tasks:
            raise PolicyError(
                "these weights are wired for tasks, and belong to a TaskGraph such as workflow-gnn"
            )
        for name, array in network.arrays.items():
            getattr(brain.weights, name)[tuple(map(slice, array.shape))] = array
        graph.layers, graph.carries[:] = len(wiring.layers), False
        for layer in range(graph.layers):
            graph.carries[layer, [k for k in wiring.kinds(layer) if self.edges or k == Edge.SELF]] = True
        graph.has_kind[:] = graph.carries.any(axis=0)
        for name in ("most_waiting", "most_running", "most_blocked", "most_groups", "most_edges"):
            setattr(graph, name, getattr(wiring, name))
        brain.every_round, brain.hears_messages = wiring.every_round, network.hears_messages
        brain.has_leaders, brain.has_deadline = wiring.leaders, wiring.deadline
        brain.sees_shapes = wiring.shapes
        if self.leniency != 1 and not wiring.deadline:
            raise PolicyError(
                "order.leniency needs weights that know the deadline; set order.guard_s instead"
            )
        brain.leniency, brain.features[Feature.LENIENCY] = self.leniency, _scaled_leniency(self.leniency)
        brain.shadow.longest_s = self.least_longest_s
        brain.longest_guard_s = self.guard_s or (math.inf if wiring.deadline else self.format_1_guard_s)
        brain.guard_s = brain.longest_guard_s


class PreferenceOrder(GraphOrder):
    """A `GraphOrder` whose network is told how much each goal counts. Only the three's ratios matter."""

    performance: Importance = 1.0
    energy: Importance = 1.0
    resilience: Importance = 1.0

    def leanings(self) -> tuple[float, float]:
        """Towards energy, and towards resilience."""
        if not (total := self.performance + self.energy + self.resilience):
            raise PolicyError("one of order.performance, order.energy and order.resilience must be above 0")
        return leaning(self.energy, self.performance, total), leaning(
            self.resilience, self.performance, total
        )

    def attach(self, binding: Binding) -> None:
        super().attach(binding)
        binding.shared(Brain).features[[Feature.ENERGY, Feature.RESILIENCE]] = 2 * np.array(self.leanings())


def _inequality(state: State) -> float:
    """How much hosts differ in joules per work: 0 if they do not, and at most 1.5."""
    costs = np.log([joules_per_work(state, group) for group in range(state.groups.count)])
    hosts = state.groups.in_state.sum(axis=1)
    spread = math.sqrt(np.average((costs - np.average(costs, weights=hosts)) ** 2, weights=hosts))
    return min(4 * spread, 1.5) if spread > 0.02 else 0.0


def _scaled_leniency(leniency: float) -> float:
    """The network sees no more than the range that training shows it."""
    return 1.5 * math.log2(min(max(leniency, 0.6), 2.5))
