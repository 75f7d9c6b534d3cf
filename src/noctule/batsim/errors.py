"""What goes wrong between a simulator and its decision process."""

from noctule.errors import NoctuleError

SUPPORTED = "Noctule supports Batsim 4.0 to 4.2"
# The protocol has no goodbye. Batsim ends on an event of a type that it does not know, and prints the type.
GOODBYE = "the scheduler stopped: "


class BatsimError(NoctuleError):
    """The other side is missing, has stopped, or has sent something impossible."""
