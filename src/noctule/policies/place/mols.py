"""Placement by time, energy and risk of failure, after the multi-objective list scheduler of Fard et al."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from noctule.errors import PolicyError
from noctule.model.codes import Power, Stage
from noctule.model.compiled import Hook, compiled
from noctule.model.state import State
from noctule.model.struct import Floats, Ints, Struct, sized
from noctule.model.tables.bitsets import add, has_all
from noctule.model.tables.holdings import begin_claims, nodes_of
from noctule.model.tables.timing import home_of, hosts_ready_s, length_s, pace_at, span_s, transfers_s
from noctule.policies.framework.allocation import claim_awake_first, drop_claims
from noctule.policies.framework.binding import Binding
from noctule.policies.orders.critical_path import Paths, critical_paths, slack_s
from noctule.policies.place import Placer
from noctule.policies.place.images import mark_holders

_OBJECTIVES = 3
_TIME, _ENERGY, _RISK = range(_OBJECTIVES)

# A candidate begins with one group of nodes, and keeps to the hosts of one of these sets.
_SETS = 5
_ANY, _AWAKE, _WITH_IMAGE, _AWAKE_WITH_IMAGE, _NEVER_FAILED = range(_SETS)

Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Allowance = Annotated[float, Field(ge=1, allow_inf_nan=False)]


class _Choice(Struct):
    paths: Paths
    weights: Floats = sized(_OBJECTIVES)
    allowances: Floats = sized(_OBJECTIVES)
    limits: Floats = sized(_OBJECTIVES)
    groups: Ints = sized("groups")  # Fastest first.
    sets: Ints = sized(_SETS, "words")
    within: Ints = sized("words")
    costs: Floats = sized("groups", _SETS, _OBJECTIVES)  # Infinite for a candidate that is too small.


@compiled
def _mark_sets(state: State, choice: _Choice, job: int) -> None:
    """A set that says nothing new is left empty."""
    hosts, nodes, sets = state.hosts, state.nodes, choice.sets
    some_asleep = hosts.in_state[Power.ON] < hosts.count
    if state.jobs.image[job]:
        mark_holders(state, job, sets[_WITH_IMAGE])
    for word in range(len(hosts.every)):
        sets[_ANY, word], sets[_NEVER_FAILED, word] = hosts.every[word], 0
        sets[_AWAKE, word] = hosts.awake[word] if some_asleep else 0
        sets[_WITH_IMAGE, word] = sets[_WITH_IMAGE, word] if state.jobs.image[job] else 0
        sets[_AWAKE_WITH_IMAGE, word] = sets[_AWAKE, word] & sets[_WITH_IMAGE, word]
    for node in range(nodes.count if choice.weights[_RISK] else 0):
        if not nodes.failures[node]:
            add(sets[_NEVER_FAILED], nodes.first_host[node], nodes.first_host[node + 1])


@compiled
def _claim_candidate(state: State, choice: _Choice, job: int, first_group: int, kept: int) -> None:
    """What the first group lacks comes from the fastest others."""
    for turn in range(-1, state.groups.count):
        members = state.groups.hosts[choice.groups[turn] if turn >= 0 else first_group]
        for word in range(len(members)):
            choice.within[word] = members[word] & choice.sets[kept, word]
        claim_awake_first(state, job, choice.within)


@compiled
def _price_claims(state: State, job: int, costs: Floats) -> None:
    """A node that could otherwise sleep is charged to the job that opens it."""
    jobs, nodes, groups = state.jobs, state.nodes, state.groups
    opened_w, boot_j, failures, lacks_image = 0.0, 0.0, 0, False
    for node in nodes_of(state, job):
        group, begin, end = nodes.group[node], nodes.first_host[node], nodes.first_host[node + 1]
        failures += 1 + nodes.failures[node]
        lacks_image |= jobs.image[job] > 0 and not nodes.has_image[jobs.image[job], node]
        asleep_w = groups.draw_w[group, Power.ASLEEP]
        if state.plan.sleeps and has_all(state.hosts.free, begin, end):
            opened_w += (end - begin) * (groups.draw_w[group, Power.ON] - asleep_w)
        if nodes.power[node] == Power.ASLEEP:
            boot_w = (end - begin) * (groups.draw_w[group, Power.SWITCHING_ON] - asleep_w)
            boot_j += boot_w * groups.switch_s[group, Power.SWITCHING_ON]
    rate, extra_w = pace_at(state, job, 0)
    work_s = span_s(state, job, length_s(state, job, state.plan.order_on_estimates))
    run_s = (work_s + jobs.pull_s[job] * lacks_image) / rate
    if state.edges.move_data:
        run_s += transfers_s(state, job, home_of(state, job))
    costs[_TIME] = hosts_ready_s(state, job) - state.now_s + run_s
    costs[_ENERGY] = (extra_w * jobs.intensity[job] + opened_w) * run_s + boot_j
    costs[_RISK] = failures * run_s


@compiled
def _merit(choice: _Choice, costs: Floats) -> float:
    """A candidate within every limit gains by its distance from them. Any other loses by its excess."""
    room, excess = 0.0, 0.0
    for objective in range(_OBJECTIVES):
        gap = (choice.limits[objective] - costs[objective]) / max(choice.limits[objective], 1e-9)
        room += choice.weights[objective] * max(gap, 0.0) ** 2
        excess += choice.weights[objective] * min(gap, 0.0) ** 2
    return -excess if excess > 0 else room


@Hook
def _choose_hosts(state: State, choice: _Choice, job: int) -> int:
    if state.plan.wanted < state.jobs.size[job]:
        return 1
    _mark_sets(state, choice, job)
    for objective in range(_OBJECTIVES):
        choice.limits[objective] = math.inf
    for group in choice.groups:
        for kept in range(_SETS):
            costs = choice.costs[group, kept]
            costs[_TIME] = math.inf
            _claim_candidate(state, choice, job, group, kept)
            if state.plan.wanted == 0:
                _price_claims(state, job, costs)
                for objective in range(_OBJECTIVES):
                    allowed = costs[objective] * choice.allowances[objective]
                    choice.limits[objective] = min(choice.limits[objective], allowed)
            drop_claims(state, job)
            begin_claims(state, job)
    choice.limits[_TIME] += slack_s(state, choice.paths, job)

    best, best_group, best_set = -math.inf, -1, -1
    for group in choice.groups:
        for kept in range(_SETS):
            costs = choice.costs[group, kept]
            if costs[_TIME] < math.inf and _merit(choice, costs) > best:
                best, best_group, best_set = _merit(choice, costs), group, kept
    if best_group >= 0:
        _claim_candidate(state, choice, job, best_group, best_set)
    return 1


class Mols(Placer):
    """Gives each task a limit on time, energy and risk: its `_allowance` times the best that it could get.

    Among placements within all the limits it takes the farthest from them, and otherwise the nearest, by
    a Euclidean distance with these weights. A task off its workflow's critical path has more time.
    """

    time_weight: Weight = 1.0
    energy_weight: Weight = 1.0
    risk_weight: Weight = 0.0
    time_allowance: Allowance = 1.2
    energy_allowance: Allowance = 1.2
    risk_allowance: Allowance = 1.2

    def attach(self, binding: Binding) -> None:
        weights = self.time_weight, self.energy_weight, self.risk_weight
        if not any(weights):
            raise PolicyError("Mols needs a positive weight on time, energy or risk")
        choice = binding.memory(
            _Choice,
            paths=critical_paths(binding),
            weights=weights,
            allowances=(self.time_allowance, self.energy_allowance, self.risk_allowance),
            groups=np.argsort(-binding.state.groups.speed, kind="stable"),
        )
        binding.on(Stage.PLACE, _choose_hosts, choice)


class EarliestFinish(Placer):
    """HEFT's placement: the free hosts on which the job ends soonest, counting speed, boots and staging."""

    folds = True

    def attach(self, binding: Binding) -> None:
        Mols(energy_weight=0).attach(binding)
