"""The `metaid evaluate` command."""

import sys
from pathlib import Path

import click

from metaid.cli import options


@click.command("evaluate")
@click.argument("first", metavar="A.h5", type=options.PATH)
@click.argument("second", metavar="[B.h5]", type=options.PATH, required=False)
@click.option(
    "--truth",
    type=options.PATH,
    metavar="TRUTH.tsv",
    help="A table of feature_id and smiles, inchikey or formula.  [default: the structures that the spectra state]",
)
def command(first: Path, second: Path | None, truth: Path | None) -> None:
    """Measure ranks or formulas against the right answers.

    Prints the percentage of queries whose answer is among the first 1, 3, 10 and 20, beside baselines. Given two
    files, it prints their paired difference.

    \b
    Examples:
      metaid evaluate ranks.h5 --truth truth.tsv
      metaid evaluate bundled_ranks.h5 our_ranks.h5
    """
    from metaid.formats.common.delimited import write_rows
    from metaid.stages.evaluate import evaluate

    rows = evaluate([first, second] if second else [first], truth)
    write_rows(sys.stdout, list(rows[0]), [list(row.values()) for row in rows])
