"""Each node's failure rate, learned online from the site's outages.

The rate is a sum of causes: a background, the node's own failures fading over four time scales, and the
fleet's fading over two. That is a Hawkes process, and online expectation-maximisation weighs the causes.
The sum follows the rhythm that failures have shown over the day and the week.
"""

import math

import numpy as np

from noctule.model.codes import Stage
from noctule.model.compiled import Hook, compiled, inlined
from noctule.model.state import State
from noctule.model.struct import Floats, Ints, Struct, sized
from noctule.model.tables.holdings import nodes_of
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.folding import stop_folding

_DAY_S = 86_400.0
_FADE_S = (0.125 * _DAY_S, 2 * _DAY_S, 20 * _DAY_S, 365 * _DAY_S, 0.5 * _DAY_S, 20 * _DAY_S)
_OWN = 4  # The causes from here on are the fleet's.
_CAUSES = len(_FADE_S)
_USUAL_OFFSPRING = (0.015, 0.04, 0.06, 0.3, 0.09, 0.2)  # Further failures that one brings, by each cause.
_PRIOR_FAILURES = 60.0
_MEMORY_S = 365 * _DAY_S
_WATCH_S = 3 * 3600.0
_WATCHES = 8  # In a day.
_PRIOR_PER_BIN = 10.0


class Hazards(Struct):
    failures: float  # Seen so far. Nodes that fail together share one.
    background: float  # Failures a second, on one node.
    offspring: Floats = sized(_CAUSES)
    by_watch: Floats = sized(_WATCHES, fill=_PRIOR_PER_BIN)
    by_day: Floats = sized(7, fill=_PRIOR_PER_BIN)

    # Faded counts of failures, as of `origin_s`, so that a new one changes only its own node's.
    origin_s: float
    node_traces: Floats = sized("nodes", _OWN)
    fleet_traces: Floats = sized(_CAUSES)
    slopes: Floats = sized(_OWN)  # Set by `look_ahead`.
    common_rate: float

    learned_s: float
    blamed: Floats = sized(_CAUSES + 1)  # The last is the background.
    exposure: Floats = sized(_CAUSES + 1)


