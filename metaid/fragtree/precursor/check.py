"""Choosing among the readings of a feature: the stated one, those that its survey scan shows, and the usual faults."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from metaid.chem.isotopes import CARBON_13_SHIFT_DA
from metaid.core.columns import texts
from metaid.fragtree.precursor import isotopologues
from metaid.fragtree.precursor.charge import has_heavier_fragments, may_have_one_charge
from metaid.fragtree.precursor.evidence import NO_FIT, Fit, compare_fits, measure_fit, score_precursor_peak
from metaid.fragtree.precursor.hints import MassHints
from metaid.fragtree.precursor.readings import HALOGENS, ISOTOPE_FAULTS, USUAL_ODDS, Fault, Reading, list_readings
from metaid.fragtree.precursor.survey import SurveyPeak
from metaid.fragtree.search.formulas import NO_FORMULA, RankedFormulas, rank_formulas
from metaid.fragtree.search.model import TreeModel
from metaid.fragtree.search.query import MULTIPLY_CHARGED, Unfit
from metaid.fragtree.search.settings import SearchSettings
from metaid.fragtree.trees.accuracy import Accuracy, ppm_to_da
from metaid.fragtree.trees.keys import half_bonds, unpack
from metaid.fragtree.trees.peaks import Peaks, clean_peaks
from metaid.spectra.features import Features
from metaid.spectra.polarity import Markers

DOUBTFUL_PRECURSOR, UNSEARCHED_ELEMENT = "doubtful_precursor", "unsearched_element"
CORRECTED = "Corrected:"  # begins the remark on a correction
PRECURSOR_CHECK = "readings-1"  # saved in recipes, so that trees from another method of checking are not up to date

_SURE = 0.9  # the probability from which a reading is taken without a doubt
_PER_CARBON_PAIR = 3.0  # log odds
_SURVEY_SDS = 3.0  # a precursor this far from its survey peak is also read at that peak
# A reading is searched if its guessed log odds reach this. The guess follows a regression of the searched gain on the
# spectrum's direct evidence, on `MassHints`, and on how far the stated formula falls short of a typical one.
_WORTH_SEARCHING, _PER_SHORTFALL, _TYPICAL_FORMULA, _MAX_SHORTFALL = -3.0, 1.2, -5.0, 4.0
_PER_DIRECT, _PER_HALOGEN_HINT = 1.5, 2.0
# A stated charge above 1 yields to a singly charged formula that fits this well, and explains this much.
_ONE_CHARGE_FIT, _ONE_CHARGE_EXPLAINED = 4.0, 0.8


@dataclass(frozen=True)
class Checked:
    """A feature under one reading, and what the search made of it."""

    feature: Features  # one row, corrected
    result: RankedFormulas | Unfit
    reading: Reading | None = None  # None for the stated one
    gains: Mapping[Fault, float] = field(default_factory=dict)  # log likelihood ratios of the readings searched

    @cached_property
    def fit(self) -> Fit:
        return NO_FIT if isinstance(self.result, Unfit) else measure_fit(self.result)

    @property
    def ion(self) -> tuple[int, int]:
        """The polarity, and the key of the best ion formula or 0."""
        return int(self.feature.polarity[0]), 0 if isinstance(self.result, Unfit) else self.result.candidates.ion[0]

    def remarked(self, sentence: str) -> Checked:
        """With a sentence added to the feature's reason."""
        reason = f"{self.feature.reason[0]} {sentence}".lstrip()
        return replace(self, feature=replace(self.feature, reason=texts([reason])))


