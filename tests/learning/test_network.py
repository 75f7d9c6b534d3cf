from dataclasses import replace

import numpy as np
import pytest
import torch
from support.learning import EVERYTHING, random_network, synthetic_cases
from support.paper import case

from noctule.engine.simulation import Simulation
from noctule.learning.network import GraphNetwork
from noctule.learning.observations import Observations
from noctule.model.codes import Stage
from noctule.policies import Easy, Gate, GraphOrder, Scheduler
from noctule.policies.backfill import AfterBackfiller
from noctule.policies.graph.gate import Gatekeeper, gate_logit
from noctule.policies.graph.layout import CHOICES, SCORER_FEATURES, STEERING, Choice, Edge, Feature
from noctule.policies.graph.tables import BATCH, Brain
from noctule.policies.graph.wiring import STEERED, Wiring
from noctule.policies.orders import Ranker


@pytest.fixture(scope="module")
def cases():
    return synthetic_cases("harmonic", 8, jobs=200, vary=EVERYTHING | {"load": (1.5, 2), "sites": 0.3})


def tensors(observations):
    return [torch.tensor(field) for field in observations]


class Watcher(Ranker):
    """Keeps what the network read and said in each round."""

    rounds: object

    def attach(self, binding):
        brain, state, seen = binding.shared(Brain), binding.state, set()

        def watch(_):
            graph, leaders = brain.graph, brain.queue.leaders.items[: brain.queue.leaders.count]
            if brain.decisions not in seen and 0 < len(leaders) <= BATCH:
                read = graph.vertices[: graph.count], graph.edges[: graph.edge_count]
                rows = brain.batch[: len(leaders), :SCORER_FEATURES]
                said = brain.choices[leaders]
                said[:, Choice.ORDER] = state.jobs.score[leaders]
                said[:, Choice.BACKFILL] = brain.outputs[: len(leaders), Choice.BACKFILL]
                said[state.jobs.size[leaders] > state.plan.offer_count, Choice.HEADROOM : Choice.YIELD] = (
                    np.nan
                )
                copies = (each.copy() for each in (*read, rows))
                self.rounds.append((Observations.of_round(*copies, graph.waiting), said))
            seen.add(brain.decisions)

        binding.on_python(Stage.ORDER, watch)


@pytest.mark.parametrize(
    "wiring", [Wiring(), Wiring(most_waiting=3, layers=(*Wiring().layers, ("self", "ahead")))]
)
def test_the_compiled_network_makes_the_choices_that_torch_makes(cases, wiring):
    network, rounds = random_network(0, 0.2, wiring), []
    for each in cases:
        order = (*each.scheduler.order, Watcher(rounds=rounds))
        each.start(network, replace(each.scheduler, order=order)).advance()
    observations = Observations.joined([observed for observed, _ in rounds])
    said = np.concatenate([choices for _, choices in rounds])
    assert {Edge(kind).name.lower() for kind in observations.edges[:, 2]} == set(sum(wiring.layers, ()))
    assert set(observations.rows[:, Feature.SHARES_NODES]) == {0, 1}

    module = GraphNetwork(network)
    assert all(
        np.array_equal(array, network.arrays[name]) for name, array in module.exported().arrays.items()
    )
    known = np.isfinite(said)
    assert known.sum(axis=0).min() > 500
    np.testing.assert_allclose(module(*tensors(observations)).detach().numpy()[known], said[known], atol=1e-4)


def test_a_steering_graph_agrees_with_torch(cases):
    network = random_network(1, 0.2, STEERED)
    module = GraphNetwork(network)
    for each in cases[:4]:
        simulation = each.start(network)
        brain = simulation.bound.shared(Brain)
        for until_s in simulation.engine.future.submit_s[:320:32]:
            simulation.advance(until_s)
            graph = brain.graph
            states = module.states(*tensors((graph.vertices[: graph.count], graph.edges[: graph.edge_count])))
            readout = module.readout(states).detach().numpy()
            expected = np.append(readout[0, :STEERING], readout[1 : 1 + graph.waiting, STEERING])
            np.testing.assert_allclose(brain.proposal[: len(expected)], expected, atol=1e-5)


def test_the_gate_agrees_with_torch():
    network, logits = random_network(2, 0.2), []

    class Probe(AfterBackfiller):
        def attach(self, binding):
            def probe(_):
                state, keeper = binding.state, binding.shared(Gatekeeper)
                if state.now_s == 500 and state.plan.head >= 0:
                    logit = gate_logit(state, keeper, 2)
                    choices = keeper.brain.choices[[2, state.plan.head], :CHOICES]
                    read = tensors((keeper.clash[None], choices[:1], choices[1:]))
                    logits.append((logit, GraphNetwork(network).gate_logits(*read).item()))

            binding.on_python(Stage.SELECT, probe)

    order = GraphOrder(guard_s=100)  # So the large job keeps its reservation, whatever the weights.
    scenario = case(2, [(0, 1, 1000, 1000), (10, 2, 100, 100), (500, 1, 10, 9000)])
    simulation = Simulation.of(scenario, Scheduler(order=order, backfill=(Easy(), Probe(), Gate())))
    order.install(network, simulation.bound.shared(Brain))
    simulation.advance()
    [(compiled, expected)] = logits
    assert compiled == pytest.approx(expected, abs=1e-5)


def test_cut_messages_leave_the_graph_without_edges():
    [cut] = synthetic_cases("gnn-rl", 1, options={"order.edges": False})
    simulation = cut.start(random_network(0))
    simulation.advance(cut.scenario.workload.jobs["submit_s"].iloc[100])
    graph = simulation.bound.shared(Brain).graph
    assert graph.count > 3
    assert graph.edge_count == 0
