"""`noctule train`: new weights for a learned scheduler."""

from pathlib import Path
from typing import Annotated

import typer

from noctule.cli import options
from noctule.cli.campaign import Address
from noctule.cli.progress import progress_bars


def train(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="A training file, a name such as fine-tune, or your network's .py file."
        ),
    ],
    out: options.Out = None,
    workload: Annotated[
        list[str] | None, typer.Option(metavar="LOG", help="Train on this log, not the file's. Repeatable.")
    ] = None,
    platform: Annotated[str | None, typer.Option(metavar="NAME", help="The machine of --workload.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in runners=8. Repeatable."),
    ] = None,
    address: Address = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint in --out.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a learned scheduler, or fine-tune one on your own log."""
    from noctule.errors import InputError
    from noctule.learning import training
    from noctule.study.output.publishing import unused_folder

    if resume and not out:
        raise InputError("--resume needs --out, the folder of the training to go on with")
    if platform and not workload:
        raise InputError("--platform goes with --workload; a training file names each log's platform itself")
    changes: dict[str, object] = dict(options.parse_settings(settings))
    if workload:
        changes["workloads"] = [{"workload": log, "platform": platform} for log in workload]
    out = out or unused_folder(Path("results", Path(file).stem))
    with progress_bars("steps") as progress:
        result = training.train(
            file, out, changes, address=address, resume=resume, overwrite=overwrite, progress=progress
        )
    if result.chosen == result.start:
        typer.echo("Nothing did better on the validation windows, so the starting weights are kept.")
    else:
        typer.echo(f"Validation loss fell from {result.start['loss']:.4f} to {result.chosen['loss']:.4f}.")
    if result.decisions_per_s:
        typer.echo(f"Training played {result.decisions_per_s:,.0f} decisions a second.")
    typer.echo(f"Model card: {out / 'card.md'}")
    use = f"--scheduler {result.scheduler}" if result.scheduler else f"--set order.weights={result.weights}"
    typer.echo(f"To use:     {use}")
