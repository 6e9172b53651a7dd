"""Features: precursors with their MS/MS peaks, isotope patterns and metadata. Every stage file carries them."""

from dataclasses import dataclass

from metaid.core.columns import Array, Ragged, Table

OK = "ok"
POLARITY_NAMES = {1: "positive", -1: "negative", 0: ""}


@dataclass(frozen=True)
class Features(Table):
    """Every input feature in input order, skipped ones too. Unknown text is empty, an unknown number NaN."""

    source: Array  # text: the input file; (source, feature_id) is the key
    feature_id: Array  # text
    line: Array  # int64: where the feature's first record starts in its file, or 0
    status: Array  # text: OK, or a short fixed word for why it was skipped
    reason: Array  # text: a sentence; beside OK, a remark
    precursor_mz: Array  # float64
    polarity: Array  # int8: 1, -1, or 0 if unknown
    charge: Array  # int8: the number of charges, or 0 if unknown
    adduct: Array  # text: as stated, in the standard spelling
    rt_s: Array  # float64
    ccs: Array  # float64: measured collision cross section, in square ångströms
    n_spectra: Array  # int32: MS/MS scans merged into the peaks
    name: Array  # text
    formula: Array  # text: of the stated structure, else as stated; Hill order, no charge sign
    smiles: Array  # text: the stated structure, standardised
    inchikey: Array  # text
    instrument: Array  # text: MassBank's instrument type where there is one, such as LC-ESI-QTOF
    collision_energy: Array  # text, as stated
    chromatography: Array  # text: equal for records whose retention times come from one method
    contributor: Array  # text: who measured a library record, else its file's name
    licence: Array  # text
    mz: Ragged  # float64, ascending: centroided MS/MS peaks
    intensity: Ragged  # float32, positive
    ms1_mz: Ragged  # float64, ascending: survey peaks around the precursor
    ms1_intensity: Ragged  # float32
