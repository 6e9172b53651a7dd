"""Options that several commands share."""

import re
from pathlib import Path

import click

from metaid.core.shard import WHOLE, Shard

# Stages report a missing input themselves, with exit status 1.
PATH = click.Path(path_type=Path)


def _read_shard(context: click.Context, option: click.Parameter, text: str | None) -> Shard:
    """Parse `--shard I/N`."""
    if text is None:
        return WHOLE
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{text!r} must be I/N with I from 1 to N, such as 3/10")
    return int(match[1]), int(match[2])


shard = click.option("--shard", metavar="I/N", callback=_read_shard, help="Do part I of N, for `metaid merge` to join.")
output = click.option("-o", "--output", type=PATH, required=True, help="The file to write.")
output_folder = click.option("-o", "--output", type=PATH, required=True, metavar="FOLDER", help="The folder to fill.")
force = click.option("--force", is_flag=True, help="Redo the work, and replace an output that metaid did not write.")
jobs = click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Cores to use.  [default: all that the process may use]"
)
moved_model = click.option(
    "--model",
    type=click.Path(),
    metavar="MODEL.h5",
    help="Where the model is now, if it has moved.  [default: the input's own]",
)
