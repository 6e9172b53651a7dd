"""The command `metaid stats`, with a subcommand for each method."""

import re
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from metaid.cli import options
from metaid.stats import settings
from metaid.stats.settings import Model, Preprocessing, Samples

_SETTINGS = {"samples": Samples, "preprocessing": Preprocessing, "model": Model}
_DEFAULTS = {field.name: field.default for kind in _SETTINGS.values() for field in fields(kind)}


def _setting(flags: str, kind: Any, text: str, **more: Any) -> Callable[..., Any]:
    """An option for the settings field of the same name, with that field's default. A tuple as `kind` lists choices."""
    long_flag = flags.split()[-1].partition("/")[0]  # of "-y --response" or "--log/--no-log"
    default = _DEFAULTS[long_flag.removeprefix("--").replace("-", "_")]
    kind = click.Choice(kind) if isinstance(kind, tuple) else kind
    return click.option(*flags.split(), type=kind, default=default, show_default=bool(default), help=text, **more)


def _column(flags: str, text: str) -> Callable[..., Any]:
    """An option that names a column of the metadata."""
    return _setting(flags, str, text, metavar="COLUMN")


def _selector(flags: str, text: str) -> Callable[..., Any]:
    """An option that picks samples, and may be repeated."""
    return _setting(flags, str, text, metavar="SAMPLES", multiple=True)


def _count(flags: str, least: int, text: str) -> Callable[..., Any]:
    """An option that takes a whole number of at least `least`."""
    return _setting(flags, click.IntRange(least), text, metavar="N")


def _parse_grid(ctx: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"(\d\d?)[xX](\d\d?)", text)) or min(map(int, sides.groups())) < 2:
        raise click.BadParameter("give rows and columns, each from 2 to 99, as in 6x8.")
    return int(sides[1]), int(sides[2])


_INPUT = [
    click.argument("tables", metavar="TABLE...", nargs=-1, required=True, type=options.PATH),
    options.output_folder,
    click.option("-m", "--metadata", type=options.PATH, help="A table with a row for each sample."),
    _column("-y --response", "The classes or numbers of interest.  [default: the only column, or Class]"),
    _setting("--reference", str, "The class that fold changes are relative to.", metavar="CLASS"),
    _column("--group", "The subject, whose samples stay in one fold; or none.  [default: found from the samples]"),
    _setting("--adjust", str, "Covariates, as in age,bmi.", metavar="COLUMNS", multiple=True),
    click.option("--ranks", type=options.PATH, multiple=True, help="ranks.h5 of the same run, to name the features."),
    click.option("--sets", type=options.PATH, help="Rows of a set's name and InChIKeys, to test for enrichment."),
]
_PREPARATION = [
    _selector("--keep", "Study only these samples: COLUMN=VALUE or a name, with * for any text. May repeat."),
    _selector("--drop", "Leave these samples out."),
    _selector("--blank", "The blanks."),
    _selector("--qc", "The pooled QCs."),
    _column("--batch", "The batch, corrected by the QCs or by centring; or none.  [default: Batch or the like]"),
    _column("--order", "The injection order, likewise; or none.  [default: Injection order or the like]"),
    _setting(
        "--allow-confounding", bool, "Go on if the batch or order cannot be told from the response.", is_flag=True
    ),
    _setting("--blank-ratio", click.FloatRange(0), "Keep features this many times the blanks' mean.", metavar="X"),
    _setting("--max-qc-rsd", click.FloatRange(0), "Keep features that vary no more in the QCs.", metavar="PERCENT"),
    _setting("--min-detected", click.FloatRange(0, 1), "Keep features found in this share of samples.", metavar="X"),
    _setting("--layout", settings.LAYOUTS, "How a plain matrix lies."),
    _setting("--input-scale", settings.INPUT_SCALES, "What the table's values are."),
    _setting("--normalise", settings.NORMALISATIONS, "auto is pqn for raw intensities of 30 features or more."),
    _column("--normalise-by", "Divide each sample by this column, such as creatinine or weight."),
    _setting("--standard", str, "Divide by this internal standard. May repeat.", metavar="FEATURE", multiple=True),
    _setting("--impute", settings.IMPUTATIONS, "What replaces a missing value."),
    _setting("--log/--no-log", bool, "Analyse logarithms of intensities."),
    _setting("--scaling", settings.SCALINGS, "Of each feature."),
    _count("--seed", 0, "For folds, permutations and searches."),
    options.jobs,
    options.force,
]
_COMPONENTS = _count("--components", 1, "How many.  [default: chosen by cross-validation]")


