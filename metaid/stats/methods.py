"""The nine methods, and the kind of response that each takes."""

from collections.abc import Callable
from dataclasses import dataclass

from metaid.stats import ann, ga, pls, svm, unsupervised
from metaid.stats.preprocess import Prepared
from metaid.stats.result import MethodResult
from metaid.stats.settings import Model
from metaid.stats.study import ResponseKind, Study


@dataclass(frozen=True)
class Method:
    """A statistical method: `fit(study, data, model, jobs)` runs it, and `response` says what it can explain."""

    fit: Callable[[Study, Prepared, Model, int | None], MethodResult]
    response: ResponseKind


METHODS = {
    "pca": Method(unsupervised.pca, "optional"),
    "kmeans": Method(unsupervised.kmeans, "optional"),
    "som": Method(unsupervised.som, "optional"),
    "pls": Method(pls.pls, "numbers"),
    "opls": Method(pls.opls, "single"),
    "plsda": Method(pls.pls, "classes"),
    "svm": Method(svm.svm, "classes"),
    "ann": Method(ann.ann, "classes"),
    "ga": Method(ga.ga, "classes"),
}