@compiled
def _rhythm(hazards: Hazards, from_s: float, span_s: float) -> float:
    """The rate over that stretch, as a multiple of the week's mean."""
    first = math.floor(from_s / _WATCH_S)
    count, total = min(int((from_s + span_s) / _WATCH_S - first) + 1, 7 * _WATCHES), 0.0
    for watch in range(first, first + count):
        total += hazards.by_watch[watch % _WATCHES] * hazards.by_day[watch // _WATCHES % 7]
    mean = (hazards.failures / _WATCHES + _PRIOR_PER_BIN) * (hazards.failures / 7 + _PRIOR_PER_BIN)
    return total / count / mean


@compiled
def look_ahead(state: State, hazards: Hazards, from_s: float, span_s: float) -> float:
    """Makes `node_rate` speak of that stretch of time, and returns the mean over nodes."""
    rhythm = _rhythm(hazards, from_s, span_s)
    quiet = (min(from_s, state.now_s) - hazards.learned_s) * state.nodes.count  # Since the last failure.
    if quiet > 0:
        hazards.background = min(
            hazards.background, hazards.blamed[_CAUSES] / (hazards.exposure[_CAUSES] + quiet)
        )
    hazards.common_rate, own_rate = hazards.background * rhythm, 0.0
    for cause in range(_CAUSES):
        fades = max(span_s, 1.0) / _FADE_S[cause]
        left = math.exp((hazards.origin_s - from_s) / _FADE_S[cause]) * -math.expm1(-fades) / fades
        slope = hazards.offspring[cause] / _FADE_S[cause] * left * rhythm
        if cause < _OWN:
            hazards.slopes[cause] = slope
            own_rate += slope * hazards.fleet_traces[cause] / state.nodes.count
        else:
            hazards.common_rate += slope * hazards.fleet_traces[cause] / state.nodes.count
    return hazards.common_rate + own_rate


@inlined
def node_rate(hazards: Hazards, node: int) -> float:
    """Failures a second."""
    rate = hazards.common_rate
    for cause in range(_OWN):
        rate += hazards.slopes[cause] * hazards.node_traces[node, cause]
    return rate


@compiled
def job_rate(state: State, hazards: Hazards, job: int) -> float:
    """Failures a second on a placed job's nodes."""
    rate = 0.0
    for node in nodes_of(state, job):
        rate += node_rate(hazards, node)
    return rate


@compiled
def _pass_time(state: State, hazards: Hazards, time_s: float) -> None:
    elapsed_s = time_s - hazards.learned_s
    kept = math.exp(-elapsed_s / _MEMORY_S)
    for cause in range(_CAUSES):
        trace = hazards.fleet_traces[cause] * math.exp(
            (hazards.origin_s - hazards.learned_s) / _FADE_S[cause]
        )
        hazards.exposure[cause] -= trace * math.expm1(-elapsed_s / _FADE_S[cause])
    hazards.exposure[_CAUSES] += elapsed_s * state.nodes.count
    for cause in range(_CAUSES + 1):
        hazards.exposure[cause] *= kept
        hazards.blamed[cause] *= kept
    hazards.learned_s = time_s
    if time_s - hazards.origin_s > 200 * _FADE_S[0]:  # Before the traces overflow.
        for cause in range(_CAUSES):
            left = math.exp((hazards.origin_s - time_s) / _FADE_S[cause])
            hazards.fleet_traces[cause] *= left
            for node in range(state.nodes.count if cause < _OWN else 0):
                hazards.node_traces[node, cause] *= left
        hazards.origin_s = time_s


@compiled
def _observe(state: State, hazards: Hazards, node: int, time_s: float, weight: float) -> None:
    _pass_time(state, hazards, time_s)
    look_ahead(state, hazards, time_s, 0.0)
    rate = node_rate(hazards, node) / _rhythm(hazards, time_s, 0.0)
    hazards.blamed[_CAUSES] += weight * (hazards.background / rate if hazards.background else 1.0)
    for cause in range(_CAUSES):
        growth = math.exp((time_s - hazards.origin_s) / _FADE_S[cause])
        trace = (
            hazards.node_traces[node, cause]
            if cause < _OWN
            else hazards.fleet_traces[cause] / state.nodes.count
        )
        if hazards.background:
            hazards.blamed[cause] += (
                weight * hazards.offspring[cause] / _FADE_S[cause] * trace / growth / rate
            )
        hazards.offspring[cause] = (hazards.blamed[cause] + _PRIOR_FAILURES * _USUAL_OFFSPRING[cause]) / (
            hazards.exposure[cause] + _PRIOR_FAILURES
        )
        hazards.fleet_traces[cause] += weight * growth
        if cause < _OWN:
            hazards.node_traces[node, cause] += weight * growth
    hazards.background = hazards.blamed[_CAUSES] / max(hazards.exposure[_CAUSES], _DAY_S * state.nodes.count)
    hazards.failures += weight
    hazards.by_watch[math.floor(time_s / _WATCH_S) % _WATCHES] += weight
    hazards.by_day[math.floor(time_s / _DAY_S) % 7] += weight


@compiled
def _observe_all(state: State, hazards: Hazards, nodes: Ints, times_s: Floats, weights: Floats) -> None:
    for index in range(len(nodes)):
        _observe(state, hazards, nodes[index], times_s[index], weights[index])


@Hook
def _learn(state: State, hazards: Hazards, node: int) -> int:
    _observe(state, hazards, node, state.now_s, 1 / state.failed.count)
    return 0


@Hook
def _tell_jobs_apart(state: State, hazards: Hazards, _: int) -> int:
    """Once nodes may fail, the parts that weigh risk can refuse one job and start the next like it."""
    if hazards.failures or hazards.background:
        stop_folding(state)
    return 0


def hazard_model(binding: Binding) -> Hazards:
    """The run's one model. It starts from the site's past outages, or else from its mean failure rate."""
    return binding.shared(Hazards, _new_model)


def _new_model(binding: Binding) -> Hazards:
    site, past = binding.site, binding.site.past_outages
    hazards = binding.memory(Hazards, offspring=np.array(_USUAL_OFFSPRING))
    if len(past):
        hazards.origin_s = hazards.learned_s = past.start_s[0]
        _, instant, together = np.unique(past.start_s, return_inverse=True, return_counts=True)
        _observe_all(binding.state, hazards, past.node, past.start_s, 1 / together[instant])
    elif site.node_mtbf_s < math.inf:
        hazards.background = 1 / site.node_mtbf_s
        hazards.blamed[-1], hazards.exposure[-1] = 3.0, 3.0 * site.node_mtbf_s
    binding.on(Stage.FAILED, _learn, hazards)
    for stage in (Stage.FAILED, Stage.QUEUED, Stage.WAKE):  # The last keeps the running jobs in order too.
        binding.on(stage, _tell_jobs_apart, hazards)
    return hazards
