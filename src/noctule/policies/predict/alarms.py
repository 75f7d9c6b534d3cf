"""Predictors that raise alarms on nodes, for placement to avoid."""

import numpy as np
from pydantic import Field

from noctule.model.codes import Stage
from noctule.model.compiled import Hook, compiled, inlined
from noctule.model.decision import Need
from noctule.model.state import State
from noctule.model.struct import Floats, Ints, Struct, sized
from noctule.model.tables.bitsets import add
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.part import Role
from noctule.policies.predict import Predictor
from noctule.policies.uncertainty.hazard import Hazards, hazard_model, look_ahead, node_rate

_DAY_S = 86_400.0
_PATTERN_DAYS = 509


class Alarms(Struct):
    """For the job in hand."""

    raised: bool
    hosts: Ints = sized("words")
    calm: Ints = sized("words")


@compiled
def _clear(alarms: Alarms) -> None:
    alarms.raised = False
    for word in range(len(alarms.hosts)):
        alarms.hosts[word] = 0


@inlined
def _raise(state: State, alarms: Alarms, node: int) -> None:
    alarms.raised = True
    add(alarms.hosts, state.nodes.first_host[node], state.nodes.first_host[node + 1])


class _Simulated(Struct):
    alarms: Alarms
    passed: int
    time_s: Floats = sized(0)  # Of the failures that it foresees.
    node: Ints = sized(0)
    day_starts: Ints = sized(0)  # Into `false_nodes`.
    false_nodes: Ints = sized(0)


@Hook
def _raise_simulated(state: State, simulated: _Simulated, job: int) -> int:
    _clear(simulated.alarms)
    end_s = state.now_s + state.jobs.limit_s[job] - state.jobs.saved_s[job]
    while simulated.passed < len(simulated.node) and simulated.time_s[simulated.passed] <= state.now_s:
        simulated.passed += 1
    for index in range(simulated.passed, len(simulated.node)):
        if simulated.time_s[index] >= end_s:
            break
        _raise(state, simulated.alarms, simulated.node[index])
    today = int(state.now_s / _DAY_S)
    for day in range(today, min(int(end_s / _DAY_S) + 1, today + _PATTERN_DAYS)):
        for index in range(
            simulated.day_starts[day % _PATTERN_DAYS], simulated.day_starts[day % _PATTERN_DAYS + 1]
        ):
            _raise(state, simulated.alarms, simulated.false_nodes[index])
    return 1


class SimulatedAlarms(Predictor):
    """Stands in for a site's failure predictor, of a stated quality. It reads the run's coming outages.

    It foresees each with probability `sensitivity`, and is wrongly alarmed on a node for a day with
    probability 1 - `specificity`. In a run without outages it is silent.
    """

    stages = (Stage.PLACE,)
    roles = (Role.RAISES_ALARMS,)
    needs = Need.ORACLE
    folds = True

    sensitivity: float = Field(default=0.7, ge=0, le=1)
    specificity: float = Field(default=0.9, ge=0, le=1)

    def attach(self, binding: Binding) -> None:
        outages, nodes = binding.foresight.outages, binding.state.nodes.count
        if len(outages):
            random = np.random.default_rng([binding.site.seed, *b"alarms"])
            false = [np.flatnonzero(random.random(nodes) >= self.specificity) for _ in range(_PATTERN_DAYS)]
            foreseen = random.random(len(outages)) < self.sensitivity
            simulated = binding.memory(
                _Simulated,
                alarms=binding.shared(Alarms),
                time_s=outages.start_s[foreseen],
                node=outages.node[foreseen],
                day_starts=np.cumsum([0, *map(len, false)]),
                false_nodes=np.concatenate(false),
            )
            binding.on(Stage.PLACE, _raise_simulated, simulated)


class _Learned(Struct):
    alarms: Alarms
    hazards: Hazards
    threshold: float


@Hook
def _raise_learned(state: State, learned: _Learned, job: int) -> int:
    if learned.hazards.failures:
        _clear(learned.alarms)
        mean_rate = look_ahead(state, learned.hazards, state.now_s, state.jobs.limit_s[job])
        for node in range(state.nodes.count):
            if node_rate(learned.hazards, node) > learned.threshold * mean_rate:
                _raise(state, learned.alarms, node)
    return 1


class LearnedAlarms(Predictor):
    """Is alarmed by nodes whose failure rate, learned from past outages, is `threshold` times the mean."""

    stages = (Stage.PLACE,)
    roles = (Role.RAISES_ALARMS,)
    folds = True

    threshold: float = Field(default=1.2, gt=0)

    def attach(self, binding: Binding) -> None:
        learned = binding.memory(
            _Learned, alarms=binding.shared(Alarms), hazards=hazard_model(binding), threshold=self.threshold
        )
        binding.on(Stage.PLACE, _raise_learned, learned)
