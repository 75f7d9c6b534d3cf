"""The tables that a scheduler may know. They hold no true run time or power draw, and nothing of the future.

A job is a row of `jobs`, in order of submission. Host sets are bit sets, and ranges leave out their end.
"""

import math

from noctule.model.codes import Pool, Power, Stage
from noctule.model.sharing import Sharing
from noctule.model.struct import Flags, Floats, Ints, Struct, sized

EQUIPMENT = 3  # GPUs, other accelerators, memory.
POOLS = len(Pool)
HOOKS_PER_STAGE = 16


class Requests(Struct):
    """What jobs say of themselves. Names are numbered from 1 in order of appearance; 0 is none."""

    count: int
    submit_s: Floats = sized("jobs")
    size: Ints = sized("jobs")
    limit_s: Floats = sized("jobs")
    has_limit: Flags = sized("jobs")  # Otherwise the limit is the true run time: do not learn from it.
    user: Ints = sized("jobs")
    project: Ints = sized("jobs")
    has_details: bool  # Whether any column below is in use.
    queue: Ints = sized("jobs")
    qos: Ints = sized("jobs")
    features: Ints = sized("jobs")
    gpu_type: Ints = sized("jobs")
    name: Ints = sized("jobs")
    requested_size: Ints = sized("jobs")  # 0 unless it asked for fewer hosts than it takes.
    held_s: Floats = sized("jobs")  # From its submission until it is eligible.
    workflow: Ints = sized("jobs")
    image: Ints = sized("jobs")
    pull_s: Floats = sized("jobs")
    stated_run_s: Floats = sized("jobs")  # 0 if it came with no estimate.
    expected_wait_s: Floats = sized("jobs")  # What its queue promises; 0 is nothing.
    unscaled_share: Floats = sized("jobs")
    io_demand: Floats = sized("jobs")
    profiled: Flags = sized("jobs")  # A Batsim job. If it has a limit, that goes by the clock.
    delay_share: Floats = sized("jobs")  # Of a Batsim job's run time: it ignores speed, and draws no power.
    unit_hosts: Ints = sized("jobs")  # So many hosts at a time lie on one node; 0 lets them lie anywhere.
    equipment: Floats = sized("jobs", EQUIPMENT)  # Per host.
    first_entry: Ints = sized("jobs")  # Where nodes are shared; see `noctule.model.sharing`.


class Jobs(Requests):
    status: Ints = sized("jobs")
    ready_s: Floats = sized("jobs")  # When it last entered the queue.
    blockers: Ints = sized("jobs")
    last_edge: Ints = sized("jobs")  # To a child; see `Edges`.
    first_input: Ints = sized("jobs")  # The first of the consecutive edges from its parents, or 0.
    restarts: Ints = sized("jobs")
    preemptions: Ints = sized("jobs")  # Of its restarts, those that do not count against the limit.
    follower: Ints = sized("jobs")  # In a folded queue, the next job like it; 0 is none.
    folded: Flags = sized("jobs")  # It waits behind a like job, outside the list of waiting ones.
    saved_s: Floats = sized("jobs")  # Work kept in checkpoints. Work is in seconds at speed 1.

    # The scheduler writes these.
    estimate_s: Floats = sized("jobs")
    first_estimate_s: Floats = sized("jobs")
    low_s: Floats = sized("jobs")
    high_s: Floats = sized("jobs")
    intensity: Floats = sized("jobs", fill=1)  # Expected draw above idle, over that of a usual job.
    score: Floats = sized("jobs")  # Lowest first.
    unguarded_score: Floats = sized("jobs")  # Of a job that the guard has put first.
    backfill_score: Floats = sized("jobs")
    checkpoint_every_s: Floats = sized("jobs")  # 0 is never.
    chosen_level: Ints = sized("jobs")
    held: Flags = sized("jobs")  # It takes its hosts, and begins only when its driver is told so.

    # The present attempt.
    entry: Ints = sized("jobs")
    position: Ints = sized("jobs")  # Among the running jobs, while they are in any order.
    first_range: Ints = sized("jobs")
    end_range: Ints = sized("jobs")
    level: Ints = sized("jobs")  # A power cap may hold it below the chosen frequency.
    start_s: Floats = sized("jobs")
    pulling_s: Floats = sized("jobs")  # The work that stands for its image's pull and its inputs' transfers.
    rate: Floats = sized("jobs")  # Work per second.
    extra_w: Floats = sized("jobs")  # Above its hosts' idle draw, at intensity 1.
    booked_w: Floats = sized("jobs")  # Under a power cap, what it is expected to draw above idle.
    done_s: Floats = sized("jobs")  # Work done in this attempt, as of `paced_s`.
    paced_s: Floats = sized("jobs")
    expected_end_s: Floats = sized("jobs")

    # Known once it has ended.
    end_s: Floats = sized("jobs")
    outcome: Ints = sized("jobs")
    run_s: Floats = sized("jobs")  # At speed 1; 0 for an abandoned job.
    measured_intensity: Floats = sized("jobs")  # 0 if the log has none.
    rejection: Ints = sized("jobs")


