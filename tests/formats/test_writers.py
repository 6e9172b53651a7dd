"""MAT, CEF, mzSpecLib, JSON and tables of peak lists, and what is said of files that cannot be read."""

import gzip
import json
import math
import tracemalloc

import h5py
import pytest

from metaid.core.errors import InputError
from metaid.formats.common.files import open_members
from metaid.formats.spectra.detect import read_scans
from tests.formats.support import CAFFEINE, CASES, PEAKS, mgf, parse, save, scans_of

WRITERS = CASES / "writers"
ROWS = "".join(f"{mz}\t{height}\n" for mz, height in PEAKS)
MZS, HEIGHTS = map(list, zip(*PEAKS, strict=True))


@pytest.mark.parametrize(
    ("name", "precursors", "n_peaks", "columns"),
    [
        ("msfinder.mat", [205.0972, 301.0354], [8, 7], {"adduct": ["[M+H]+", "[M-H]-"], "feature_id": ["17", "18"]}),
        ("massbank_msn_merged.txt", [237.1022], [7], {"formula": ["C15H12N2O"]}),
        ("library_gnps.json", [195.0877, 205.0972], [7, 8], {"adduct": ["[M+H]+"] * 2, "feature_id": ["EX0", "EX1"]}),
        ("agilent.cef", [237.1022, 216.1010], [7, 9], {"polarity": [1, 1], "rt_s": [150, 210]}),
        ("library.mzSpecLib.txt", [195.0877, 166.0863], [7, 8], {"polarity": [1, 1], "name": ["caffeine", "phe"]}),
        ("peak_lists_in_cells.tsv", [195.0877, 166.0863], [7, 8], {"formula": ["C8H10N4O2", "C9H11NO2"]}),
        ("signed_charge.ms", [195.0877, 178.0510], [3, 3], {"polarity": [1, -1]}),
    ],
)
def test_cases(name, precursors, n_peaks, columns, tmp_path):
    features = parse(tmp_path, WRITERS / name)
    assert (set(features.status), features.mz.lengths.tolist()) == ({"ok"}, n_peaks)
    assert features.precursor_mz == pytest.approx(precursors, abs=1e-4)
    assert {column: getattr(features, column).tolist() for column in columns} == columns
    assert features.ms1_mz.lengths.all() == name.endswith((".mat", ".cef"))
    assert all(features.smiles) == name.startswith(("massbank", "peak_lists"))


def test_electron_ionisation_is_not_msms_even_with_a_precursor(tmp_path):
    with pytest.raises(InputError, match=r"1 not_msms.*\n.*electron-ionisation"):
        parse(tmp_path, WRITERS / "gc_ei.msp")
    text = mgf(SOURCE_INSTRUMENT="EI-QTof", MSLEVEL=2) + mgf(IONIZATION="Electron impact")
    text += mgf(INSTRUMENT="Leibniz LC-ESI-QTOF") + mgf(INSTRUMENT="GC-EI/CI-QTOF", ION_SOURCE="CI")
    assert parse(tmp_path, save(tmp_path / "a", text)).status.tolist() == ["not_msms", "not_msms", "ok", "ok"]


def test_msn_is_a_later_stage_unless_it_is_merged(tmp_path):
    merged = (WRITERS / "massbank_msn_merged.txt").read_text().replace("M/Z 237.1022", "M/Z 237.1022/194.0964")
    features = parse(tmp_path, save(tmp_path / "a", merged + merged.replace("ALL_MSN_TO_PSEUDO_MS2", "SAME_ENERGY")))
    assert (features.status.tolist(), features.precursor_mz.tolist()) == (["ok", "not_msms"], [237.1022, 194.0964])


def terms(*attributes):
    return [dict(zip(("accession", "value", "cv_param_group"), one, strict=False)) for one in attributes]


def metadata(**values):
    return [{"name": name.replace("_", " ").replace("mz", "m/z"), "value": value} for name, value in values.items()]


