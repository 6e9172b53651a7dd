"""The `metaid` command: finds subcommands, sends messages to stderr, and turns errors into one or two lines."""

import logging
import os
import signal
import sys
from concurrent.futures import BrokenExecutor
from importlib import import_module
from typing import Any

import click

from metaid import __version__
from metaid.core.environment import ONE_BLAS_THREAD, utf8_stdout
from metaid.core.errors import InputError

# In the order of the help page. Each is the `command` of the module of that name.
COMMANDS = (
    "identify",
    "parse",
    "fragtree",
    "kernel",
    "fingerprint",
    "train",
    "predict",
    "rank",
    "merge",
    "report",
    "export",
    "evaluate",
    "info",
    "stats",
)


class _LazyCommands(click.Group):
    """Imports a command only when it is needed, and shows its expected errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"metaid.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else str(error)
            raise click.ClickException(f"{error.filename}: {cause}." if error.filename else f"{cause}.") from error
        except MemoryError as error:
            raise click.ClickException("Out of memory. Allow more, or use fewer --jobs.") from error
        except BrokenExecutor as error:
            raise click.ClickException("A worker was killed, perhaps for lack of memory. Try fewer --jobs.") from error


class _StderrHandler(logging.Handler):
    """Prints log messages to stderr, and marks warnings as such."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), err=True)


@click.group(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="metaid")
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors.")
def cli(quiet: bool) -> None:
    """Identify small molecules from tandem mass spectra.

    \b
    Example:
      metaid identify spectra.mgf -o results/
    """
    log = logging.getLogger("metaid")
    log.handlers = [_StderrHandler()]
    log.setLevel(logging.WARNING if quiet else logging.INFO)


def main() -> None:
    """Set the process up and run the command line. This is the entry point of the `metaid` script."""
    os.environ.update(ONE_BLAS_THREAD)
    utf8_stdout()
    # A scheduler's SIGTERM unwinds the stack, so that partial files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    cli(prog_name="metaid")
