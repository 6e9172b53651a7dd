"""The `metaid info` command."""

import click

from metaid.cli import options


@click.command("info")
@click.argument("stage", metavar="STAGE.h5", type=options.PATH)
def command(stage: str) -> None:
    """Show what a stage file holds, and what made it.

    `default` names the bundled model.

    \b
    Example:
      metaid info results/ranks.h5
    """
    from metaid.data import model_path
    from metaid.stages.info import describe_stage

    for name, value in describe_stage(model_path(stage)):
        click.echo(f"{name + ':':<18} {value}")
