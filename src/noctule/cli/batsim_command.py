"""`noctule-batsim`, which takes Batsim's own arguments."""

import logging
from collections.abc import Sequence

from noctule.batsim.standin.options import parse_options
from noctule.cli.errors import one_line_errors


def main(arguments: Sequence[str] | None = None) -> None:
    with one_line_errors():
        options = parse_options(arguments)
        logging.basicConfig(format="%(message)s", level=logging.WARNING if options.quiet else logging.INFO)

        from noctule.batsim.standin.simulator import simulate

        simulate(options)


if __name__ == "__main__":
    main()
