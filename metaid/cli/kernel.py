from pathlib import Path
from typing import Any

import click

from metaid.cli import options
from metaid.kernels.defaults import ALL_UP_TO, DEFAULT_KERNELS, MAX_LANDMARKS, MIN_LANDMARKS, USUAL_LANDMARKS


def _check_kernels(context: click.Context, option: click.Parameter, expression: str | None) -> str | None:
    """Check the value of --kernels, and return it in its standard spelling."""
    if not expression:
        return expression
    from metaid.kernels.registry import parse_kernels

    try:
        return " + ".join(parse_kernels(expression))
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
@click.option(
    "--landmarks",
    type=click.IntRange(MIN_LANDMARKS, MAX_LANDMARKS),
    metavar="N",
    help="For reference trees: how many of them the model compares queries with.  "
    f"[default: all, or {USUAL_LANDMARKS:,} of more than {ALL_UP_TO:,}]",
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