@dataclass(frozen=True)
class PrecursorCheck:
    """The formula search, with a check of each feature's precursor."""

    model: TreeModel
    settings: SearchSettings
    markers: Markers

    @cached_property
    def _hints(self) -> MassHints:
        return MassHints(self.model.tables)

    def search(self, feature: Features, accuracy: Accuracy, odds: Mapping[Fault, float] = USUAL_ODDS) -> Checked:
        """Rank the formulas of a table of one feature, under its likeliest reading.

        `odds` are each fault's prior odds against the stated reading.
        """
        stated = self._rank(feature, accuracy)
        stated_mz = float(feature.precursor_mz[0])
        if isinstance(stated.result, Unfit) and stated.result.status != NO_FORMULA:
            return self._try_one_charge(stated, accuracy)
        tolerance_da = float(ppm_to_da(accuracy.tolerance_ppm, stated_mz))
        peak = SurveyPeak.find(feature.ms1_mz[0], feature.ms1_intensity[0], stated_mz, tolerance_da)
        is_trusted = self.settings.trust_input
        if peak and not is_trusted and (isotope := self._try_survey_isotopes(feature, peak, accuracy)):
            return isotope
        # One peak may lie at an isotope's place by chance, so it does not outweigh a plausible formula.
        min_isotopes = 2 if stated.fit.formula > _TYPICAL_FORMULA else 1
        element = peak.find_unsearched_element(self.settings.limits, min_isotopes) if peak else ""
        if element and not (is_trusted and feature.formula[0]):
            message = f"The isotope pattern shows {element}, an element that is not searched."
            return Checked(feature, Unfit(UNSEARCHED_ELEMENT, message))
        if is_trusted or not feature.polarity[0]:
            return stated
        if not peak and has_heavier_fragments(feature.mz[0], feature.intensity[0], stated_mz):
            message = "Fragments lie far above the precursor, so it has several charges; only one is identified."
            return Checked(feature, Unfit(MULTIPLY_CHARGED, message))
        return _choose(stated, *self._try_readings(stated, peak, accuracy, odds), odds)

    def _rank(self, feature: Features, accuracy: Accuracy, reading: Reading | None = None) -> Checked:
        try:
            return Checked(feature, rank_formulas(feature, 0, self.model, self.settings, accuracy), reading)
        except Unfit as unfit:
            return Checked(feature, unfit, reading)

    def _try_one_charge(self, stated: Checked, accuracy: Accuracy) -> Checked:
        """Overrule a stated charge above 1 if the spectrum is plainly that of a singly charged ion."""
        feature = stated.feature
        spectrum = feature.mz[0], feature.intensity[0], feature.precursor_mz[0]
        if self.settings.trust_input or feature.charge[0] < 2 or not may_have_one_charge(*spectrum):
            return stated
        single = self._rank(replace(feature, charge=np.ones(1, np.int8)), accuracy)
        if isinstance(ranked := single.result, Unfit):
            return stated
        peaks = ranked.query.peaks
        # Any ion may leave a peak at its precursor, so that peak says nothing of the charge.
        fits = single.fit.total - score_precursor_peak(peaks.intensity[0]) >= _ONE_CHARGE_FIT
        if not fits or ranked.forest.explained_intensity(peaks)[0] < _ONE_CHARGE_EXPLAINED:
            return stated
        return single.remarked(f"The fragments show one charge, not the stated {feature.charge[0]}.")

    def _try_survey_isotopes(self, feature: Features, peak: SurveyPeak, accuracy: Accuracy) -> Checked | None:
        """The feature at a lighter survey peak, if the formula of that peak accounts for the precursor's."""
        for lighter in peak.list_monoisotopic():
            reading = Reading(Fault.SURVEY_ISOTOPE, peak.mz + peak.offset_da[lighter], int(feature.polarity[0]))
            checked = self._rank_reading(feature, reading, accuracy)
            if checked.ion[1] and peak.is_isotope_of(lighter, unpack(np.array(checked.ion[1]))):
                return checked.remarked(f"{CORRECTED} {reading.describe(feature.precursor_mz[0])}.")
        return None

    def _try_readings(
        self, stated: Checked, peak: SurveyPeak | None, accuracy: Accuracy, odds: Mapping[Fault, float]
    ) -> tuple[list[Checked], dict[Fault, float]]:
        """Search the readings that may beat the stated one. Returns them, and their log likelihood ratios."""
        feature = stated.feature
        mz, intensity, stated_mz = feature.mz[0], feature.intensity[0], float(feature.precursor_mz[0])
        polarity = stated.ion[0]
        readings = _list_open_readings(feature, peak, accuracy)
        if isinstance(stated.result, Unfit):
            peaks = clean_peaks(mz, intensity, stated_mz, polarity, accuracy)
        else:
            peaks = stated.result.query.peaks
        direct = {
            Fault.POLARITY: -polarity * float(self.markers.log_odds(feature.mz, feature.intensity)[0]),
            Fault.CARBON_13: _PER_CARBON_PAIR * isotopologues.count_carbon_pairs(mz, intensity, stated_mz),
        }
        shortfall = _PER_SHORTFALL * min(_TYPICAL_FORMULA - stated.fit.formula, _MAX_SHORTFALL)
        tried, gains = [], {}
        for reading, hint in zip(readings, self._hints.gains(peaks, readings), strict=True):
            fault = reading.fault
            evidence = direct.get(fault, 0.0)
            is_isotope = fault in HALOGENS or (fault is Fault.CARBON_13 and evidence > 0)
            guess = _PER_DIRECT * evidence + _guess_peak_gain(feature, peaks, reading, is_isotope)
            # A halogen takes two searches, so a poor stated formula is not reason enough to try it.
            guess += _PER_HALOGEN_HINT * hint + min(shortfall, 0) if fault in HALOGENS else hint + shortfall
            if fault is not Fault.SURVEY_MZ and guess + math.log(odds[fault]) < _WORTH_SEARCHING:
                continue
            checked = self._rank_reading(feature, reading, accuracy, is_isotope)
            gains[fault] = evidence + compare_fits(checked.fit, stated.fit, reading.polarity == polarity)
            if checked.ion[1] and half_bonds(checked.ion[1]) % 2 == 0 and fault is not Fault.SURVEY_MZ:
                # A sound ion that is moved by a dalton becomes a radical, so a radical is no sign of a fault.
                gains[fault] = min(gains[fault], 0.0)
            tried.append(checked)
        return tried, gains

    def _rank_reading(
        self, feature: Features, reading: Reading, accuracy: Accuracy, is_isotope: bool = True
    ) -> Checked:
        """Search a feature under a reading. `is_isotope` says that a peak at the stated m/z is the ion's own."""
        stated_mz = float(feature.precursor_mz[0])
        feature = reading.apply(feature)
        if reading.fault not in ISOTOPE_FAULTS:
            return self._rank(feature, accuracy, reading)
        if is_isotope:
            tolerance_da = 2 * float(ppm_to_da(accuracy.tolerance_ppm, stated_mz))
            feature = isotopologues.move_precursor_peak(feature, stated_mz, tolerance_da)
        carbons, halogens, halogen_da = isotopologues.split_shift(stated_mz - reading.precursor_mz)
        for shift_da in [CARBON_13_SHIFT_DA] * carbons + [halogen_da] * halogens:
            feature = isotopologues.fold_pairs(feature, shift_da)
        if halogens:
            shifts_da = halogen_da * np.arange(1, halogens + 1)
            both = self._rank(isotopologues.add_light_forms(feature, shifts_da), accuracy)
            if isinstance(both.result, RankedFormulas):
                feature = isotopologues.keep_light_forms(feature, shifts_da, both.result)
        checked = self._rank(feature, accuracy, reading)
        if reading.fault in HALOGENS and not unpack(np.array(checked.ion[1]))[HALOGENS[reading.fault]]:
            return Checked(feature, Unfit(NO_FORMULA, "No formula with that halogen fits the precursor."), reading)
        return checked


