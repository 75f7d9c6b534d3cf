"""The tables that the learned parts of one run share."""

import math

from noctule.model.sharing import RESOURCES
from noctule.model.state import JobList
from noctule.model.struct import Flags, Floats, Ints, Singles, Struct, sized
from noctule.policies.graph.layout import (
    CHOICES,
    CLASHES,
    DIALS,
    EDGE_KINDS,
    HEADS,
    MACHINE_FEATURES,
    MOST_EDGES,
    MOST_LAYERS,
    MOST_VERTICES,
    MOST_WAITING,
    SCORER_INPUTS,
    STEERING,
    VERTEX_FEATURES,
    WIDTH,
)

SLOTS = 4096
BATCH = 64  # Jobs scored at a time.


class Weights(Struct):
    """A network's arrays, padded to whole registers and to the most layers. A last row is the bias."""

    hidden: Singles = sized(SCORER_INPUTS + 1, WIDTH)
    choices: Singles = sized(SCORER_INPUTS + WIDTH + 1, WIDTH)  # From the inputs and the hidden layer.
    gate: Singles = sized(CLASHES + 1)
    dials: Singles = sized(MACHINE_FEATURES + 1, DIALS)

    embedding: Singles = sized(VERTEX_FEATURES + 1, WIDTH)
    sender: Singles = sized(MOST_LAYERS, WIDTH + 1, WIDTH)
    receiver: Singles = sized(MOST_LAYERS, WIDTH + 1, WIDTH)
    edge: Singles = sized(MOST_LAYERS, EDGE_KINDS, WIDTH)
    attention: Singles = sized(MOST_LAYERS, WIDTH)
    readout: Singles = sized(WIDTH + 1, STEERING + 1)  # The last column is a job's shift in the order.

    shared_hidden: Singles = sized(1, SCORER_INPUTS + 1, WIDTH)
    shared_choices: Singles = sized(1, SCORER_INPUTS + WIDTH + 1, WIDTH)
    shared_dials: Singles = sized(1, MACHINE_FEATURES + 1, DIALS)


class History(Struct):
    """Running means over ended jobs, in hash tables. Times are base-2 logarithms."""

    kin_key: Ints = sized(SLOTS)
    kin_run: Singles = sized(SLOTS)
    kin_last_run: Singles = sized(SLOTS)
    kin_urgency: Singles = sized(SLOTS)  # The mean of 1 / run time.
    kin_lasting_urgency: Singles = sized(SLOTS)
    kin_ended: Singles = sized(SLOTS)
    kin_started: Ints = sized(SLOTS)
    kin_waiting: Ints = sized(SLOTS)
    user_share: Singles = sized(SLOTS, fill=-2.5)  # Of their limits.
    user_run: Singles = sized(SLOTS, fill=10)
    user_lasting_urgency: Singles = sized(SLOTS, fill=0.01)
    user_ended: Singles = sized(SLOTS)
    user_end_s: Floats = sized(SLOTS, fill=-math.inf)
    share: Floats = sized("jobs")  # Its dominant share of the machine.
    earlier_wait_s: Floats = sized("jobs")  # Before the attempts that it has had.
    trial_s: Floats = sized("jobs")  # If not 0, its next start is a trial of this length.
    pool: Ints = sized("jobs")
    node_share: Singles = sized("jobs")  # Of one of its units, as a logarithm.
    queued_s: Floats = sized("jobs")
    think_time: Singles = sized("jobs")
    forecast: Singles = sized("jobs", 3)

    submit_s: float
    arrival_gap_s: float = 600.0
    short_jobs: float = 0.3
    usual_size: float = -5.0

    # Faded host-seconds, to `metered_s`; busy ones count once a step is closed.
    metered_s: float
    all_s: float
    awake_s: float
    busy_s: float
    step_s: float


class Shadow(Struct):
    """The same jobs under EASY, on pools of hosts and equipment."""

    now_s: float
    pools: int
    free: Floats = sized(RESOURCES)
    extra: Floats = sized(RESOURCES)  # What the reserved job leaves over.
    longest_s: float  # The longest wait so far.
    waiting: JobList
    by_end: JobList  # The running jobs, by when they are believed to end, and by their limits.
    by_limit: JobList
    seen: Flags = sized("jobs")
    runs: Flags = sized("jobs")
    since_s: Floats = sized("jobs")  # When it was queued, and then when it started.
    end_s: Floats = sized("jobs")
    limit_end_s: Floats = sized("jobs")


