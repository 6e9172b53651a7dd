"""Features: precursors with their MS/MS peaks, isotope patterns and metadata. Every stage file carries them."""

from dataclasses import dataclass

from metaid.core.columns import FloatArray, IntArray, Ragged, Table, TextArray

OK = "ok"
POLARITY_NAMES = {1: "positive", -1: "negative", 0: ""}


@dataclass(frozen=True)
class Features(Table):
    """Every input feature in input order, skipped ones too. Unknown text is empty, an unknown number NaN."""

    source: TextArray  # the input file; (source, feature_id) is the key
    feature_id: TextArray
    line: IntArray  # int64: where the feature's first record starts in its file, or 0
    status: TextArray  # OK, or a short fixed word for why it was skipped
    reason: TextArray  # a sentence; beside OK, a remark
    precursor_mz: FloatArray  # float64
    polarity: IntArray  # int8: 1, -1, or 0 if unknown
    charge: IntArray  # int8: the number of charges, or 0 if unknown
    adduct: TextArray  # as stated, in the standard spelling
    rt_s: FloatArray  # float64
    ccs: FloatArray  # float64: measured collision cross section, in square ångströms
    n_spectra: IntArray  # int32: MS/MS scans merged into the peaks
    name: TextArray
    formula: TextArray  # of the stated structure, else as stated; Hill order, no charge sign
    smiles: TextArray  # the stated structure, standardised
    inchikey: TextArray
    instrument: TextArray  # MassBank's instrument type where there is one, such as LC-ESI-QTOF
    collision_energy: TextArray  # as stated
    chromatography: TextArray  # equal for records whose retention times come from one method
    contributor: TextArray  # who measured a library record, else its file's name
    licence: TextArray
    mz: Ragged  # float64, ascending: centroided MS/MS peaks
    intensity: Ragged  # float32, positive
    ms1_mz: Ragged  # float64, ascending: survey peaks around the precursor
    ms1_intensity: Ragged  # float32
    stated_mz: FloatArray | None = None  # float64: the precursor as read, once `fragtree` may have corrected it