def _list_open_readings(feature: Features, peak: SurveyPeak | None, accuracy: Accuracy) -> list[Reading]:
    """The readings that the survey scan leaves open, or suggests."""
    stated_mz, polarity = float(feature.precursor_mz[0]), int(feature.polarity[0])
    readings = list_readings(stated_mz, polarity, feature.adduct[0])
    if peak is None:
        return readings
    closed = {Fault.NEUTRAL_MASS, *(ISOTOPE_FAULTS if len(peak.ratio) > 1 else ())}
    readings = [reading for reading in readings if reading.fault not in closed]
    if abs(peak.mz - stated_mz) > _SURVEY_SDS * ppm_to_da(accuracy.precursor_sd_ppm, stated_mz):
        readings.append(Reading(Fault.SURVEY_MZ, peak.mz, polarity))
    return readings


def _guess_peak_gain(feature: Features, peaks: Peaks, reading: Reading, is_isotope: bool) -> float:
    """What a reading gains, or loses, by the peak at its precursor. `peaks` are those of the stated reading."""
    if reading.precursor_mz == feature.precursor_mz[0]:
        return 0.0
    mz, intensity = feature.mz[0], feature.intensity[0]
    near = intensity[np.abs(mz - reading.precursor_mz) <= 2 * peaks.tolerance_da[0]]
    height = near.max() / intensity.max() if len(near) else 0.0
    stated = peaks.intensity[0]
    return score_precursor_peak(max(height, stated * is_isotope)) - score_precursor_peak(stated)


def _choose(stated: Checked, tried: list[Checked], gains: dict[Fault, float], odds: Mapping[Fault, float]) -> Checked:
    """Take the likeliest reading, with a remark. A correction that is not sure sets the feature aside."""
    if not tried:
        return stated
    readings = [stated, *tried]
    log_odds = np.array([0.0, *(gain + math.log(odds[fault]) for fault, gain in gains.items())])
    probability = np.exp(log_odds - np.logaddexp.reduce(log_odds))
    best = replace(readings[int(probability.argmax())], gains=gains)
    agrees = np.array([each.ion == best.ion for each in readings])
    sureness = float(probability @ agrees)
    stated_mz = stated.feature.precursor_mz[0]
    if best.reading and sureness >= _SURE:
        remark = f"{CORRECTED} {best.reading.describe(stated_mz)}."
        if isinstance(best.result, Unfit):  # its message becomes the whole reason
            return replace(best, result=Unfit(best.result.status, f"{remark} {best.result}"))
        return best.remarked(remark)
    if best.reading:
        message = f"Probably {best.reading.describe(stated_mz)}, but the fragments leave it open."
        return Checked(stated.feature, Unfit(DOUBTFUL_PRECURSOR, message), gains=gains)
    rival = readings[int((probability * ~agrees).argmax())].reading
    if sureness >= _SURE or rival is None or isinstance(best.result, Unfit):
        return best
    doubted = replace(best, result=replace(best.result, log_sureness=math.log(sureness)))
    return doubted.remarked(f"Possibly ({1 - sureness:.0%}) {rival.describe(stated_mz)}.")
