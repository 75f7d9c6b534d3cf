"""Trial runs: a job that has to wait gets a short run at once, in case that is all it needs."""

from pydantic import Field

from noctule.model.codes import Stage, Status
from noctule.model.compiled import Hook, inlined
from noctule.model.state import JobList, State
from noctule.model.struct import Flags, Floats, Struct, sized
from noctule.model.tables.holdings import hold, release
from noctule.model.tables.lists import append
from noctule.model.tables.timing import tick
from noctule.policies.backfill import AfterBackfiller
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.starting import Verdict, try_start
from noctule.policies.graph.history import waited_s
from noctule.policies.graph.tables import Brain

_LARGEST_RANKED = 0.25  # Of the machine. Draining it twice for a larger job costs more than a trial saves.


class _Trials(Struct):
    trial_s: float
    barred: Flags = sized("jobs")  # It has had its trial, or may not be restarted.
    under_way: JobList
    until_s: Floats = sized("jobs")


@inlined
def _try_briefly(state: State, job: int, trial_s: float) -> bool:
    """Plans the job as one that ends after its trial, so that it delays no reservation."""
    jobs, plan = state.jobs, state.plan
    before = jobs.estimate_s[job], plan.backfill_on_estimates, plan.running_on_estimates
    jobs.estimate_s[job], plan.backfill_on_estimates, plan.running_on_estimates = trial_s, True, True
    verdict = try_start(state, job, state.plan.shadow_s)
    jobs.estimate_s[job], plan.backfill_on_estimates, plan.running_on_estimates = before
    return verdict == Verdict.STARTED


@inlined
def _is_due(state: State, trials: _Trials, job: int) -> bool:
    jobs = state.jobs
    may_surprise = jobs.has_limit[job] and jobs.limit_s[job] > trials.trial_s and not jobs.restarts[job]
    return bool(may_surprise and not trials.barred[job])


@inlined
def _note_trial(state: State, trials: _Trials, job: int, until_s: float) -> None:
    trials.barred[job], trials.until_s[job] = True, until_s
    append(trials.under_way, job)
    state.plan.replan_s = min(state.plan.replan_s, until_s)


@Hook
def _begin_trials(state: State, trials: _Trials, _: int) -> int:
    jobs, plan = state.jobs, state.plan
    for position in range(state.waiting.count if plan.offer_count else 0):
        job = state.waiting.items[position]
        may_fit = (
            jobs.size[job] <= plan.offer_count and jobs.status[job] == Status.WAITING and job != plan.head
        )
        if may_fit and _is_due(state, trials, job) and _try_briefly(state, job, trials.trial_s):
            _note_trial(state, trials, job, jobs.expected_end_s[job])
    return 0


@Hook
def _end_trials(state: State, trials: _Trials, _: int) -> int:
    jobs, under_way, kept = state.jobs, trials.under_way, 0
    for position in range(under_way.count):
        job = under_way.items[position]
        if jobs.status[job] != Status.RUNNING and jobs.status[job] != Status.BOOTING:
            continue
        if jobs.expected_end_s[job] != trials.until_s[job]:  # Another part went by its limit.
            release(state, job)
            jobs.expected_end_s[job] = trials.until_s[job]
            hold(state, job)
        if trials.until_s[job] <= state.now_s + 5e-7:
            append(state.plan.kills, job)
        else:
            state.plan.replan_s = min(state.plan.replan_s, trials.until_s[job])
            under_way.items[kept] = job
            kept += 1
    under_way.count = kept
    return 0


class _Ranked(Struct):
    trials: _Trials
    brain: Brain


@Hook
def _show_as_short(state: State, ranked: _Ranked, job: int) -> int:
    history = ranked.brain.history
    is_cheap = history.share[job] <= _LARGEST_RANKED
    history.trial_s[job] = ranked.trials.trial_s * (is_cheap and _is_due(state, ranked.trials, job))
    return 0


@Hook
def _hold_to_trial(state: State, ranked: _Ranked, _: int) -> int:
    """A job that went ahead of others as a short one gets no more than its trial."""
    plan, brain = state.plan, ranked.brain
    for job in plan.starts.items[: plan.starts.count if plan.head >= 0 else 0]:
        is_ranked = brain.history.trial_s[job] and _is_due(state, ranked.trials, job)
        if is_ranked and waited_s(state, brain.history, job) < brain.guard_s:
            _note_trial(state, ranked.trials, job, tick(state.jobs.start_s[job] + ranked.trials.trial_s))
    return 0


class TrialRuns(AfterBackfiller):
    """Gives each job that has to wait `trial_s` on hosts that are free, and requeues it if it outlasts them.

    It is off at 0. Turn it on only for jobs that may be restarted: those in `trial_queues`, which are names
    with commas between them, or all if none is named. A `GraphOrder` ranks such a job as a short one.
    """

    trial_s: float = Field(default=0.0, ge=0, le=86_400)
    trial_queues: str = ""

    @property
    def folds(self) -> bool:  # type: ignore[override]
        return not self.trial_s

    def attach(self, binding: Binding) -> None:
        if not self.trial_s:
            return
        trials, view = binding.memory(_Trials, trial_s=self.trial_s), binding.view
        queues = {name.strip() for name in self.trial_queues.split(",")} - {""}

        def screen(job: int) -> None:
            trials.barred[job] |= view.jobs[job].queue not in queues

        if queues:
            binding.on_python(Stage.QUEUED, screen)
        binding.on(Stage.PREPARE, _end_trials, trials)
        binding.on(Stage.SELECT, _begin_trials, trials)
        if brain := binding.find(Brain):
            ranked = binding.memory(_Ranked, trials=trials, brain=brain)
            binding.on(Stage.QUEUED, _show_as_short, ranked)
            binding.on(Stage.SELECT, _hold_to_trial, ranked)
