"""The `metaid report` command."""

from pathlib import Path
from typing import Any

import click

from metaid.cli import options


@click.command("report")
@click.argument("ranks", metavar="RANKS.h5", type=options.PATH)
@options.output
@click.option(
    "--top", type=click.IntRange(1), default=5, show_default=True, metavar="K", help="Candidates to show for a feature."
)
@options.moved_model
@options.jobs
@options.force
def command(ranks: Path, output: Path, **settings: Any) -> None:
    """Write a page from which to judge the hits: one HTML file that needs no network.

    \b
    Example:
      metaid report results/ranks.h5 --top 10 -o report.html
    """
    from metaid.stages.report import write_report

    write_report(ranks, output, **settings)
