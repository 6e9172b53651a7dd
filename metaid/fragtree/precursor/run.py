"""The search of a run: first a sample, for its mass accuracy and its usual faults, and then every feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from metaid.core.columns import FloatArray
from metaid.fragtree.precursor.check import Checked, PrecursorCheck
from metaid.fragtree.precursor.readings import ISOTOPE_SHIFTS_DA, USUAL_ODDS, Fault
from metaid.fragtree.search.calibration import ROUGH_MASSES, estimate_accuracy, has_rough_masses
from metaid.fragtree.search.formulas import tabulate_results
from metaid.fragtree.search.query import UNIT_RESOLUTION, Unfit
from metaid.fragtree.trees.accuracy import Accuracy
from metaid.fragtree.trees.hypotheses import Hypotheses
from metaid.spectra.features import OK, Features
from metaid.spectra.polarity import PolarityVotes

# The faults whose shares a run's sample can tell. The survey scan decides on the others, feature by feature.
_LEARNED = Fault.CARBON_13, Fault.CHLORINE_37, Fault.BROMINE_81, Fault.NEUTRAL_MASS, Fault.POLARITY
_PRIOR_FEATURES = 4.0  # the usual odds count as this many features of the sample
_COMMON_ODDS = 0.15  # a fault this common is sought again in the features that gave no hint of it
_SAMPLE_ODDS = {Fault.CARBON_13: 0.03, Fault.POLARITY: 0.05}  # the sample is searched for these on a slighter hint
_WHOLE_FILE_ODDS = 1000.0  # of a fault that an exporter gave to every feature
_MISLEADING_SHARE = 0.02  # of the spectra of such a file, which seem to lack the fault
_UNSEARCHED = -2.0  # the log likelihood ratio of a reading that gave no hint
# A few spectra without precursor peaks, such as one series of homologues, may all seem to be isotope peaks by chance.
_MIN_SAMPLE_FOR_ISOTOPES = 8
_MIN_SAMPLE, _MAX_SEARCHES, _ROUNDS = 3, 3, 30


@dataclass(frozen=True)
class RunProfile:
    """What a sample tells of its run."""

    accuracy: Accuracy | None = field(default_factory=Accuracy)  # None if the masses are too rough for formulas
    odds: Mapping[Fault, float] = field(default_factory=USUAL_ODDS.copy)  # of each fault, against the stated reading

    @property
    def whole_file_fault(self) -> Fault | None:
        """The fault that most features have, if any."""
        return next((fault for fault in _LEARNED if self.odds[fault] > 1), None)


def profile_run(sample: Features, check: PrecursorCheck, accuracy: Accuracy | None = None) -> RunProfile:
    """Estimate from a sample how common each fault is in a run, and its mass accuracy unless that is given."""
    if accuracy and check.settings.trust_input:
        return RunProfile(accuracy)
    votes = PolarityVotes()
    votes.add(check.markers.log_odds(sample.mz, sample.intensity) * sample.polarity)
    is_contradicted = votes.polarity < 0
    as_voted = replace(sample, polarity=-sample.polarity) if is_contradicted else sample
    if accuracy is None and has_rough_masses(as_voted, check.model.tables):
        return RunProfile(None)
    if len(sample) < _MIN_SAMPLE:
        return RunProfile(accuracy or Accuracy())
    odds = USUAL_ODDS | _SAMPLE_ODDS | ({Fault.POLARITY: _WHOLE_FILE_ODDS} if is_contradicted else {})
    features = [sample.take([row]) for row in range(len(sample))]
    for _ in range(_MAX_SEARCHES):
        checked = [check.search(feature, accuracy or Accuracy(), odds) for feature in features]
        odds, assumed = estimate_odds([each.gains for each in checked]), odds
        if len(sample) < _MIN_SAMPLE_FOR_ISOTOPES:
            odds |= {fault: USUAL_ODDS[fault] for fault in ISOTOPE_SHIFTS_DA}
        if all(odds[fault] <= max(_COMMON_ODDS, 2 * assumed[fault]) for fault in _LEARNED):
            break
    if accuracy is None:
        corrected = Features.concatenate([each.feature for each in checked])
        first = tabulate_results(corrected, {row: each.result for row, each in enumerate(checked)})
        accuracy = estimate_accuracy(corrected, check.model, check.settings, first)
    return RunProfile(accuracy, odds)


def estimate_odds(gains: Sequence[Mapping[Fault, float]]) -> dict[Fault, float]:
    """Estimate each fault's odds in a run, from its sample's log likelihood ratios, by expectation maximisation.

    A reading that was not searched counts as unlikely.
    """
    log_ratios = np.array([[0, *(each.get(fault, _UNSEARCHED) for fault in _LEARNED)] for each in gains])
    likelihood = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True))
    usual = np.array([1, *(USUAL_ODDS[fault] for fault in _LEARNED)])
    shares = usual = usual / usual.sum()
    for _ in range(_ROUNDS):
        posterior = likelihood * shares / (likelihood @ shares)[:, None]
        shares = (posterior.sum(axis=0) + _PRIOR_FEATURES * usual) / (len(gains) + _PRIOR_FEATURES)
    # A sample is too small to show that a fault is rarer than usual.
    odds = USUAL_ODDS | {
        f: max(USUAL_ODDS[f], share / shares[0]) for f, share in zip(_LEARNED, shares[1:], strict=True)
    }
    commonest = 1 + int(shares[1:].argmax())
    whole = (1 - _MISLEADING_SHARE) * likelihood[:, commonest] + _MISLEADING_SHARE * likelihood @ usual
    if shares[commonest] > 0.5 and np.log(whole / (likelihood @ shares)).sum() > 0:
        return USUAL_ODDS | {_LEARNED[commonest - 1]: _WHOLE_FILE_ODDS}
    return odds


def search_features(
    features: Features, profiles: Sequence[RunProfile], check: PrecursorCheck
) -> tuple[Features, Hypotheses, FloatArray]:
    """Search each feature under its run's profile.

    Returns the corrected features, their hypotheses, and each feature's tolerance in ppm (NaN if its run is rough).
    """
    rows = [features.take([row]) for row in range(len(features))]
    results = {}
    for row in np.flatnonzero(features.status == OK).tolist():
        if accuracy := profiles[row].accuracy:
            checked = check.search(rows[row], accuracy, profiles[row].odds)
        else:
            checked = Checked(rows[row], Unfit(UNIT_RESOLUTION, ROUGH_MASSES))
        rows[row], results[row] = checked.feature, checked.result
    tolerance_ppm = np.array(
        [each.accuracy.tolerance_ppm if each.accuracy else np.nan for each in profiles], np.float32
    )
    corrected = replace(Features.concatenate(rows or [features]), stated_mz=features.precursor_mz)
    return *tabulate_results(corrected, results), tolerance_ppm
