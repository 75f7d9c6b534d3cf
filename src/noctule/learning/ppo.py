"""Trains the graph network with RLlib's PPO. Import this only once the launcher has set Ray up."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from noctule.learning.environment import REWARD_SCALE, Course, SchedulingEnv
from noctule.learning.network import GraphNetwork
from noctule.learning.recipe import Ppo
from noctule.model.struct import Singles
from noctule.policies.graph.layout import ACTIONS, CHOICES, FIRST_GAIN, STEERING

_VALUE_CHUNK = 512
_PREFIX = "network."

# RLlib warns of its own defaults and of calls that it makes itself, on the runners too.
for _name in ("ray.rllib", "ray._common.deprecation"):
    logging.getLogger(_name).setLevel(logging.ERROR)


class GraphModule(TorchRLModule, ValueFunctionAPI):  # type: ignore[misc]
    """Gaussian actions of fixed width. One that has no effect has mean 0, and so cancels in PPO's ratio."""

    def setup(self) -> None:
        self.network = GraphNetwork()
        widths = torch.full((ACTIONS,), self.model_config["noise"])
        widths[CHOICES:FIRST_GAIN] *= 2
        widths[FIRST_GAIN:STEERING] /= 2
        self.register_buffer("log_widths", widths.log(), persistent=False)

    def _forward(self, batch: Mapping[str, Tensor], **_: object) -> dict[str, Tensor]:
        means, _values = self.network(batch[Columns.OBS])
        return {Columns.ACTION_DIST_INPUTS: torch.cat((means, self.log_widths.expand_as(means)), dim=1)}

    def _forward_train(self, batch: Mapping[str, Tensor], **_: object) -> dict[str, Tensor]:
        means, values = self.network(batch[Columns.OBS])
        inputs = torch.cat((means, self.log_widths.expand_as(means)), dim=1)
        return {Columns.ACTION_DIST_INPUTS: inputs, Columns.EMBEDDINGS: values}

    def compute_values(self, batch: Mapping[str, Tensor], embeddings: Tensor | None = None) -> Tensor:
        if embeddings is not None:
            return embeddings
        with torch.no_grad():  # For the advantages, RLlib asks for a whole iteration's values at once.
            chunks = torch.split(batch[Columns.OBS], _VALUE_CHUNK)
            return torch.cat([self.network(chunk)[1] for chunk in chunks])


@lru_cache(maxsize=1)
def _course(reference: Any) -> Course:
    course: Course = ray.get(reference)
    return course


class _RunnerEnv(SchedulingEnv):
    """Fetches the course from Ray's store, once for each runner, so that no node needs the logs."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(_course(config["course"]))


class Learner:
    """`network` follows RLlib's own copy, from one iteration to the next."""

    def __init__(self, algorithm: Any, network: GraphNetwork) -> None:
        self.algorithm, self.network = algorithm, network
        state = {_PREFIX + name: array for name, array in self.state().items()}
        algorithm.learner_group.set_weights({DEFAULT_MODULE_ID: state})
        algorithm.env_runner_group.sync_weights(from_worker_or_learner_group=algorithm.learner_group)

    def state(self) -> dict[str, Singles]:
        return {name: tensor.numpy().copy() for name, tensor in self.network.state_dict().items()}

    def iterate(self) -> dict[str, float]:
        """`gain` is how far the latest episodes' loss, with exploration, lay below the starting policy's."""
        result = self.algorithm.train()
        learned = self.algorithm.learner_group.get_weights()[DEFAULT_MODULE_ID]
        load_state(self.network, {name.removeprefix(_PREFIX): array for name, array in learned.items()})
        learner = result["learners"][DEFAULT_MODULE_ID]
        return {
            "gain": float(result["env_runners"].get("episode_return_mean", np.nan)) / REWARD_SCALE,
            "explained_variance": float(learner["vf_explained_var"]),
        }


def load_state(network: GraphNetwork, state: Mapping[str, Singles]) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})


def new_network(course: Course, seed: int) -> GraphNetwork:
    torch.manual_seed(seed)
    network = GraphNetwork()
    network.adopt(course.weights)
    return network


def configured(settings: Ppo, seed: int, gpus: float) -> Any:
    return (
        PPOConfig()
        .rl_module(rl_module_spec=RLModuleSpec(GraphModule, model_config={"noise": settings.noise}))
        .environment(normalize_actions=False, disable_env_checking=True)
        .env_runners(
            num_env_runners=settings.runners,
            num_envs_per_env_runner=settings.environments,
            sample_timeout_s=None,
        )
        .learners(num_learners=int(gpus >= 1), num_gpus_per_learner=int(gpus >= 1))
        .training(
            train_batch_size_per_learner=settings.steps,
            minibatch_size=min(settings.minibatch, settings.steps),
            num_epochs=settings.epochs,
            lr=settings.rate,
            gamma=settings.discount,
            lambda_=0.9,
            clip_param=0.3,
            use_kl_loss=False,
            vf_loss_coeff=0.25,
            vf_clip_param=100.0,
            grad_clip=5.0,
        )
        .fault_tolerance(restart_failed_env_runners=False)
        .debugging(seed=seed, log_level="ERROR", log_sys_usage=False)
    )


@contextmanager
def learning(course: Course, network: GraphNetwork, settings: Ppo, seed: int) -> Iterator[Learner]:
    """Within the launcher's `connect`. The learner takes a GPU if Ray has one."""
    config = configured(settings, seed, ray.cluster_resources().get("GPU", 0))
    config.environment(_RunnerEnv, env_config={"course": ray.put(course)})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        algorithm = config.build_algo()
    try:
        yield Learner(algorithm, network)
    finally:
        algorithm.stop()
        _course.cache_clear()
        with suppress(OSError):  # RLlib leaves an empty folder in ~/ray_results.
            Path(algorithm.logdir).rmdir()
