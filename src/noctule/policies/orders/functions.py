"""An order that is given as a Python function."""

import math
from collections.abc import Callable

import numpy as np

from noctule.errors import PolicyError
from noctule.jit.lowering import call_address
from noctule.model.codes import Stage
from noctule.model.compiled import Hook, compiled, inlined
from noctule.model.state import State
from noctule.model.struct import Floats, Ints, Struct, sized
from noctule.model.view import Job
from noctule.policies.framework.binding import Binding
from noctule.policies.orders import Order
from noctule.policies.orders.tracing import INPUTS, Op, trace_order
from noctule.policies.sorting import sort_queue

_INPUTS = len(INPUTS)
_BATCH = 64  # Jobs that go through a step together.


class _Program(Struct):
    guard_s: float
    result: int
    steps: Ints = sized(0, 4)  # The first are the inputs.
    values: Floats = sized(0, _BATCH)
    in_python: int  # The address of a hook that orders the queue by the function itself.


@inlined
def _one(op: int, first: float, second: float) -> float:
    """NaN where Python would raise, or might."""
    if op == Op.FLOORDIV or op == Op.MOD:
        return (first // second if op == Op.FLOORDIV else first % second) if second else math.nan
    if op == Op.POW or op == Op.EXP:
        value: float = first**second if op == Op.POW else math.exp(first)
        return (
            value
            if abs(value) < 2.0**53 or (first != np.floor(first) and abs(value) < math.inf)
            else math.nan
        )
    if op == Op.FABS or op == Op.SQRT:
        return abs(first) if op == Op.FABS else math.sqrt(first)
    if op == Op.FLOOR or op == Op.CEIL:
        return float(np.floor(first) if op == Op.FLOOR else np.ceil(first)) + 0 * first
    if op == Op.LOG1P:
        return math.log1p(first) if first > -1 else math.nan
    if op >= Op.LOG:
        if not first > 0:
            return math.nan
        return math.log(first) if op == Op.LOG else math.log2(first) if op == Op.LOG2 else math.log10(first)
    holds = (
        first < second
        if op == Op.LT
        else first <= second
        if op == Op.LE
        else (first == second) == (op == Op.EQ)
    )
    return math.nan if math.isnan(first) or math.isnan(second) else 1.0 * holds


@compiled
def _evaluate(program: _Program, count: int) -> None:
    values = program.values
    for step in range(_INPUTS, len(program.steps)):
        op, one, other = program.steps[step, 0], program.steps[step, 1], program.steps[step, 2]
        for row in range(0 if op == Op.CONSTANT else count):
            first, second = values[one, row], values[other, row]
            if op == Op.ADD or op == Op.SUB:
                values[step, row] = first + second if op == Op.ADD else first - second
            elif op == Op.MUL or op == Op.TRUEDIV:
                values[step, row] = first * second if op == Op.MUL else first / second if second else math.nan
            elif op == Op.CHOOSE:
                chosen = second if first else values[program.steps[step, 3], row]
                values[step, row] = math.nan if math.isnan(first) else chosen
            else:
                values[step, row] = _one(op, first, second)


@Hook
def _order_by_program(state: State, program: _Program, _: int) -> int:
    jobs, values = state.jobs, program.values
    for first in range(0, state.waiting.count, _BATCH):
        batch = state.waiting.items[first : min(first + _BATCH, state.waiting.count)]
        for row, job in enumerate(batch):
            values[0, row], values[1, row], values[2, row] = state.now_s, jobs.submit_s[job], jobs.size[job]
            values[3, row], values[4, row], values[5, row] = jobs.limit_s[job], jobs.estimate_s[job], job
        _evaluate(program, len(batch))
        for row, job in enumerate(batch):
            jobs.score[job] = values[program.result, row]
            if math.isnan(jobs.score[job]):
                return call_address(program.in_python, state, 0, 0)
    sort_queue(state, program.guard_s)
    return 0


class Score(Order):
    """Lowest `function(job, now_s)` first. Plain arithmetic is worked out in compiled code."""

    function: Callable[[Job, float], float]

    def attach(self, binding: Binding) -> None:
        view, state = binding.view, binding.state

        def order(_: int) -> None:
            now_s, scores = view.now_s, state.jobs.score
            for job in view.waiting:
                scores[job.index] = score = self.function(job, now_s)
                if score is None or math.isnan(score):
                    raise PolicyError(f"the order gave job {job.id} the score {score}, which is no number")
            sort_queue(state, self.guard_s)

        # A policy that consults this scheduler could change the function's constants as it goes.
        if view.bindings or not (traced := trace_order(self.function)):
            binding.on_python(Stage.ORDER, order)
            return
        steps, result = traced
        program = _Program(  # It is not saved with the run, since the address holds only in this process.
            guard_s=self.guard_s,
            result=result,
            steps=[step[:4] for step in steps],
            values=np.repeat([[step.constant] for step in steps], _BATCH, axis=1),
            in_python=binding.address_of(order),
        )
        binding.on(Stage.ORDER, _order_by_program, program)
