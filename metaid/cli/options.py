"""Options that several commands share."""

from pathlib import Path

import click

# Stages report a missing input themselves, with exit status 1.
PATH = click.Path(path_type=Path)

output = click.option("-o", "--output", type=PATH, required=True, help="The file to write.")
output_folder = click.option("-o", "--output", type=PATH, required=True, metavar="FOLDER", help="The folder to fill.")
force = click.option("--force", is_flag=True, help="Redo the work even if the output is up to date.")
jobs = click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Cores to use.  [default: all that the process may use]"
)
moved_model = click.option(
    "--model", metavar="MODEL.h5", help="Where the model is now, if it has moved.  [default: the input's own]"
)
