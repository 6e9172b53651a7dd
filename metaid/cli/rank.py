from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from metaid.cli import options
from metaid.rank.settings import SCORES, SWITCHES, Evidence, RankSettings

_OPTIONS = (
    click.option(
        "--db",
        "databases",
        multiple=True,
        type=click.Path(),
        metavar="DB",
        help="A structure file, an indexed db.h5, or `default`. May repeat.  [default: the bundled database]",
    ),
    click.option(
        "--candidates",
        type=options.PATH,
        metavar="LISTS.tsv",
        help="A table of feature_id and smiles or inchi: rank each feature against its own list only.",
    ),
    click.option(
        "--top",
        type=click.IntRange(0),
        default=RankSettings.top,
        show_default=True,
        metavar="K",
        help="Candidates to keep for each feature; 0 keeps all.",
    ),
    click.option(
        "--score",
        type=click.Choice(SCORES),
        default=RankSettings.score,
        show_default=True,
        help="What to rank by: everything; everything but the prior; or one kind of evidence.",
    ),
    click.option(
        "--min-confidence",
        type=click.FloatRange(0, 1),
        default=RankSettings.min_confidence,
        metavar="P",
        help="Keep only candidates that are at least this likely to be the compound.",
    ),
    click.option(
        "--suspects",
        multiple=True,
        type=click.Path(),
        metavar="FILE",
        help="Structures that are expected in this sample. They are searched too. May repeat.",
    ),
    click.option(
        "--prior", metavar="COLUMN", help="A column of the structures, such as a count of papers, to favour by."
    ),
    click.option(
        "--features",
        multiple=True,
        type=options.PATH,
        metavar="TABLE",
        help="The run's feature table: abundances, times, cross sections, charges and ion identities. May repeat.",
    ),
    click.option(
        "--library",
        multiple=True,
        type=options.PATH,
        metavar="FILE...",
        help="Reference spectra to match directly. Their structures are searched too.",
    ),
    click.option("--same-method", is_flag=True, help="The library's retention times are from this run's method."),
    click.option(
        "--standards", type=options.PATH, metavar="FILE", help="Structures with times from this run's method."
    ),
    click.option(
        "--rt-tolerance",
        "rt_tolerance_s",
        type=click.FloatRange(0, min_open=True),
        default=Evidence.rt_tolerance_s,
        show_default=True,
        metavar="SECONDS",
        help="How far a compound may elute from its standard.",
    ),
    *(
        click.option(f"--{name}/--no-{name}".replace("_", "-"), default=True, help=f"{switch['help']}  [default: do]")
        for name, switch in SWITCHES.items()
    ),
)


class RankingCommand(click.Command):
    """Once the inputs have been named, `--library` takes every file that follows it, as a shell's `*.msp` gives."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        valued = {name for p in self.params if isinstance(p, click.Option) and not p.is_flag for name in p.opts}
        spread: list[str] = []
        has_inputs = in_library = False
        for previous, word in zip(["", *args], args, strict=False):
            if word.startswith("-") and previous not in valued:
                in_library = has_inputs and word.split("=")[0] == "--library"
            elif previous not in valued:
                has_inputs = True
                spread += ["--library"] * in_library
            spread.append(word)
        return super().parse_args(ctx, spread)


def ranking_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def gather_evidence(settings: dict[str, Any]) -> None:
    """Check the options, and replace those of further evidence with one `evidence`."""
    settings["evidence"] = Evidence(**{field.name: settings.pop(field.name) for field in fields(Evidence)})
    try:
        settings["evidence"].check(settings["score"])
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    if settings["databases"] and settings["candidates"]:
        raise click.UsageError("Give --db or --candidates, not both: a feature with a list is ranked against it only.")


@click.command("rank", cls=RankingCommand)
@click.argument("predictions", type=options.PATH)
@options.output
@ranking_options
@options.moved_model
@options.shard
@options.jobs
@options.force
def command(predictions: Path, output: Path, **settings: Any) -> None:
    """Rank candidate structures.

    \b
    Examples:
      metaid rank predictions.h5 --db default --db coconut.csv -o ranks.h5
      metaid rank predictions.h5 --db pubchemlite.csv --prior PubMed_Count -o ranks.h5
    """
    gather_evidence(settings)
    from metaid.stages.rank import rank_candidates

    rank_candidates(predictions, output, **settings)
