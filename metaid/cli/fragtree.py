"""`metaid fragtree`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from metaid.cli import options

_SEARCH_OPTIONS = (
    click.option(
        "--trust-input",
        is_flag=True,
        help="Take each stated precursor, polarity, charge, adduct and formula as true, not just as likely.",
    ),
    click.option(
        "--adducts",
        metavar="LIST",
        help="The adducts to try, such as '[M+H]+,[M+Na]+'.  [default: [M+H]+, [M+Na]+, [M+K]+, [M+NH4]+, "
        "[M+H-H2O]+, [M]+, [M-H]-, [M+Cl]-, [M+HCOO]-, [M+CH3COO]-]",
    ),
    click.option(
        "--ppm",
        type=click.FloatRange(0, 100, min_open=True),
        metavar="PPM",
        help="The mass tolerance; below m/z 200 it is that of m/z 200.  [default: estimated from each file]",
    ),
    click.option(
        "--elements",
        metavar="LIST",
        help="The elements to allow, with highest counts if you like, such as 'CHNOP[1]S[2]Cl'.  "
        "[default: CHNOPSFClBrISi]",
    ),
)


def search_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add the options of the formula search to a command. `identify` has them too."""
    for option in reversed(_SEARCH_OPTIONS):
        command = option(command)
    return command


@click.command("fragtree")
@click.argument("spectra", type=options.PATH)
@options.output
@click.option("--reference", is_flag=True, help="Take the structures as true, and learn the scoring from this library.")
@click.option(
    "--model",
    default="default",
    show_default=True,
    type=click.Path(),
    metavar="FILE",
    help="The model, or the reference trees, whose scoring to use. A small --reference library inherits from it.",
)
@search_options
@options.shard
@options.jobs
@options.force
def command(spectra: Path, output: Path, **settings: Any) -> None:
    """Find formulas, adducts and fragmentation trees.

    \b
    Examples:
      metaid fragtree spectra.h5 -o trees.h5
      metaid fragtree library.h5 --reference -o trees.h5
    """
    from metaid.stages.fragtree import compute_trees

    compute_trees(spectra, output, **settings)
