"""Dispatchers that plan the front of the queue with CP-SAT, and start the jobs that are due now."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from noctule.model.codes import Stage
from noctule.model.state import State
from noctule.model.struct import Floats
from noctule.model.tables.building import equipment_of
from noctule.policies.backfill import Backfiller
from noctule.policies.backfill.cp.dispatch import play_until_search
from noctule.policies.backfill.cp.extraction import Window, follow_placement, order_by_worth
from noctule.policies.backfill.cp.problem import Objective, Problem, Solution
from noctule.policies.framework.binding import Binding

_WORK_LIMIT = 0.001
_FRUITLESS_PER_REST, _LONGEST_REST = 4, 8


class CpHybrid(Backfiller):
    """Plans the first `window` jobs on pooled resources, and leaves their hosts to the placement parts.

    A job that finds no place is planned again, no sooner than it can have one. The search starts from the
    best greedy plan and stops after `work_limit`, in CP-SAT's deterministic seconds; 0 keeps that plan.
    With no limit given it runs only where it pays: not for the mean wait on shared nodes, and ever more
    seldom while it changes no start.
    Jobs that have waited `guard_s` go before any plan. With no order given, it ranks the queue itself.
    """

    stages = (Stage.ORDER, Stage.SELECT, Stage.PLACE)

    places: ClassVar[bool] = False

    objective: Literal["wait", "weighted-wait", "tardiness", "makespan"] = "wait"
    window: PositiveInt = 10
    work_limit: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    guard_s: PositiveFloat = 30 * 86400.0

    def attach(self, binding: Binding) -> None:
        platform = binding.site.platform
        by_node = equipment_of(platform)[platform.node_group]
        window = binding.memory(
            Window,
            objective=Objective[self.objective.removeprefix("weighted-").upper()],
            length=self.window,
            guard_s=self.guard_s,
            places=self.places,
            searches=self.work_limit != 0,
            searches_shared_nodes=self.work_limit is not None or self.objective != "wait",
            by_queue=self.objective in ("weighted-wait", "tardiness"),
            equipment=by_node.sum(axis=0),
            equipped_hosts=(by_node[platform.host_node] > 0).sum(axis=0),
        )
        if not binding.settings.is_ordered:
            binding.on(Stage.ORDER, order_by_worth, window)
            binding.settings.is_ordered = True
        if self.places:
            binding.on(Stage.PLACE, follow_placement, window)
        binding.on_python(Stage.SELECT, lambda _: self._dispatch(binding.state, window))

    def _dispatch(self, state: State, window: Window) -> None:
        if state.waiting.count and (to_search := play_until_search(state, window)):
            plan = self._search(*to_search, window)
            window.has_plan, window.start_s, window.units = True, plan.start_s, plan.units
            play_until_search(state, window)

    def _search(self, problem: Problem, greedy: Solution, alone_s: Floats, window: Window) -> Solution:
        from noctule.policies.backfill.cp.solver import improve  # OR-Tools is slow to import.

        plan = improve(problem, greedy, alone_s, self.work_limit or _WORK_LIMIT)
        if self.work_limit is None:
            is_same = ((plan.start_s == 0) == (greedy.start_s == 0)).all()
            window.fruitless = window.fruitless + 1 if is_same else 0
            window.rest = min(window.fruitless // _FRUITLESS_PER_REST, _LONGEST_REST) ** 2
        return plan


class Cp(CpHybrid):
    """Like `CpHybrid`, but where jobs share nodes the model also chooses each unit's node."""

    places: ClassVar[bool] = True