class Lines(Struct):
    """For each pool, the jobs that would still wait if they started in order of arrival."""

    first: Ints = sized("groups", fill=-1)
    last: Ints = sized("groups")
    length_ms: Ints = sized("groups")
    waiting_ms: Ints = sized("groups")  # The work that really waits.
    next: Ints = sized("jobs", fill=-1)
    since_s: Floats = sized("jobs")


class Queue(Struct):
    """The waiting jobs, as last surveyed. The oldest of like jobs is their leader."""

    by_age: JobList
    leaders: JobList  # In the queue's order.
    listed: Flags = sized("jobs")
    kin: Ints = sized("jobs")  # Its slot in the history.
    request: Ints = sized("jobs")  # A hash of all that like jobs share.
    in_slot: Ints = sized(SLOTS, fill=-1)  # The leaders, in a hash table by request.
    next_in_slot: Ints = sized("jobs")
    leader: Ints = sized("jobs")
    alike: Ints = sized("jobs")  # How many a leader stands for, and the last of them.
    youngest: Ints = sized("jobs")
    fold: Ints = sized("jobs", fill=-1)  # In a folded queue: the first of its chain, and its place there.
    place: Ints = sized("jobs")
    last_in_fold: Ints = sized("jobs")
    wanted: Ints = sized("jobs")  # See `hosts_wanted`.
    lateness: Singles = sized("jobs")
    younger_lateness: Singles = sized("jobs")
    ahead_s: Floats = sized("groups")  # These two are running figures for each pool.
    latest: Floats = sized("groups")
    awake_free: int
    room: Ints = sized("jobs")  # Free hosts once the running job at this position has ended.
    room_count: int  # It is filled only as far as any job needs.


class Graph(Struct):
    """Vertex 0 is the machine, and the first leaders come next."""

    layers: int
    carries: Flags = sized(MOST_LAYERS, EDGE_KINDS)
    has_kind: Flags = sized(EDGE_KINDS)  # In any layer.
    most_waiting: int
    most_running: int
    most_blocked: int
    most_groups: int
    most_edges: int

    count: int
    waiting: int
    vertices: Singles = sized(MOST_VERTICES, VERTEX_FEATURES)
    jobs: Ints = sized(MOST_VERTICES)
    edge_count: int
    edges: Ints = sized(MOST_EDGES, 3)  # Sender, receiver, kind.

    states: Singles = sized(MOST_VERTICES, WIDTH)
    sent: Singles = sized(MOST_VERTICES, WIDTH)
    received: Singles = sized(MOST_VERTICES, WIDTH)
    carried: Ints = sized(MOST_EDGES)  # The edges of the layer in hand.
    senders: Ints = sized(MOST_VERTICES)  # How many of them reach each vertex.
    logits: Floats = sized(MOST_EDGES, HEADS)
    peaks: Floats = sized(MOST_VERTICES, HEADS)
    totals: Floats = sized(MOST_VERTICES, HEADS)


class Brain(Struct):
    weights: Weights
    history: History
    shadow: Shadow
    lines: Lines
    queue: Queue
    graph: Graph

    every_round: bool  # These four are the wiring's.
    has_leaders: bool
    has_deadline: bool
    sees_shapes: bool
    hears_messages: bool
    has_shared_weights: bool  # Whether those for shared nodes have been added.
    tells_jobs_apart: bool  # A part may start a job although it held a like one back.
    order_only: bool  # A resource manager takes the order, and starts the jobs itself.
    leniency: float
    longest_guard_s: float
    guard_s: float  # A job that has waited so long is overdue.

    group_has: Floats = sized("groups", RESOURCES)
    features: Floats = sized(VERTEX_FEATURES)  # The machine's, at their places.
    head: int = -1  # The last round's reservation, and its time.
    shadow_s: float = math.inf
    batch: Singles = sized(BATCH, SCORER_INPUTS + WIDTH)
    outputs: Singles = sized(BATCH, WIDTH)
    choices: Singles = sized("jobs", CHOICES)
    decisions: int  # Rounds in which the queue was scored.

    next_step: int  # The count of jobs at which the next step is closed.
    proposal: Floats = sized(STEERING + MOST_WAITING)  # The graph's readout, until it is adopted.
    proposed: bool
    action: Floats = sized(STEERING)
    shift: Singles = sized("jobs")
    shifted: Ints = sized(MOST_WAITING)
    shifted_count: int