MONA = {
    "compound": [{"names": [{"name": "caffeine"}], "metaData": metadata(SMILES=CAFFEINE), "molFile": "\n\nM  END"}],
    "id": "X1",
    "metaData": [
        *metadata(precursor_mz=195.0877, precursor_type="[M+H]+", ms_level="MS2", ionization="ESI"),
        {"name": "retention time", "value": 90, "unit": "sec"},
    ],
    "spectrum": " ".join(f"{mz}:{height}" for mz, height in PEAKS),
}
FLAT = {"compound_name": "caffeine", "smiles": CAFFEINE, "precursor_mz": 195.0877, "adduct": "[M+H]+", "rt": 1.5}
MAT = f"NAME: caffeine\nIONTYPE: Positive\nPRECURSORMZ: 195.0877\nPRECURSORTYPE: [M+H]+\nSMILES: {CAFFEINE}\n"
MAT += "SPECTRUMTYPE: Centroid\nRETENTIONTIME: 1.5\nCOMMENT: |PEAKID=X1\nSCANNUMBER: X1\n"
MAT_BLOCKS = ["MSTYPE: MS1\nNum Peaks: 1\n195.0877 5\n", f"MSTYPE: MS2\nNum Peaks: 3\n{ROWS}"]
TABLE = "id;name;smiles;precursor_mz;adduct;rt;{}\nX1;caffeine;" + CAFFEINE + ";195,0877;[M+H]+;1,5;{}\n"

