from pathlib import Path
from typing import Any

import click

from metaid.cli import options


@click.command("export")
@click.argument("stage", metavar="STAGE.h5", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, help="A .tsv or .csv file, or - for TSV on stdout.")
@click.option("--table", metavar="NAME", help="Another table than the file's main one, such as features.")
def command(stage: Path, output: Path, **settings: Any) -> None:
    """Write a stage file as a table.

    \b
    Examples:
      metaid export ranks.h5 -o candidates.tsv
      metaid export ranks.h5 --table features -o -
    """
    from metaid.stages.export import export

    export(stage, output, **settings)
