from pathlib import Path
from typing import Any

import click

from metaid.cli import options


@click.command("train")
@click.argument("kernels", type=options.PATH)
@click.argument("fingerprints", type=options.PATH)
@options.output
@click.option(
    "--decoys",
    multiple=True,
    type=click.Path(),
    metavar="DB",
    help="Structures whose isomers the ranker learns to reject. May repeat.  [default: the bundled database]",
)
@click.option(
    "--weights",
    type=click.Choice(["alignf", "uniform", "blend"]),
    default="blend",
    show_default=True,
    help="How kernels are weighted; blend is the mean of the other two.",
)
@click.option(
    "--ccs",
    type=options.PATH,
    metavar="TABLE",
    help="Structures with adduct and ccs columns, to learn cross sections from.  [default: keep the bundled model's]",
)
@options.shard
@options.jobs
@options.force
def command(kernels: Path, fingerprints: Path, output: Path, **settings: Any) -> None:
    """Learn a model from a library's kernels and fingerprints.

    \b
    Example:
      metaid train kernels.h5 fingerprints.h5 -o model.h5
    """
    from metaid.stages.train import train_model

    train_model(kernels, fingerprints, output, **settings)
