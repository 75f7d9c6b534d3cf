"""A training file: what to train, on which logs, for what, and for how long."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from noctule.campaigns.grid import located
from noctule.catalogue import resolve, user_file
from noctule.errors import InputError
from noctule.formats.text.files import read_toml
from noctule.policies.graph.layout import Choice
from noctule.policies.graph.wiring import Wiring
from noctule.settings import Strict, validated
from noctule.study.baseline import AREA_WAIT, LONGEST_WAIT, STARVATION_LIMITS
from noctule.study.inputs import Inputs

Share = Annotated[float, Field(ge=0, le=1)]
Log = Annotated[
    Inputs, BeforeValidator(lambda log: {"workload": log} if isinstance(log, str | Path) else log)
]
Simulator = Literal["embedded", "batsim", "noctule-batsim"]
Freezable: Any = Literal[
    ("messages", "units", "dials", "shared", "common", *(choice.name.lower() for choice in Choice))
]
StageName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")]

ONLY_STAGE = "main"
_OF_THE_WHOLE = ("stages", "start", "module", "wiring", "seed", "runners")
_OF_OUR_NETWORK = ("preferences", "leniencies", "seasoned", "deployed")
_OF_PPO_ALONE = ("steps", "minibatch", "epochs", "noise", "discount", "environments")
_FOR_A_MODULE: dict[str, Any] = {
    "scheduler": "easy",
    "workloads": ["synthetic"],
    "window_jobs": 512,
    "validation_windows": 20,
    "evolution": {"generations": 0},
    "stock_ppo": {"iterations": 50},
}


class Variation(Strict):
    """How windows are changed. Shares are of all windows."""

    load: tuple[PositiveFloat, PositiveFloat] = (0.9, 1.1)  # Multiplies the window's own.
    coarse: Share = 0  # Fewer and larger jobs, as on a capability machine.
    anonymous: Share = 0
    chained: Share = 0  # A user's bursts become chains of dependencies.
    unequal: Share = 0  # Nodes of two to four random kinds, and jobs that scale unequally with frequency.
    failing: Share = 0
    failure_rate: tuple[PositiveFloat, PositiveFloat] = (1, 6)  # Multiplies that of the model `lanl`.
    preferences: Share = 0  # A random preference, in place of the scheduler's own.
    leniencies: Share = 0  # A random leniency, likewise.
    arrays: Share = 0  # With an array of like jobs, from a user of whom nothing is known.
    seasoned: Share = 0  # The deadline starts from EASY's longest wait in the log before the window.
    sites: Share = 0  # A drawn site of shared nodes with its own jobs, in place of the window.
    deployed: Share = 0  # The order alone, under conservative backfilling.


class Goal(Strict):
    """Weights on log ratios to EASY on the same window. An `over_` weight counts only above its ceiling."""

    slowdown: NonNegativeFloat = 1.0
    wait: NonNegativeFloat = 1.3
    longest_wait: NonNegativeFloat = 0.2
    over_longest_wait: NonNegativeFloat = 0.8
    longest_wait_ceiling: PositiveFloat = STARVATION_LIMITS["training"][LONGEST_WAIT]
    overdue: NonNegativeFloat = 100.0  # On how far jobs pass 80% of the deadline. It is no ratio.
    area_wait: NonNegativeFloat = 0.5
    over_area_wait: NonNegativeFloat = 0.8
    area_wait_ceiling: PositiveFloat = STARVATION_LIMITS["training"][AREA_WAIT]
    energy: NonNegativeFloat = 0.0
    over_idling: NonNegativeFloat = 0.0  # On the share of the energy that sleep could save, and does not.
    idling_ceiling: Share = 0.07
    waste: NonNegativeFloat = 0.0
    worst_slowdown: NonNegativeFloat = (
        0.0  # Of a workflow. A `TaskGraph` goes by it, `slowdown` and `energy`.
    )
    cushion: PositiveFloat = 1.0  # Multiplies the cushions on slowdown and waits, so busy windows count more.


class EvolutionSettings(Strict):
    generations: NonNegativeInt = 100
    pairs: PositiveInt = 16
    noise: PositiveFloat = 0.1
    rate: PositiveFloat = 0.014
    clip: PositiveFloat = 2.5  # On a pair's difference in loss, in root mean squares of its generation's.
    forgetting: PositiveFloat = 12  # The result averages about the last 1/forgetting of the generations.
    validations: PositiveInt = 5


class GradientSettings(Strict):
    iterations: NonNegativeInt = 0
    instances: PositiveInt = 8  # In an iteration.
    rollouts: Annotated[int, Field(ge=2)] = 8  # Of each instance.
    decisions: Annotated[int, Field(ge=1, le=4096)] = 32  # That a rollout samples; the rest are greedy.
    temperature: PositiveFloat = 0.3
    rate: PositiveFloat = 1e-3
    validations: PositiveInt = 5


class PpoSettings(Strict):
    iterations: NonNegativeInt = 0
    environments: PositiveInt = 32  # On each runner.
    validations: PositiveInt = 5
    settings: dict[str, Any] = Field(default_factory=dict)  # RLlib's, over ours.


class Recipe(Strict):
    scheduler: str
    module: str | None = None  # A file with a network of the user's own, to train in place of ours.
    options: dict[str, Any] = Field(default_factory=dict)
    start: str | None = None  # `untrained`, a scheduler or a weights file. By default, the scheduler's own.
    wiring: Wiring | None = None  # Of an untrained start.
    frozen: tuple[Freezable, ...] = ()
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    runners: NonNegativeInt | None = None  # Remote ones. By default, one for each core.
    simulator: Simulator = "embedded"
    workloads: Annotated[tuple[Log, ...], Field(min_length=1)]
    validation_workloads: tuple[Log, ...] = ()
    held_out: Annotated[float, Field(gt=0, lt=1)] = 0.2  # The end of each training log, for validation.
    window_jobs: Annotated[int, Field(ge=40)] = 3000
    windows: PositiveInt = 200
    validation_windows: PositiveInt = 40
    vary: Variation = Variation()
    goal: Goal = Goal()
    evolution: EvolutionSettings = EvolutionSettings()
    gradient: GradientSettings = GradientSettings()
    stock_ppo: PpoSettings = PpoSettings()
    stages: dict[StageName, dict[str, Any]] = Field(default_factory=dict)  # Each has keys to change.

    @model_validator(mode="after")
    def _suits_the_network(self) -> Self:
        if self.stock_ppo.iterations and not self.module:
            raise ValueError("stock_ppo trains only a `module`; use `gradient` for a GraphOrder")
        ours = {"gradient.iterations": self.gradient.iterations, "frozen": self.frozen, "wiring": self.wiring}
        ours |= {f"vary.{key}": getattr(self.vary, key) for key in _OF_OUR_NETWORK}
        if self.module and (given := [key for key, value in ours.items() if value]):
            raise ValueError(f"{given[0]} applies to a GraphOrder, and not to a `module`")
        return self


def stages_of(recipe: Recipe) -> dict[str, Recipe]:
    """The recipe of each stage, with a seed of its own."""
    common, stages = recipe.model_dump(exclude_unset=True, exclude={"stages"}), {}
    for number, (name, changes) in enumerate((recipe.stages or {ONLY_STAGE: {}}).items()):
        if whole := [key for key in _OF_THE_WHOLE if key in changes]:
            raise InputError(f"stages.{name}.{whole[0]} is the same for all stages; set it at the top")
        seed = (recipe.seed + 1000 * number) % 2**31
        stages[name] = validated(Recipe, _merged(common, changes) | {"seed": seed}, f"stages.{name}")
    return stages


def read_recipe(file: str | Path, settings: Mapping[str, object] | None = None) -> Recipe:
    """A setting's key is as `evolution.pairs`. Files are sought beside the training file, and then here."""
    if Path(file).suffix == ".py":
        path = user_file(file)
        content = _FOR_A_MODULE | {"module": path.name}
    else:
        path = resolve("experiments", file, ".toml")
        content = read_toml(path, _AnyKeys).model_dump()
    content = validated(Recipe, upgraded(content), path).model_dump(exclude_unset=True)
    for table in (content, *content.get("stages", {}).values()):
        table |= {
            key: located(table[key], path.parent) for key in ("scheduler", "start", "module") if key in table
        }
    for key, value in (settings or {}).items():
        change = upgraded(_nested(key, value))
        # What is set at the top holds in every stage.
        stages = {name: _without(stage, change) for name, stage in content.get("stages", {}).items()}
        content = _merged(content | {"stages": stages}, change)
    recipe = validated(Recipe, content, path)
    if recipe.wiring and recipe.start != "untrained":
        raise InputError(
            f'{path}: trained weights have a wiring of their own; `wiring` needs start = "untrained"'
        )
    stages = {
        name: recipe.stages[name] | _logs(stage, path.parent, recipe.stages[name])
        for name, stage in stages_of(recipe).items()
        if recipe.stages
    }
    return recipe.model_copy(update=_logs(recipe, path.parent, content) | {"stages": stages})


