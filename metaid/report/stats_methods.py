"""A paragraph that describes an analysis, for the methods section of a paper."""

from metaid import __version__
from metaid.stats.findings import Findings
from metaid.stats.intervals import LEVEL
from metaid.stats.markers import CREDIBLE


def describe_methods(findings: Findings) -> str:
    """What was done, with the settings and counts of this analysis."""
    study = findings.study
    sentences = [f"Data were analysed with metaid {__version__}."]
    for block, steps in zip(study.blocks, findings.steps, strict=True):
        sentences += [f"Table {block.name}: {steps[0]}", *steps[1:]]
    sentences.append(findings.summary[0])
    if validation := findings.result.validation:
        figures = validation.figures
        whole = ", with each subject's samples in one fold" if study.subjects.max() + 1 < len(study.samples) else ""
        sentences.append(
            f"The model was assessed by {figures['folds']}-fold cross-validation (seed {findings.seed}){whole}. "
            "Filtering, normalisation, imputation, scaling and any tuning were repeated without each fold."
        )
        if figures["permutations"]:
            is_stratified = study.strata is not None and study.strata.any()
            within = " within batches or stretches of the run" if is_stratified else ""
            sentences.append(
                f"Its {validation.statistic} was compared with those of {figures['permutations']:,} permutations of "
                f"the response{within}, each of which repeated the whole procedure."
            )
    if findings.test:
        sentences.append(
            f"Single features were tested ({findings.test}), and false discovery rates controlled after Benjamini and "
            f"Hochberg (1995). Intervals are at {LEVEL:.0%}."
        )
        if "unmoderated_p_value" in findings.importance:
            sentences.append("Variances were moderated after Smyth (2004).")
        if "auc" in findings.importance:
            sentences.append("Intervals of areas under the ROC curve follow Newcombe (2006).")
    if findings.markers:
        sentences.append("The ions of one compound were counted once, by the most confidently identified of them.")
    if findings.enrichment and len(findings.enrichment["set"]):
        sentences.append(
            "Enrichment was tested by Fisher's one-sided exact test against the measured compounds, counting "
            f"structures and predicted classes with a probability of at least {CREDIBLE}."
        )
    if study.confounder:
        sentences.append(study.confounder.cause)
    return " ".join(sentences)
