"""What the parts for tasks keep of each task, workflow and node. Times are estimates, at speed 1."""

from enum import IntEnum

from noctule.model.struct import Flags, Floats, Ints, Singles, Struct, sized
from noctule.policies.graph.layout import WIDTH
from noctule.policies.graph.task_layout import OWN_FEATURES, TASK_FEATURES

HOMES = 8  # The nodes that are kept for a task's inputs, and for a workflow's work.
CANDIDATES = 32  # Nodes that are weighed for one task.
WINDOW = 256  # Tasks that are weighed in one round.
TURNOVER = WINDOW // 4  # So many of them come from beyond the window.
SIZE_CLASSES = 8


class Rule(IntEnum):
    ARRIVAL = 0
    REMAINING = 1
    FAIR = 2
    NETWORK = 3


class Spread(Struct):
    """For each row, how an amount is spread over the nodes that have most of it."""

    total: Floats = sized("jobs")
    most: Floats = sized("jobs")
    count: Ints = sized("jobs")
    node: Ints = sized("jobs", HOMES)
    amount: Floats = sized("jobs", HOMES)


class Tasks(Struct):
    seen: int
    flow: Ints = sized("jobs")  # Its workflow's first task. A job outside any is its own.
    first_of: Ints = sized("jobs", fill=-1)  # By the workflow's number.
    run_s: Floats = sized("jobs")
    input_s: Floats = sized("jobs")  # To move all its inputs, and all its outputs.
    output_s: Floats = sized("jobs")
    parents: Ints = sized("jobs")
    path_s: Floats = sized("jobs")
    below_s: Floats = sized("jobs")  # Its share of its descendants' work.
    started: Flags = sized("jobs")
    waits: Flags = sized("jobs")  # In this round, for room or for a better node.
    inputs: Spread  # From the parents that have started.


class Flows(Struct):
    """By a workflow's first task. Work is in core-seconds."""

    has_workflows: bool  # Of several tasks.
    work_s: Floats = sized("jobs")
    left_s: Floats = sized("jobs")
    path_s: Floats = sized("jobs")
    started: Spread
    surveyed: Ints = sized("jobs", fill=-1)  # The round for which the next three hold.
    cores: Ints = sized("jobs")
    ready: Ints = sized("jobs")
    path_left_s: Floats = sized("jobs")
    waiting: int


class Nodes(Struct):
    surveyed: Ints = sized("nodes", fill=-1)  # The round for which the rest holds.
    free: Ints = sized("nodes")  # Once all of its jobs have ended.
    room_s: Floats = sized("nodes", SIZE_CLASSES)  # Until it has 1, 2, 4... hosts free.
    crowd_s: Floats = sized("nodes")


class Offers(Struct):
    """The nodes weighed for the task in hand. Those that have room now come first."""

    count: int
    with_room: int
    node: Ints = sized(CANDIDATES)
    staging_s: Floats = sized(CANDIDATES)
    end_s: Floats = sized(CANDIDATES)  # From now.
    first_end_s: float
    awaited_end_s: float  # The soonest on a node that has no room yet.
    least_staging_s: float
    least_j: float


class TaskWeights(Struct):
    """A network's arrays, padded to whole registers. A last row is the bias."""

    hidden: Singles = sized(TASK_FEATURES + WIDTH + 1, WIDTH)
    choices: Singles = sized(TASK_FEATURES + 2 * WIDTH + 1, WIDTH)
    embedding: Singles = sized(OWN_FEATURES + 1, WIDTH)
    sender: Singles = sized(2, WIDTH + 1, WIDTH)
    receiver: Singles = sized(2, WIDTH + 1, WIDTH)
    edge: Singles = sized(2, 1, WIDTH)
    attention: Singles = sized(2, WIDTH)


class Scorer(Struct):
    weights: TaskWeights
    has_paths: bool
    has_edges: bool
    hears_messages: bool
    thrift: float
    strictness: float
    states: Singles = sized("jobs", WIDTH)
    sent: Singles = sized("jobs", 2, WIDTH)  # To its parents, and through it to its parents' nodes.
    source: Singles = sized(4, WIDTH)
    target: Singles = sized(4, WIDTH)
    batch: Singles = sized(CANDIDATES, TASK_FEATURES + 2 * WIDTH)
    outputs: Singles = sized(CANDIDATES, WIDTH)
    affinity_s: Floats = sized(CANDIDATES)


class Board(Struct):
    tasks: Tasks
    flows: Flows
    nodes: Nodes
    offers: Offers
    scorer: Scorer
    rule: int
    patience: float
    guard_s: float
    cheapest_j: float  # Of a unit of work, on any node.
    cursor: int  # In the queue beyond the window.
    idle_turns: int  # Rounds in a row that have looked there, on an empty machine, and started nothing.
    chosen: int = -1  # The node for the task in hand.
    decisions: int
