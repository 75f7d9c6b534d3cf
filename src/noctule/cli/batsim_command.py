"""`noctule-batsim`, which takes Batsim's own arguments."""

import logging
from collections.abc import Sequence

from noctule.batsim.standin.options import parse_options
from noctule.cli.errors import StderrHandler, one_line_errors


def main(arguments: Sequence[str] | None = None) -> None:
    with one_line_errors():
        options = parse_options(arguments)
        log = logging.getLogger("noctule")
        log.setLevel(logging.WARNING if options.quiet else logging.INFO)
        log.handlers, log.propagate = [StderrHandler()], False

        from noctule.batsim.standin.simulator import simulate

        simulate(options)


if __name__ == "__main__":
    main()
