"""Options that several commands take."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import typer

from noctule.errors import InputError

WorkloadArgument: TypeAlias = Annotated[
    str | None,
    typer.Argument(
        metavar="[WORKLOAD]",
        help="A job log (SWF, sacct, OAR, CSV, Parquet, Batsim JSON) or a name from `noctule list`. "
        "Without one, a synthetic workload.",
        show_default=False,
    ),
]
Out: TypeAlias = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where the results go; else a new folder in results/.")
]
Overwrite: TypeAlias = Annotated[
    bool, typer.Option("--overwrite", help="Replace earlier results in --out. Other files there are kept.")
]
Simulator: TypeAlias = Annotated[
    Literal["embedded", "batsim"], typer.Option(help="The built-in engine, or the `batsim` on PATH.")
]
Settings: TypeAlias = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PART.OPTION=VALUE", help="Change a scheduler's option. Repeatable."),
]

# The fields of `Inputs`, as (type, what the value is, help). That class is too slow to import for --help.
INPUT_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "platform": (str, "NAME", "A platform's name or file, or a count of nodes: 512, or 64x16 hosts each."),
    "jobs": (str, "A:B", "Only this slice of the usable jobs, on an empty machine."),
    "seed": (int, "N", "For the synthetic workload, drawn failures and random schedulers."),
    "failures": (str, "FILE", "A failure trace, or a failure model's file or name."),
    "power_cap": (str, "WATTS_OR_FILE", "A cap on the whole machine's draw, such as 45kW."),
    "price": (str, "FILE", "Electricity prices over time, one price per kWh, or two-rate."),
    "carbon": (str, "FILE", "Carbon intensity over time, or one figure in g per kWh."),
    "columns": (str, "OURS=THEIRS,...", "A job table's column names, where they are not the usual ones."),
    "load_factor": (float, "X", "Submit the jobs X times as fast."),
}


def with_input_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turns a command's `**inputs` into the options of INPUT_OPTIONS. One that is not given is None."""
    signature = inspect.signature(command)
    parameters = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    for name, (kind, metavar, text) in INPUT_OPTIONS.items():
        option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text, show_default=False)
        annotation: Any = Annotated[kind | None, option]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return command


def parse_settings(assignments: list[str] | None) -> dict[str, str]:
    settings = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes part.option=value, such as order.guard_s=3600, not {assignment!r}")
        settings[key.strip()] = value.strip()
    return settings