# Each is the feature X1: caffeine with its structure, [M+H]+ at 90 s.
DIALECTS = {
    "mat": MAT + "".join(MAT_BLOCKS),
    "mat with blank lines": "\n".join([MAT, *MAT_BLOCKS]),
    "mat with MS/MS first": MAT + "".join(reversed(MAT_BLOCKS)),
    "mona": json.dumps([MONA], indent=1),
    "one mona record in UTF-16": json.dumps(MONA).encode("utf-16"),
    "matchms": gzip.compress(json.dumps([FLAT | {"spectrum_id": "X1", "ccs": math.nan, "peaks_json": PEAKS}]).encode()),
    "json lines": json.dumps(FLAT | {"id": "X1", "peaks": PEAKS}) + "\n",
    "wrapped json": json.dumps({"version": 1, "spectra": [FLAT | {"id": "X1", "mzs": MZS, "intensities": HEIGHTS}]}),
    "table of pairs": TABLE.format("peaks", json.dumps(PEAKS)),
    "table of arrays": TABLE.format("mzs;intensities", "[110.0713 138.0662 195.0877];[180. 999. 420.]"),
    "table with decimal commas": TABLE.format("mzs;intensities", "110,0713 138,0662 195,0877;180 999 420"),
    "mzspeclib": "<mzSpecLib>\n<AttributeSet Spectrum=all>\nMS:1003061|library spectrum name=unnamed\n"
    "<AttributeSet Analyte=H>\nMS:1002813|adduct ion formula=[M+H]+\n<Cluster=1>\n<Spectrum=X1>\n"
    "MS:1003061|library spectrum name=caffeine\n[1]MS:1000894|retention time=90\n[1]UO:0000000|unit=UO:0000010|second\n"
    "MS:1000744|selected ion m/z=195.0877\n<Analyte=1>\nMS:1003212|library attribute set name=H\n"
    f"MS:1003053|theoretical monoisotopic m/z=195.1\nMS:1000868|SMILES string={CAFFEINE}\n<Interpretation=1>\n<Peaks>\n"
    + ROWS.replace("\n", "\tf{C5H8N3}/0.1ppm,?\t3; 4\n"),
    "mzspeclib json": json.dumps(
        {
            "analyte_attribute_sets": {"all": terms(("MS:1002813", "[M+H]+"))},
            "spectra": [
                {
                    "analytes": {"1": {"attributes": terms(("MS:1000868", CAFFEINE))}},
                    "attributes": terms(("MS:1003237", "X1"), ("MS:1003061", "caffeine"), ("MS:1003208", 195.0877)),
                    "intensities": HEIGHTS,
                    "mzs": MZS,
                }
            ],
            "spectrum_attribute_sets": {"all": terms(("MS:1000894", 90, 1), ("UO:0000000", "second", 1))},
        }
    ),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects(dialect, tmp_path, monkeypatch):
    monkeypatch.setattr("metaid.formats.common.text._BLOCK_BYTES", 250 if "table" in dialect else 30)
    found = parse(tmp_path, save(tmp_path / "a", DIALECTS[dialect]))
    columns = (found.feature_id, found.name, found.formula, found.adduct, found.precursor_mz, found.rt_s, found.reason)
    assert list(zip(*columns, strict=True)) == [("X1", "caffeine", "C8H10N4O2", "[M+H]+", 195.0877, 90, "")]
    assert list(zip(found.mz[0], found.intensity[0], strict=True)) == PEAKS


def test_each_precursor_of_a_cef_compound_is_a_feature(tmp_path):
    def spectrum(kind, peaks, precursor=None):
        details = f'<MSDetails scanType="{"ProductIon" if precursor else "Scan"}" is="Esi" p="+"/>'
        ion = f'<MzOfInterest z="1"><mz>{precursor}</mz></MzOfInterest>' if precursor else ""
        return f'<Spectrum type="{kind}">{details}{ion}<MSPeaks>{peaks}</MSPeaks></Spectrum>'

    labels = {195.0877: "M+H", 196.0906: "M+H+1", 217.0696: "M+Na", 177.0771: "M+H+[-H2O]"}
    pattern = spectrum("MFE", "".join(f'<p x="{mz}" y="9" z="1" s="{label}"/>' for mz, label in labels.items()))
    fragments = "".join(spectrum("TOF-MS2", '<p x="110.07" y="5"/>', mz) for mz in [*labels, 195.0877])
    survey = spectrum("TOF-MS1", '<p x="195.0877" y="99"/>')
    compounds = "".join(
        f'<Compound><Location rt="1" ccs="0"/>{pattern}{rest}</Compound>' for rest in (survey + fragments, "")
    )
    found = parse(tmp_path, save(tmp_path / "a", f"<CEF><CompoundList>{compounds}</CompoundList></CEF>"))
    assert found.feature_id.tolist() == ["1", "1_2", "1_3", "1_4", "2"]
    assert found.adduct.tolist() == ["[M+H]+", "", "[M+Na]+", "[M+H-H2O]+", ""]
    assert (found.n_spectra.tolist(), found.ms1_mz.lengths[0], found.status[-1]) == ([2, 1, 1, 1, 0], 4, "not_msms")


def test_a_bad_entry_costs_only_itself(tmp_path):
    entries = [FLAT | {"peaks_json": peaks} for peaks in (PEAKS, "null", "[[1, 2], [3]]", "[[1, ", [{}], 7, PEAKS)]
    statuses = parse(tmp_path, save(tmp_path / "a", json.dumps(entries))).status.tolist()
    assert statuses == ["ok", "no_peaks", *["bad_record"] * 4, "ok"]
    text = TABLE.format("mzs;intensities", "50.1,60.1;1")
    assert scans_of(save(tmp_path / "a", text))[0].reason == "It has 2 m/z values, but 1 intensities."


def test_half_a_character_in_json_is_replaced(tmp_path):
    text = json.dumps([FLAT | {"compound_name": "a\ud83d", "peaks": PEAKS}])
    assert parse(tmp_path, save(tmp_path / "a", text)).name.tolist() == ["a?"]


def test_decoys_are_skipped(tmp_path):
    origin = "MS:1003072|spectrum origin type=MS:1003195|shuffle-and-reposition decoy spectrum\n"
    text = (WRITERS / "library.mzSpecLib.txt").read_text().replace("<Spectrum=2>\n", f"<Spectrum=2>\n{origin}")
    assert parse(tmp_path, save(tmp_path / "a", text)).status.tolist() == ["ok", "decoy"]


def test_json_on_one_line_is_streamed(tmp_path):
    path = save(tmp_path / "a", json.dumps([MONA | {"annotations": "x" * 20_000}] * 1000))
    scans_of(WRITERS / "library_gnps.json")  # imports are not to be counted
    tracemalloc.start()
    count = sum(1 for member in open_members(path) for _ in read_scans(member))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 1000
    assert peak_bytes < path.stat().st_size / 8


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (json.dumps([MONA] * 2)[:-30], "cut short"),
        ((WRITERS / "agilent.cef").read_text()[:-30], "cut short"),
        ('{"name": "settings"}', "is JSON, but its first record has no peak list"),
        ("<!DOCTYPE html><html><body>Not found</body></html>", "is a web page"),
        ("<mzData/>", "starts with <mzData>.*FileConverter"),
        ("<<< notes", "starts with `<`, but is neither"),
        ("[section]\nkey=1\n", "is not mzML"),
        ("sample,peaks\nA,120\n", "is not mzML"),
        (b"\x01\xa1" + "Finnigan".encode("utf-16-le"), "Thermo raw file.*msconvert"),
        (b"SQLite format 3\0", "SQLite"),
    ],
    ids=range(10),
)
def test_refusals(contents, message, tmp_path):
    with pytest.raises(InputError, match=message):
        parse(tmp_path, save(tmp_path / "a", contents))


def test_another_programs_hdf5_is_not_called_a_stage_file(tmp_path):
    h5py.File(tmp_path / "run.mzMLb", "w").close()
    with pytest.raises(InputError, match="an HDF5 file that metaid did not write"):
        parse(tmp_path, tmp_path / "run.mzMLb")
