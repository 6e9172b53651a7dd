"""The nine methods, and the kind of response that each takes."""

from collections.abc import Callable
from dataclasses import dataclass

from metaid.stats import ann, ga, pls, svm, unsupervised
from metaid.stats.preprocess import Prepared
from metaid.stats.result import Result
from metaid.stats.settings import Model
from metaid.stats.study import Study


@dataclass(frozen=True)
class Method:
    fit: Callable[[Study, Prepared, Model, int | None], Result]
    response: str  # "optional", "numbers", "classes", or "single": numbers or two classes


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
