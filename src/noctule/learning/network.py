"""The network in PyTorch Geometric. The schedulers run the same arrays in compiled code."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import GATv2Conv

from noctule.policies.graph.attention import NEGATIVE_SLOPE
from noctule.policies.graph.layout import (
    CHOICES,
    CLASHES,
    DIALS,
    EDGE_KINDS,
    FIRST_GAIN,
    GAINS,
    HEADS,
    MACHINE_FEATURES,
    SCORER_INPUTS,
    STEERING,
    VERTEX_FEATURES,
    WIDTH,
    Choice,
    Feature,
)
from noctule.policies.graph.network import SHARED_ARRAYS, Network


class GraphNetwork(nn.Module):
    """`forward` takes the fields of `Observations`, as tensors."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.wiring = network.wiring
        self.embedding = nn.Linear(VERTEX_FEATURES, WIDTH)
        self.layers = nn.ModuleList(
            GATv2Conv(
                WIDTH,
                WIDTH // HEADS,
                HEADS,
                negative_slope=NEGATIVE_SLOPE,
                edge_dim=EDGE_KINDS,
                add_self_loops=False,
            )
            for _ in self.wiring.layers
        )
        for layer in self.layers:
            layer.register_parameter("bias", None)  # Attention sums to 1, so the sender's bias does the same.
        self.readout = nn.Linear(WIDTH, STEERING + 1)
        self.hidden = nn.Linear(SCORER_INPUTS, WIDTH)
        self.choices = nn.Linear(SCORER_INPUTS + WIDTH, CHOICES)
        self.gate = nn.Linear(CLASHES, 1)
        self.dials = nn.Linear(MACHINE_FEATURES, DIALS)
        self.shared_hidden = nn.Linear(SCORER_INPUTS, WIDTH)
        self.shared_choices = nn.Linear(SCORER_INPUTS + WIDTH, CHOICES)
        self.shared_dials = nn.Linear(MACHINE_FEATURES, DIALS)
        with torch.no_grad():
            for name, index, parameter in self._places():
                parameter.copy_(torch.tensor(network.arrays[name][index]))

    def states(self, vertices: Tensor, edges: Tensor) -> Tensor:
        """Of every vertex, once the messages have been passed."""
        states: Tensor = self.embedding(vertices).relu()
        for number, layer in enumerate(self.layers):
            carried = edges[torch.isin(edges[:, 2], edges.new_tensor(self.wiring.kinds(number)))]
            kinds = nn.functional.one_hot(carried[:, 2], EDGE_KINDS).float()
            states = (states + layer(states, carried[:, :2].T, kinds)).relu()
        return states

    def forward(self, vertices: Tensor, edges: Tensor, rows: Tensor, row_vertices: Tensor) -> Tensor:
        """Each row's choices."""
        states = self.states(vertices, edges)
        # Vertex -1 is this row of zeros.
        states, readout = (nn.functional.pad(each, (0, 0, 0, 1)) for each in (states, self.readout(states)))
        own, machine = row_vertices.unbind(dim=1)
        inputs, steering = torch.cat((rows, states[own]), dim=1), readout[machine]
        shares = rows[:, Feature.SHARES_NODES, None]
        units = (self.hidden(inputs) + shares * self.shared_hidden(inputs)).relu()
        inputs = torch.cat((inputs, units), dim=1)
        choices: Tensor = self.choices(inputs) + shares * self.shared_choices(inputs)
        gains = (steering[:, FIRST_GAIN:STEERING] * rows[:, list(GAINS)]).sum(dim=1)
        order = choices[:, Choice.ORDER] + readout[own, STEERING] + gains
        others = choices[:, Choice.HEADROOM :] + steering[:, Choice.HEADROOM : CHOICES]
        return torch.cat((order[:, None], choices[:, Choice.BACKFILL, None], others), dim=1)

    def gate_logits(self, clashes: Tensor, choices: Tensor, reserved_choices: Tensor) -> Tensor:
        """Above 0, a job starts against the reservation."""
        logits: Tensor = self.gate(clashes)[:, 0]
        return logits + choices[:, Choice.GATE] + reserved_choices[:, Choice.YIELD]

    def exported(self) -> Network:
        network = Network.empty(self.wiring)
        for name, index, parameter in self._places():
            network.arrays[name][index] = np.asarray(parameter.detach().cpu())
        return network

    def _places(self) -> Iterator[tuple[str, tuple[int | slice, ...], Tensor]]:
        """Views of our parameters, each with its place in a network's arrays."""
        linears: list[tuple[str, tuple[int, ...], nn.Linear]] = [
            (name, (), getattr(self, name)) for name in ("embedding", "readout", "hidden", "choices", "dials")
        ]
        linears += [(name, (0,), getattr(self, name)) for name in SHARED_ARRAYS]
        layer: GATv2Conv
        for number, layer in enumerate(self.layers):
            linears += [("sender", (number,), layer.lin_l), ("receiver", (number,), layer.lin_r)]
            yield "edge", (number,), layer.lin_edge.weight.T
            yield "attention", (number,), layer.att.view(-1)
        for name, index, linear in linears:
            yield name, (*index, slice(-1)), linear.weight.T
            yield name, (*index, -1), linear.bias
        yield "gate", (slice(-1),), self.gate.weight[0]
        yield "gate", (-1,), self.gate.bias[0]
