"""The command `metaid parse`."""

import gc
from pathlib import Path

import click

from metaid.cli import options

# Reading makes many objects and no cycles. Collecting garbage this seldom saves about 2% of the time (Python 3.14).
_OBJECTS_BETWEEN_COLLECTIONS = 200_000

polarity = click.option(
    "--polarity",
    type=click.Choice(["positive", "negative"]),
    help="Of spectra that do not state theirs.  [default: told from their fragments]",
)


@click.command("parse", short_help="Read spectra or a spectral library.")
@click.argument("inputs", metavar="SPECTRA...", type=options.PATH, nargs=-1, required=True)
@options.output
@polarity
@click.option(
    "--exclude",
    type=options.PATH,
    multiple=True,
    metavar="STRUCTURES",
    help="Drop the spectra of these compounds (SMILES, InChI or InChIKeys). May repeat.",
)
@click.option(
    "--hold-out",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Set this share of a library's structures aside as labelled queries, such as 0.1.",
)
@click.option("--held-out", type=options.PATH, metavar="QUERIES.h5", help="The file for those queries.")
@click.option("--seed", type=int, default=0, show_default=True, help="Picks the structures to hold out.")
@options.jobs
@options.force
def command(
    inputs: tuple[Path, ...],
    output: Path,
    polarity: str | None,
    exclude: tuple[Path, ...],
    hold_out: float | None,
    held_out: Path | None,
    seed: int,
    jobs: int | None,
    force: bool,
) -> None:
    """Read MGF, MSP, MassBank, SIRIUS .ms, mzML, mzXML and MS-DIAL tables: files, folders or archives.

    Every feature gets a row. One that cannot be used has a status and a reason, which `metaid export` shows.

    \b
    Examples:
      metaid parse positive.mgf negative.mgf.gz -o spectra.h5
      metaid parse MassBank-data/ --exclude test_set.tsv -o library.h5
      metaid parse library.msp --hold-out 0.1 --held-out queries.h5 -o library.h5
    """
    if (hold_out is None) != (held_out is None):
        raise click.UsageError("--hold-out and --held-out go together.")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from metaid.stages.parse import HoldOut, parse_spectra

    split = HoldOut(hold_out, held_out, seed) if hold_out and held_out else None
    parse_spectra(inputs, output, exclude=exclude, polarity=polarity, hold_out=split, jobs=jobs, force=force)
    gc.freeze()  # skips the full collection at exit, which takes 0.1 to 0.2 s
