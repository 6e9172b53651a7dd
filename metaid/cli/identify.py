"""The `metaid identify` command."""

from pathlib import Path
from typing import Any

import click

from metaid.cli import options
from metaid.cli.fragtree import search_options
from metaid.cli.parse import polarity
from metaid.cli.rank import RankingCommand, gather_evidence, ranking_options


@click.command("identify", cls=RankingCommand)
@click.argument("inputs", metavar="SPECTRA...", nargs=-1, required=True, type=options.PATH)
@options.output_folder
@click.option(
    "--model",
    default="default",
    type=click.Path(),
    metavar="MODEL.h5",
    help="A model of your own.  [default: the bundled one]",
)
@ranking_options
@polarity
@search_options
@click.option("--report/--no-report", default=True, help="Write report.html.  [default: report]")
@options.shard
@options.jobs
@options.force
def command(inputs: tuple[Path, ...], output: Path, **settings: Any) -> None:
    """Name the compounds behind MS/MS spectra, in one go.

    Writes report.html, features.tsv, candidates.tsv and the stage files. A rerun resumes.

    \b
    Examples:
      metaid identify spectra.mgf -o results/
      metaid identify pos.mzML neg.mzML --db default --db coconut.csv -o results/
      metaid identify spectra.mgf --features quant.csv --library ours.msp --same-method -o results/
    """
    gather_evidence(settings)
    from metaid.stages.identify import identify

    identify(inputs, output, **settings)
