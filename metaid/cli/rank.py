from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from metaid.cli import options
from metaid.rank.settings import SCORES, RankSettings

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
)


def ranking_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def check_sources(settings: dict[str, Any]) -> None:
    if settings["databases"] and settings["candidates"]:
        raise click.UsageError("Give --db or --candidates, not both: a feature with a list is ranked against it only.")


@click.command("rank")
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
    Example:
      metaid rank predictions.h5 --db default --db coconut.csv -o ranks.h5
    """
    check_sources(settings)
    from metaid.stages.rank import rank_candidates

    rank_candidates(predictions, output, **settings)
