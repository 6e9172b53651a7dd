"""The settings of an analysis, with their defaults. The command line's help imports this, so it must stay light."""

from dataclasses import dataclass

# The factor that turns each kind of logarithm into log10.
LOG_SCALES = {"log2": 0.30102999566398120, "ln": 0.43429448190325182, "log10": 1.0}
INPUT_SCALES = ("auto", "linear", *LOG_SCALES, "transformed")
NORMALISATIONS = ("auto", "pqn", "total", "none")
IMPUTATIONS = ("censored", "half-minimum", "median")
SCALINGS = ("unit", "pareto", "centre")
NONE = "none"  # in place of a column: there is none, whatever the columns are called
LAYOUTS = ("auto", "samples-in-rows", "samples-in-columns")


@dataclass(frozen=True)
class Samples:
    """Which samples are studied, which are blanks or QCs, and which metadata columns describe the design.

    `keep`, `drop`, `blank` and `qc` hold selectors. A selector is `COLUMN=VALUE` or a sample's name, and may hold `*`.
    """

    response: str | None = None
    reference: str | None = None
    group: str | None = None
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()
    qc: tuple[str, ...] = ()
    batch: str | None = None
    order: str | None = None
    layout: str = "auto"
    adjust: tuple[str, ...] | str = ()  # covariates; one text may name several, split by commas
    allow_confounding: bool = False

    @property
    def adjusted(self) -> list[str]:
        """The name of each covariate."""
        lists = [self.adjust] if isinstance(self.adjust, str) else self.adjust
        return [name.strip() for names in lists for name in names.split(",") if name.strip()]

    @property
    def batch_column(self) -> str | None:
        """The column of batches that the user named."""
        return None if self.batch == NONE else self.batch

    @property
    def order_column(self) -> str | None:
        """The column of the injection order that the user named."""
        return None if self.order == NONE else self.order


@dataclass(frozen=True)
class Preprocessing:
    """How features are filtered, and how their values are normalised, imputed and scaled."""

    input_scale: str = "auto"
    blank_ratio: float = 3.0
    max_qc_rsd: float = 30.0  # per cent
    min_detected: float = 0.1  # low: the filter must ignore classes, and a marker may be absent from most samples
    normalise: str = "auto"
    impute: str = "censored"
    log: bool = True
    scaling: str = "unit"
    normalise_by: str | None = None  # a column of the metadata
    standard: tuple[str, ...] = ()  # the ids or names of internal standards


@dataclass(frozen=True)
class Model:
    """The settings of the methods. Each method reads only its own, and None leaves the choice to the method."""

    seed: int = 0
    folds: int | None = None
    permutations: int | None = None
    components: int | None = None  # pca, pls, plsda
    orthogonal: int | None = None  # opls
    clusters: int | None = None  # kmeans
    grid: tuple[int, int] | None = None  # som
    kernel: str = "rbf"  # svm: or "linear"
    combine: str = "sum"  # svm: or "product"
    weights: str = "alignf"  # svm: or "uniform"
    hidden: int = 8  # ann
    panel_size: int = 10  # ga
