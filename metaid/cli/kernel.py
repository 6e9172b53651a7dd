from pathlib import Path
from typing import Any

import click

from metaid.cli import options
from metaid.kernels.names import DEFAULT_KERNELS, parse_kernels


def _check_kernels(context: click.Context, option: click.Parameter, expression: str | None) -> str | None:
    try:
        return expression and " + ".join(parse_kernels(expression))
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command("kernel")
@click.argument("trees", type=options.PATH)
@options.output
@click.option(
    "--model",
    type=click.Path(),
    metavar="MODEL.h5",
    help="For queries: a model, or `default`.  [default: the trees' own]",
)
@click.option(
    "--kernels",
    metavar="SUM",
    callback=_check_kernels,
    help=f"For reference trees: a sum of products of kernels.  [default: {DEFAULT_KERNELS}]",
)
@options.shard
@options.jobs
@options.force
def command(trees: Path, output: Path, **settings: Any) -> None:
    """Compare trees all against all, or with a model's.

    \b
    Examples:
      metaid kernel reference_trees.h5 -o kernels.h5
      metaid kernel trees.h5 --model default -o kernels.h5
    """
    from metaid.stages.kernel import compute_kernels

    compute_kernels(trees, output, **settings)
