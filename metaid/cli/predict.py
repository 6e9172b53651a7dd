from pathlib import Path
from typing import Any

import click

from metaid.cli import options


@click.command("predict")
@click.argument("kernels", type=options.PATH)
@options.output
@options.moved_model
@options.shard
@options.jobs
@options.force
def command(kernels: Path, output: Path, **settings: Any) -> None:
    """Predict the probability of each substructure.

    \b
    Example:
      metaid predict kernels.h5 -o predictions.h5
    """
    from metaid.stages.predict import predict_substructures

    predict_substructures(kernels, output, **settings)