def _validation(folds: int, permutations: int) -> list[Callable[..., Any]]:
    """The options of a supervised method. The arguments are the method's defaults, for the help text."""
    return [
        _count("--folds", 3, f"Of the cross-validation.  [default: {folds}, or fewer for a small class]"),
        _count("--permutations", 0, f"Of the response, for the p-value.  [default: {permutations}]"),
    ]


@click.group()
def command() -> None:
    """Find the features that separate a study's groups.

    Each method reads quantification tables (of MZmine, MS-DIAL, XCMS and others, or a plain matrix), and writes
    report.html, its tables and figures, and stats.h5.

    \b
    Example:
      metaid stats opls quant.csv -m samples.csv -y diet --ranks results/ranks.h5 -o markers/
    """


def _add_method(name: str, summary: str, example: str, *own: Callable[..., Any]) -> None:
    """Add a method's subcommand, with its `own` options between the ones that all methods share."""

    def run(**given: Any) -> None:
        from metaid.stages.stats import stats

        for key, kind in _SETTINGS.items():
            given[key] = kind(**{field.name: given.pop(field.name) for field in fields(kind) if field.name in given})
        stats(name, **given)

    for option in reversed([*_INPUT, *own, *_PREPARATION]):
        run = option(run)
    command.command(name, help=f"{summary}\n\n\b\nExample:\n  metaid stats {name} {example} -o {name}/")(run)


_add_method(
    "pca",
    "Principal components: an overview, and outliers.",
    "quant.csv -m samples.csv -y diet --qc type=QC",
    _count("--components", 2, "How many.  [default: enough for half the variance, up to 10]"),
)
_add_method(
    "kmeans",
    "k-means clusters of samples.",
    "quant.csv --clusters 3",
    _count("--clusters", 2, "How many.  [default: 2 to 8, by the best silhouette]"),
)
_add_method(
    "som",
    "A self-organising map of samples.",
    "quant.csv --grid 5x5",
    _setting("--grid", str, "Rows by columns.  [default: grows with the samples]", metavar="RxC", callback=_parse_grid),
)
_add_method("pls", "PLS regression on a number.", "quant.csv -m samples.csv -y age", _COMPONENTS, *_validation(7, 1000))
_add_method(
    "opls",
    "OPLS on a number, or OPLS-DA on two classes.",
    "quant.csv -m samples.csv -y diet",
    _count("--orthogonal", 1, "Orthogonal components.  [default: chosen by cross-validation]"),
    *_validation(7, 1000),
)
_add_method(
    "plsda", "PLS-DA on two or more classes.", "quant.csv -m samples.csv -y diet", _COMPONENTS, *_validation(7, 1000)
)
_add_method(
    "svm",
    "A support vector machine, on one table or several.",
    "positive.csv negative.csv -m samples.csv -y diet",
    _setting("--kernel", ("rbf", "linear"), "Of each table."),
    _setting("--combine", ("sum", "product"), "How the tables' kernels are joined."),
    _setting("--weights", ("alignf", "uniform", "blend"), "Of the kernels: learned, equal, or the mean of both."),
    *_validation(5, 100),
)
_add_method(
    "ann",
    "A neural network that tells classes apart.",
    "quant.csv -m samples.csv -y diet",
    _count("--hidden", 1, "Units in the hidden layer."),
    *_validation(5, 100),
)
_add_method(
    "ga",
    "A genetic algorithm that picks a small panel.",
    "quant.csv -m samples.csv -y diet --panel-size 5",
    _count("--panel-size", 2, "Features in the panel."),
    *_validation(5, 100),
)