def upgraded(content: Mapping[str, Any]) -> dict[str, Any]:
    """With the tables `teacher` and `ppo` of version 0.1.0 under today's names."""
    content = dict(content)
    for old, new, runners in (("teacher", "evolution", "workers"), ("ppo", "gradient", "runners")):
        if isinstance(content.get(old), dict):
            table = content.pop(old)
            content |= {
                key: table[name] for key, name in (("runners", runners), 2 * ("simulator",)) if name in table
            }
            gone = (runners, "simulator", *(_OF_PPO_ALONE if old == "ppo" else ()))
            content = _merged({new: {key: table[key] for key in table if key not in gone}}, content)
    return content


class _AnyKeys(BaseModel, extra="allow"):
    pass


def _nested(key: str, value: object) -> dict[str, Any]:
    table, _, rest = key.partition(".")
    if not rest:
        return {table: value}
    return {table: {rest: value} if table == "options" else _nested(rest, value)}


def _merged(content: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(content)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(content.get(key), dict)
        merged[key] = _merged(content[key], value) if both else value
    return merged


def _without(content: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without(value, changes[key]) if key in changes else value
        for key, value in content.items()
        if key not in changes or (isinstance(value, dict) and isinstance(changes[key], dict))
    }


def _logs(recipe: Recipe, base: Path, given: Mapping[str, Any]) -> dict[str, tuple[Inputs, ...]]:
    keys = (key for key in ("workloads", "validation_workloads") if key in given)
    return {key: tuple(_with_files(log, base) for log in getattr(recipe, key)) for key in keys}


def _with_files(log: Inputs, base: Path) -> Inputs:
    fields = log.model_dump(exclude_unset=True)
    return Inputs(**{name: located(located(value, base), Path.cwd()) for name, value in fields.items()})
