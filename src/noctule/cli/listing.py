"""`noctule list`: what can be named on the command line."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from noctule import catalogue
from noctule.cli.summary import print_wrapped

_SUFFIXES: dict[catalogue.Folder, tuple[str, ...]] = {
    "schedulers": (".py",),
    "workloads": (".swf.gz", ".swf"),
    "platforms": (".toml", ".xml"),
    "experiments": (".toml",),
}


def listing(
    kind: Annotated[
        Literal["schedulers", "workloads", "platforms", "experiments"] | None,
        typer.Argument(metavar="[KIND]", help="Only schedulers, workloads, platforms or experiments."),
    ] = None,
    options: Annotated[
        str | None,
        typer.Option(metavar="SCHEDULER", help="Instead, what --set can change in this scheduler."),
    ] = None,
) -> None:
    """List the schedulers, workloads, platforms and experiments."""
    if options:
        from noctule.policies import loading

        for key, value in loading.options(options).items():
            typer.echo(f"{key}={value}")
        return
    for number, folder in enumerate([kind] if kind else _SUFFIXES):
        typer.secho("\n" * bool(number) + folder.capitalize(), bold=True)
        described = {
            name: _describe(path) for name, path in catalogue.entries(folder, *_SUFFIXES[folder]).items()
        }
        margin = max(map(len, described), default=0)
        for name in sorted(described):
            print_wrapped(described[name] or " ", f"  {name:{margin}}  ")


def _describe(path: Path) -> str:
    return ""
