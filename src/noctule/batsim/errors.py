"""What goes wrong between a simulator and its decision process."""

from noctule.errors import NoctuleError

SUPPORTED = "Noctule supports Batsim 4.0 to 4.2"


class BatsimError(NoctuleError):
    """The other side is missing, has stopped, or has sent something impossible."""
