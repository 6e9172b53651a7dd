"""The `metaid export` command."""

from pathlib import Path
from typing import Any

import click

from metaid.cli import options


@click.command("export")
@click.argument("stage", metavar="STAGE.h5", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, help="The file to write, or - for TSV on stdout.")
@click.option("--table", metavar="NAME", help="Another table than the file's main one, such as features.")
@click.option(
    "--features",
    type=options.PATH,
    metavar="TABLE",
    help="Your feature table of the same run: every row is kept, and the best hits are added.",
)
@click.option("--id", "ids", multiple=True, metavar="FEATURE_ID", help="Only this feature. May repeat.")
@click.option(
    "--top",
    type=click.IntRange(0),
    metavar="K",
    help="Hits or trees for each feature; 0 keeps all.  [default: 1; in mzTab-M, 5]",
)
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), default=0.0, metavar="P", help="Leave out less likely hits."
)
@click.option("--force", is_flag=True, help="Replace a file that is not an earlier export.")
def command(stage: Path, output: Path, **settings: Any) -> None:
    """Write a stage file for other programs. The suffix picks the format.

    \b
    .tsv .csv   a table              --table, or --features --min-confidence
    .mztab      mzTab-M 2.0          --features --top --min-confidence
    .sdf        structures of hits   --id --top --min-confidence
    .mgf .msp   annotated spectra    --id --min-confidence
    .json .svg  fragmentation trees  --id --top
    .graphml    the network of related features, for Cytoscape

    \b
    Examples:
      metaid export ranks.h5 --table features -o -
      metaid export ranks.h5 --features quant.csv -o quant_named.csv
      metaid export ranks.h5 --min-confidence 0.9 -o hits.sdf
      metaid export ranks.h5 --id 417 -o tree.svg
    """
    from metaid.data import model_path
    from metaid.stages.export import export

    export(model_path(stage), output, **settings)
