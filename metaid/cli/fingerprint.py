from pathlib import Path
from typing import Any

import click

from metaid.cli import options


@click.command("fingerprint")
@click.argument("inputs", metavar="LIBRARY.h5 | STRUCTURES...", nargs=-1, required=True, type=options.PATH)
@options.output
@click.option("--compact", is_flag=True, help="A database of a twentieth the size, which `rank` searches half as fast.")
@options.shard
@options.jobs
@options.force
def command(inputs: tuple[Path, ...], output: Path, **settings: Any) -> None:
    """Fingerprint a library, or index structure files.

    Structure files (CSV, TSV, SMI, SDF) become a database for --db.

    \b
    Examples:
      metaid fingerprint library.h5 -o fingerprints.h5
      metaid fingerprint PubChemLite.csv coconut.sdf -o db.h5
    """
    from metaid.stages.fingerprint import compute_fingerprints

    compute_fingerprints(inputs, output, **settings)
