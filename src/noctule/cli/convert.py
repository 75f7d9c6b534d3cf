"""`noctule convert`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from noctule.cli.options import WorkloadArgument, with_input_options


@with_input_options
def convert(
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Ends in .json (Batsim), .swf, or .xml for the platform.")
    ],
    workload: WorkloadArgument = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    **inputs: Any,
) -> None:
    """Write a log as Batsim JSON or SWF, or a platform as SimGrid XML."""
    from noctule.formats.files import validated
    from noctule.study import conversion
    from noctule.study.inputs import Inputs

    given = {field: value for field, value in inputs.items() if value is not None}
    for line in conversion.convert(
        validated(Inputs, {"workload": workload, **given}, "options"), out, overwrite
    ):
        typer.echo(line)
