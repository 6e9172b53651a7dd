"""The `metaid merge` command."""

from pathlib import Path
from typing import Any

import click

from metaid.cli import options


@click.command("merge")
@click.argument("shards", metavar="SHARD...", nargs=-1, required=True, type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, help="The file to write, or for folders a folder.")
@click.option("--report/--no-report", default=True, help="For result folders: write report.html.  [default: report]")
@options.moved_model
@options.jobs
@options.force
def command(shards: tuple[Path, ...], output: Path, **settings: Any) -> None:
    """Join shards into what one job would have written.

    \b
    Examples:
      metaid merge ranks.*.h5 -o ranks.h5
      metaid merge shards/*/ -o results/
    """
    from metaid.stages.merge import merge_shards

    merge_shards(shards, output, **settings)