class JobList(Struct):
    count: int
    items: Ints = sized("jobs")


class NodeList(Struct):
    count: int
    items: Ints = sized("nodes")


class Footprint(Struct):
    """The nodes of one job, in order, and its hosts on each."""

    node: Ints = sized("nodes")
    hosts: Ints = sized("nodes")


class Edges(Struct):
    """Dependencies among submitted jobs, numbered from 1. A parent's chain back from its `last_edge`."""

    count: int
    parent: Ints = sized("edges")
    child: Ints = sized("edges")
    previous: Ints = sized("edges")
    transfer_s: Floats = sized("edges")  # If the two run on different nodes.
    move_data: bool  # Whether any takes time.


class Ranges(Struct):
    count: int
    first: Ints = sized("ranges")
    end: Ints = sized("ranges")


class Hosts(Struct):
    count: int
    node: Ints = sized("hosts")
    every: Ints = sized("words")
    free: Ints = sized("words")  # Held by no job and not down, whether on or asleep.
    awake: Ints = sized("words")
    asleep: Ints = sized("words")
    wanted_on: Ints = sized("words")  # Awake, or on their way there.
    down_count: int
    in_state: Ints = sized(len(Power))


class Nodes(Struct):
    count: int
    first_host: Ints = sized("node_ends")
    group: Ints = sized("nodes")
    switch: Ints = sized("nodes")  # Of the network.
    power: Ints = sized("nodes")
    switched_s: Floats = sized("nodes")  # When the present transition ends.
    down: Flags = sized("nodes")
    failures: Ints = sized("nodes")  # Since time 0.
    has_image: Flags = sized("images", "nodes")
    tracks_idleness: bool = True  # Whether the next two are kept.
    idle_since_s: Floats = sized("nodes")
    oldest_idle_s: float  # No idle node that is wanted on has been idle for longer.


class Groups(Struct):
    """Watts are per host."""

    count: int
    levels: int
    fastest: float
    slowest: float  # At the lowest frequency.
    hosts: Ints = sized("groups", "words")
    width: Ints = sized("groups")  # Hosts on a node.
    speed: Floats = sized("groups")
    frequency: Floats = sized("groups", "levels")
    extra_w: Floats = sized("groups", "levels")  # Busy, above idle.
    gpu_w: Floats = sized("groups")  # Of each busy GPU.
    draw_w: Floats = sized("groups", len(Power))  # With no job.
    switch_s: Floats = sized("groups", len(Power))
    can_sleep: Flags = sized("groups")
    all_can_sleep: bool
    surge_w: Floats = sized("groups")  # The most that a switching host draws above idle.
    in_state: Ints = sized("groups", len(Power))


class Cap(Struct):
    count: int  # Of steps; 0 without a power cap.
    step: int
    time_s: Floats = sized("cap_steps")
    watts: Floats = sized("cap_steps")
    lowest_w: float
    idle_w: float  # The whole machine's draw, on and idle.
    meter_w: float  # The whole machine's draw now.
    booked_w: float  # Summed over the jobs that hold hosts.


class OpenBookings(Struct):
    """Those that end beyond what a timeline has built: a heap of their rows of `demand`, by their ends."""

    count: int
    key: Floats = sized("jobs")
    item: Ints = sized("jobs")
    rows: int
    demand: Floats = sized("jobs", POOLS)


