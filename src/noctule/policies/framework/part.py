"""The base of every part: what it may do, what it provides, and what it needs of the others."""

from enum import StrEnum
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from noctule.model.codes import Stage
from noctule.model.decision import Need
from noctule.policies.framework.binding import Binding


class Role(StrEnum):
    """Work that only one part of a scheduler can do, since a second would undo the first's."""

    SORTS = "sorts the queue"
    RANKS_CANDIDATES = "ranks the candidates for backfilling"
    TAKES_ORDER = "hands the order to a resource manager"
    HOLDS_NETWORK = "holds a network, such as GraphOrder"
    WEIGHS_NODES = "weighs tasks on nodes, such as TaskRule"
    BACKFILLS = "backfills"
    PREDICTS_RUN_TIMES = "predicts run times"
    PREDICTS_POWER = "predicts power"
    RAISES_ALARMS = "raises alarms, such as LearnedAlarms"
    LIMITS_IO = "limits I/O"
    KEEPS_BUDDIES = "keeps a buddy tree, such as Partitions"
    WEIGHS_RISK = "places jobs by risk"
    SLEEPS = "puts nodes to sleep"
    SETS_FREQUENCY = "sets jobs' frequency"
    SETS_CHECKPOINTS = "sets checkpoint intervals"
    LIMITS_RESTARTS = "limits restarts"


class Part(BaseModel):
    """The base of everything that goes in a scheduler's slots.

    A part's fields are its options. It holds nothing else, so one part can serve many runs.
    Derive from the base of a slot, such as `Order` or `Placer`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True)

    slot: ClassVar[str] = ""
    stages: ClassVar[tuple[Stage, ...]] = ()  # At which it may act, beside those at which any part learns.
    needs: ClassVar[Need] = Need.NOTHING  # Of the platform and the target.
    roles: ClassVar[tuple[Role, ...]] = ()
    folds: ClassVar[bool] = False  # Whether it can do with the first of like jobs; see `folding`.
    folds_beside_sleep: ClassVar[bool] = True  # Whether it still can if idle nodes are switched off.
    tells_users_apart: ClassVar[bool] = True  # For an order or an admission that folds.
    bare_options: ClassVar[bool] = False  # Whether its options go by their names alone, without the slot.
    partners: ClassVar[tuple[Role, ...]] = ()  # Roles that other parts must fill.

    def misfit(self, before: tuple["Part", ...], after: tuple["Part", ...]) -> str | None:
        """What is wrong, if anything, with its place among the other parts of its slot."""
        return None

    def attach(self, binding: Binding) -> None:
        """Makes the part's memory and attaches its hooks."""
        raise NotImplementedError

    def finish(self, binding: Binding) -> None:
        """Called once every part is attached, to read what the others have set."""
