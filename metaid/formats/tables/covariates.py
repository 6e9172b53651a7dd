"""Telling covariates, such as a dose or the injection order, from the measurements in a plain table."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from metaid.core.columns import BoolArray, FloatArray

# Words for a study's design, its subjects and the handling of its samples. None names a molecule.
_COVARIATE_WORDS = re.compile(
    r"(dos(e|age|ing)|inj(ection)?|order|run|sequence|batch|block|plate|well|vial|position|rep(licate)?|dilution|volume"
    r"|time(point)?|hour|day|week|month|year|date|visit|duration|passage|label|class|group|cohort|condition|treatment"
    r"|treated|diet|genotype|phenotype|strain|disease|diagnosis|outcome|response|status|stage|grade|severity|survival"
    r"|score|site|cent(er|re)|sample|subject|patient|donor|participant|individual|animal|mouse|rat|cage|litter|pair"
    r"|age|sex|gender|bmi|body|bodyweight|weight|height|waist|biomass|smok(er|ing)|pressure|temp(erature)?|osmolality"
    r"|osmolarity|gravity|amount|yield|cell|operator|tic|od|sbp|dbp)s?|ph"
)
# Units and other words that go with those, but say nothing alone.
_OTHER_WORDS = re.compile(
    r"[kmunµμ]?[glm]|[cd][ml]|[mun]?mol|[chsy]|hrs?|yrs?|min|sec|pct|percent|id|no|nr|num(ber)?|index|count|code|type"
    r"|per|of|in|at|mass|total|dry|wet|fresh|tissue|point|level|factor|\d+"
)
_WORD = re.compile(r"pH|[^\W\d_][^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+|[^\W_]")
_DECLARED_FEATURE = re.compile(r"feature|metabolite", re.IGNORECASE)

_LEAST_IN_SERIES = 5  # so many names that differ only in their numbers are those of features
_LEAST_SAMPLES = 6  # fewer values show nothing
_LEAST_FEATURES = 5
_USUAL_SHARE = 0.2  # values that this share of the features have are usual in their table
_MOST_SAMPLED = 500
_LARGEST_WHOLE_COVARIATE = 1000
_OFF_SCALE = 30  # a covariate is this many times smaller than the table's weak features
_MOST_STRAYS = 5
_MOST_LEVELS = 7  # a weak feature that is rounded to whole numbers has more


@dataclass(frozen=True)
class Doubts:
    """Columns that may be covariates, by their indices, each with the reason."""

    set_aside: dict[int, str]
    kept: dict[int, str]


def find_by_name(names: Sequence[str]) -> list[int]:
    """The names that are made of words for covariates and their units alone, as `dose_mg` and `InjectionOrder` are."""
    return [
        index
        for index in np.flatnonzero(~_named_as_features(names)).tolist()
        if _has_covariate_word(names[index])
        and all(_COVARIATE_WORDS.fullmatch(word) or _OTHER_WORDS.fullmatch(word) for word in _words(names[index]))
    ]


def find_doubtful(names: Sequence[str], values: FloatArray) -> Doubts:
    """The columns of `values` (samples, columns) that are unlike the table's measurements, by their values or names.

    Covariates usually stand before or after all features, so weaker signs count only there.
    """
    is_feature = _named_as_features(names)
    candidates = np.flatnonzero(~is_feature).tolist()
    strong: dict[int, str] = {}
    weak = {index: "its name suggests it" for index in candidates if _has_covariate_word(names[index])}
    if len(weak) > max(_LEAST_IN_SERIES, _USUAL_SHARE * len(names)):
        weak = {}  # the word is part of how this table names its features
    if len(values) >= _LEAST_SAMPLES and len(names) >= _LEAST_FEATURES and candidates:
        typical = [_present(column) for column in values.T[:: max(1, len(names) // _MOST_SAMPLED)]]
        signs = {reason: sign for reason, sign in _SIGNS.items() if _is_unusual(sign, typical)}
        weakest = np.quantile([np.median(np.abs(column)) for column in typical if column.any()] or [0], _USUAL_SHARE)
        for index in candidates:
            column = _present(values[:, index])
            if reason := next((reason for reason, sign in signs.items() if sign(column)), ""):
                strong[index] = reason
            elif column.any() and np.abs(column).max() * _OFF_SCALE < weakest and is_feature.mean() > 0.5:
                weak.setdefault(index, "its values are far below the others")
    outer = _outer(len(names), lambda index: index in strong or index in weak)
    strays = _outer(len(names), lambda index: not is_feature[index])
    kept = {index: reason for index, reason in weak.items() if index not in outer and index not in strong}
    set_aside = {index: weak[index] for index in outer if index in weak} | strong
    if len(strays - set_aside.keys()) <= _MOST_STRAYS and is_feature.mean() > 0.5:
        kept = dict.fromkeys(strays - set_aside.keys(), "it is not named like the other features") | kept
    return Doubts(dict(sorted(set_aside.items())), dict(sorted(kept.items())))


def _is_numbering(values: FloatArray) -> bool:
    """Whether values count the samples. Blanks and QCs that were taken out leave gaps."""
    return _is_whole(values) and len(np.unique(values)) == len(values) and bool(np.ptp(values) < 2 * len(values))


def _is_levels(values: FloatArray) -> bool:
    """Whether values are a few levels, each repeated.

    A feature that is mostly absent or imputed repeats only one value. One that is coarsely rounded repeats several,
    but they are neighbours, such as 0.01 and 0.02.
    """
    levels, counts = np.unique(values, return_counts=True)
    if len(values) < _LEAST_SAMPLES or not 2 <= len(levels) <= min(_MOST_LEVELS, len(values) / 2):
        return False
    others = np.delete(counts, counts.argmax())
    step = np.diff(levels).min()
    is_rounded = not _is_whole(values) and np.isclose(step, 10.0 ** -np.arange(1, 7)).any()
    return bool(others[others > 1].sum() >= 0.75 * others.sum()) and not is_rounded


def _is_whole(values: FloatArray) -> bool:
    return len(values) >= _LEAST_SAMPLES and bool((values % 1 == 0).all())


def _is_small_and_whole(values: FloatArray) -> bool:
    return _is_whole(values[values != 0]) and bool(0 < np.ptp(values) <= values.max() < _LARGEST_WHOLE_COVARIATE)


_SIGNS: dict[str, Callable[[FloatArray], bool]] = {
    "its values number the samples": _is_numbering,
    "its values are a few repeated levels": _is_levels,
    "it alone has small whole numbers": _is_small_and_whole,
}


def _is_unusual(sign: Callable[[FloatArray], bool], columns: Sequence[FloatArray]) -> bool:
    """Whether few of a table's columns show a sign. Small whole numbers are usual wherever most numbers are whole."""
    usual = _is_whole if sign is _is_small_and_whole else sign
    return sum(map(usual, columns)) <= max(2, _USUAL_SHARE * len(columns))


def _present(values: FloatArray) -> FloatArray:
    return values[~np.isnan(values)]


def _outer(count: int, belongs: Callable[[int], bool]) -> set[int]:
    """The unbroken runs of indices that `belongs` accepts, from the first index up and from the last down."""
    first = next((index for index in range(count) if not belongs(index)), count)
    last = next((index for index in reversed(range(count)) if not belongs(index)), -1)
    return {*range(first), *range(last + 1, count)}


def _named_as_features(names: Sequence[str]) -> BoolArray:
    """A mask of the names that are in a series, such as m1, m2 and so on, or that say that they are features."""
    shapes = [re.sub(r"\d+", "0", name) for name in names]
    counts = Counter(shapes)
    return np.array(
        [counts[shape] >= _LEAST_IN_SERIES or bool(_DECLARED_FEATURE.match(shape)) for shape in shapes], bool
    )


def _has_covariate_word(name: str) -> bool:
    return any(map(_COVARIATE_WORDS.fullmatch, _words(name)))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