class Timeline(Struct):
    """What is spare in each pool, from each time to the next. It is built only as far as it is read."""

    count: int  # Of steps; 0 unless this round has opened it.
    pools: int
    known_s: float  # The steps are whole up to this time. After it, no pool has less.
    position: int  # In the list of running jobs. Those before it have their steps.
    open: OpenBookings
    tight: int  # The step that last lacked room for a start. It will most likely refuse the next too.
    last_job: int  # The last that was reserved for, or -1. A like job cannot fit sooner.
    last_s: float
    time_s: Floats = sized("steps")
    spare: Floats = sized(POOLS, "steps")
    demand: Floats = sized(POOLS)  # Of the job in hand.


class Changes(Struct):
    """Rows of (job, level), (job, rejection), or (first node, end node, on)."""

    count: int
    rows: Ints = sized("changes", 3)


class Settings(Struct):
    """What a scheduler's parts set once. The plan has those of the scheduler whose round it is."""

    order_on_estimates: bool
    backfill_on_estimates: bool
    running_on_estimates: bool
    sleeps: bool  # Whether the scheduler switches idle nodes off.
    shaped: bool  # Whether a placer may refuse hosts although there are enough.
    is_ordered: bool  # Whether any part sorts the queue.
    folds: bool  # Whether the list of waiting jobs may leave out those behind a like job.
    folds_by_user: bool  # Whether like jobs must have one user.
    running_in_any_order: bool  # No part reads the list of running jobs, so it need not be kept sorted.
    io_limit: float = math.inf
    padding_s: float  # Added to every job's length on the timeline.
    restart_limit: int


class Plan(Settings):
    """This round's decision as it takes shape."""

    offer: Ints = sized("words")  # Free hosts that no planned start has claimed.
    offer_count: int
    wanted: int  # Hosts still to claim for the job in hand.
    guard_s: float = math.inf  # As the queue was last sorted.
    deadline_s: float  # By which the job in hand must end.
    end_s: float  # When the last job planned ends, by the run time that backfilling goes by.
    head: int = -1  # The first job that has to wait, and when it is promised room.
    shadow_s: float = math.inf
    unfolded: int  # Followers that were let in while their leaders still waited, since the last folding.
    awake_floor: int  # Idle hosts that must stay awake.
    surge_w: float

    starts: JobList
    kills: JobList
    cancels: JobList
    rejections: Changes
    retunes: Changes
    switches: Changes
    call_s: float = math.inf  # A time to be called again, for the power stages only.
    replan_s: float = math.inf  # A time to look at the queue again.


class Hooks(Struct):
    """The addresses of each stage's functions and of their memories."""

    count: Ints = sized(len(Stage))
    table: Ints = sized(len(Stage), HOOKS_PER_STAGE, 2)


class State(Struct):
    now_s: float
    changed: bool  # Whether jobs or hosts came or went since the last round.
    timed: bool  # Whether `changed` is set only because the scheduler asked to look at the queue now.
    rounds: int
    repeated: bool  # Whether this instant has had a round already.
    aborted: bool  # A hook has raised.
    shares_nodes: bool  # Whether the machine is planned node by node.
    has_slept: bool  # Whether the scheduler has ever switched a node off.
    booting: int  # Jobs that hold hosts and have not begun.
    checkpoint_s: float
    restart_s: float
    io_bandwidth: float
    io_share: float = 1.0  # Of their speed, that jobs doing I/O now get.

    jobs: Jobs
    waiting: JobList  # In the scheduler's last order; newcomers join by submission.
    running: JobList  # Planned and booting jobs too, by expected end.
    queued: JobList  # Since the last round.
    ended: JobList  # All, in order; those from `ended_seen` on are new.
    ended_seen: int
    failed: NodeList  # Since the last round.
    repaired: NodeList  # Those that may have yet to be switched on.
    footprint: Footprint
    sharing: Sharing
    edges: Edges
    ranges: Ranges
    hosts: Hosts
    nodes: Nodes
    groups: Groups
    cap: Cap
    timeline: Timeline
    plan: Plan
    hooks: Hooks
