"""What the network reads and writes. Stored weights rely on these orders: a change needs a new format."""

from enum import IntEnum

WIDTH = 16  # Of every hidden layer: one vector register.
HEADS = 2
LAYERS = 2
STEP_JOBS = 32  # The graph is read anew after so many submissions.

MOST_GROUPS = 4
MOST_WAITING = 24
MOST_RUNNING = 12
MOST_BLOCKED = 4
MOST_VERTICES = 1 + MOST_WAITING + MOST_RUNNING + MOST_BLOCKED + MOST_GROUPS
MOST_EDGES = 288


class Feature(IntEnum):
    """None depends on the machine's size. A job's kin have its user, limit and size."""

    LIMIT = 0
    SIZE = 1
    SHARE = 2  # Of the machine; `SIZE` is its logarithm.
    KIN_KNOWN = 3
    KIN_RUN = 4
    KIN_SHORT_RUN = 5  # The harmonic mean, which is what slowdown weighs by.
    KIN_ELAPSED = 6  # Of the last to start, while it runs.
    KIN_WAITING = 7
    USER_RUN = 8
    THINK_TIME = 9  # From the end of the user's last job to this one's submission.
    WAIT = 10
    AGE = 11  # In days; `WAIT` is its logarithm.
    FITS = 12
    FITS_IN = 13
    RESERVED = 14
    OUTLASTS = 15  # By how much it would run past the reservation, if it fits.
    QUICK = 16  # How short it is, if it fits.
    NEEDS_BOOT = 17
    UNSCALED = 18
    FORECAST = 19
    ALEATORIC = 20
    EPISTEMIC = 21

    # Of the machine, from here on.
    FREE = 22
    QUEUE = 23
    BACKLOG = 24
    RESERVED_AGE = 25
    UNEQUAL = 26
    ENERGY = 27  # The preference, against performance.
    RESILIENCE = 28

    # Running means, which the scorer leaves to the power rule and the graph.
    SPARE = 29  # The share of the machine that was free.
    IDLING = 30  # The share of that which was awake.
    ARRIVAL_GAP = 31
    SHORT_JOBS = 32
    USUAL_SIZE = 33

    # Of vertices alone.
    RANK = 34
    TIME_LEFT = 35
    GROUP_SPEED = 36
    GROUP_COST = 37
    GROUP_FREE = 38
    GROUP_ASLEEP = 39
    IS_MACHINE = 40
    IS_GROUP = 41
    IS_WAITING = 42
    IS_RUNNING = 43
    IS_BLOCKED = 44


JOB_FEATURES = int(Feature.FREE)
SCORER_FEATURES = int(Feature.SPARE)
MACHINE_FEATURES = int(Feature.RANK) - JOB_FEATURES
VERTEX_FEATURES = len(Feature)


class Choice(IntEnum):
    """What the scorer says of each waiting job."""

    ORDER = 0
    BACKFILL = 1
    HEADROOM = 2  # Hosts that must stay free if it starts.
    PRICE = 3  # Of taking efficient nodes from other jobs.
    BOOT = 4  # The price of waking nodes.
    PATIENCE = 5  # For more efficient nodes to come free.
    STRETCH = 6  # By a lower frequency.
    CHECKPOINT = 7
    SAFETY = 8
    SHIELDING = 9


class Dial(IntEnum):
    """What the power rule sets."""

    TIMEOUT = 0
    RESERVE = 1
    LINGER = 2  # How long after the last submission or end the reserve is kept.


class Edge(IntEnum):
    SELF = 0
    MACHINE = 1
    GROUP = 2  # A running job and its nodes.
    AHEAD = 3  # From the job one place ahead in the queue.
    ROOM = 4  # A waiting job and the running one whose end makes room for it.
    USER = 5
    DEPENDENCY = 6


# An action shifts the scorer's choices, the dials, the weights of some features in the order, and the
# scores of the waiting jobs in the graph.
GAINS = (int(Feature.LIMIT), int(Feature.SIZE), int(Feature.KIN_SHORT_RUN), int(Feature.AGE))
CHOICES = len(Choice)
DIALS = len(Dial)
EDGE_KINDS = len(Edge)
FIRST_GAIN = CHOICES + DIALS
STEERING = FIRST_GAIN + len(GAINS)
ACTIONS = STEERING + MOST_WAITING
