"""Dialects that the expectation tables do not reach, damage, and round trips."""

import math
import random
import socket

import numpy as np
import pytest

from metaid.core.errors import InputError
from metaid.formats.spectra import binary_arrays, fields, record
from metaid.formats.structures.records import read_structures
from tests.formats import support
from tests.formats.support import CASES, PEAKS, mgf, mzml_scan, parse, save, scans_of, zipped

ROWS = "110.0713 180\n138.0662 999\n195.0877 420\n"
CELL = "110.0713:180 138.0662:999 195.0877:420"
MASSBANK = "ACCESSION: X1\nRECORD_TITLE: x\nAC$MASS_SPECTROMETRY: ION_MODE NEGATIVE\n"
MASSBANK += "AC$CHROMATOGRAPHY: RETENTION_TIME 1.4-1.6 min (broad)\nMS$FOCUSED_ION: PRECURSOR_M/Z 195.0877\n"
MASSBANK += f"PK$ANNOTATION: m/z error\n  50 1\nPK$NUM_PEAK: 3\nPK$PEAK: m/z int.\n{ROWS}//\n"

# Each is the feature X1, negative, at m/z 195.0877 and 90 s.
WRITERS = {
    "metaboscape": mgf(FEATURE_ID="X1", CHARGE=None, POLARITY="NEG", RTINMINUTES=1.5),
    "msdial_mgf": mgf(SCANS="X1", ION="[M-H]-", RTINMINUTES="1,5"),
    "agilent": mgf(TITLE="X1", CHARGE="-0", RTINSECONDS="80-100").replace("\n", " \n"),
    "mascot": "# run 1\nCHARGE=1-\n" + mgf(TITLE="X1", CHARGE=None, SCANS=-1, RTINSECONDS=90),
    "late_fields": f"begin ions\n{ROWS};note\nTitle = X1\nPepMass=195.0877 1e5 1-\nRT=90 s\nend ions",
    "mzvault": "MS:1009003|Name = X1\nMS:1000130|Negative scan\nMS:1000744|Selected Ion m/z = 195.0877\n"
    f"MS:1000894|RetentionTime = 1.5\nMS:1009006|number of peaks = 3\n{ROWS}",
    "golm": f"Name: n\nDB#: X1\nComments: Parent=195.0877\nIon_mode: N\nRT: 1.5\nNum Peaks: 3\n\n{CELL}\n",
    "msdial_msp": f"NAME: X1\nPRECURSORMZ: 195,0877\nPRECURSORTYPE: [M+?]-\nRETENTIONTIME: 1.5\n{ROWS}",
    "massbank": MASSBANK,
    "sirius": f">compound n\n>ms1\n195.0877 5\n>collision 35\n#x\n>tic 1\n{ROWS}>feature_id X1\n>parentmass 195.0877\n"
    ">charge -1\n>rt 90s\n",
    "alignment": "\t\tClass\nMS/MS spectrum\tAlignment ID\tAverage Rt(min)\tAverage Mz\tAdduct type\tCE\n"
    f"{CELL}\tX1\t1.5\t195.0877\t[M-H]-\t5\n",
}


@pytest.mark.parametrize("writer", WRITERS)
def test_writers(writer, tmp_path):
    features = parse(tmp_path, save(tmp_path / "no_suffix", WRITERS[writer]))
    assert (*features.feature_id, *features.polarity, *features.precursor_mz, *features.rt_s) == (
        "X1",
        -1,
        195.0877,
        90,
    )
    assert list(zip(features.mz[0], features.intensity[0], strict=True)) == PEAKS


def test_progenesis(tmp_path):
    text = "Name: Unknown (0.21_307.8577m/z)\nCharge: 1-\nNum Peaks: 1\n50 1\n"
    text += "Name: Unknown (0.29_313.9653n)\nPrecursorMZ: 312.958\nNum Peaks: 1\n50 1\n"
    found = [(s.feature_id, s.precursor_mz, round(s.rt_s, 1)) for s in scans_of(save(tmp_path / "a", text))]
    assert found == [("0.21_307.8577m/z", 307.8577, 12.6), ("0.29_313.9653n", 312.958, 17.4)]


def test_records_of_a_repository_do_not_lend_each_other_time_units_or_methods(tmp_path):
    entry = 'Name: a\nPrecursorMZ: 99\nIon_mode: P\nComments: "retention time={}" "submitter={}"\n50 1\n\n'
    features = parse(tmp_path, save(tmp_path / "a", entry.format(5, "A") + entry.format(500, "B")))
    assert (features.rt_s.tolist(), len(set(features.chromatography))) == ([300, 500], 2)


@pytest.mark.parametrize(
    ("text", "charge", "polarity"),
    [("1+", 1, 1), ("-1", 1, -1), ("-1-", 1, -1), ("-0", 1, -1), ("0", 0, 0), ("1", 1, 0), ("2+ and 3+", 0, 1)],
)
def test_charges(text, charge, polarity):
    ion = fields.read_ion("", "", text)
    assert (ion.charge, ion.polarity) == (charge, polarity)


def test_cross_sections(tmp_path):
    text = mgf(CCS="140,2") + mgf(COLLISION_CROSS_SECTION="141.5 Å²") + mgf(CCS=-1)
    np.testing.assert_equal(parse(tmp_path, save(tmp_path / "a", text)).ccs, [140.2, 141.5, math.nan])


@pytest.mark.parametrize(
    ("block", "status"),
    [
        *((mgf([*PEAKS, peak]), "bad_record") for peak in [("nan", 1), (50, "inf"), (-50, 1), (50, -1), (50, 1e39)]),
        *((mgf([*PEAKS, peak]), "bad_record") for peak in [(50, ""), ("5O.1", 3), ("x50.1", 3)]),
        *((mgf(PEPMASS=mz), "bad_record") for mz in ("inf", -195, "abc", "1e300")),
        *((mgf(PEPMASS=mz), "no_precursor") for mz in ("NaN", 0, None)),
        (mgf().replace("BEGIN IONS\n", ""), "bad_record"),
        (mgf().replace("END IONS\n", ""), "truncated"),
        (mgf([(50, 0)]), "no_peaks"),
        (mgf(MSLEVEL=1), "not_msms"),
        (mgf(MSLEVEL=3), "not_msms"),
        (mgf(PEPMASS=None, INSTRUMENT="GC-EI-TOF"), "not_msms"),
        (mgf([(mz, 1) for mz in range(1, 12)]), "too_many_peaks"),
    ],
)
def test_a_bad_block_costs_only_itself(block, status, tmp_path, monkeypatch):
    monkeypatch.setattr(record, "MAX_PEAKS", 10)
    features = parse(tmp_path, save(tmp_path / "a.mgf", mgf() + block + mgf()))
    assert features.status.tolist() == ["ok", status, "ok"]
    assert features.line.tolist() == [1, 8, 8 + block.count("\n")]
    assert features.reason[1].endswith(".")


@pytest.mark.parametrize("entry", [mgf(), f"Name: a\nPrecursorMZ: 195\nNum Peaks: 3\n{ROWS}\n", MASSBANK])
def test_a_file_cut_anywhere_before_its_last_peak_says_so(entry, tmp_path):
    for length in range(12, entry.rindex(" 420") + 1):
        statuses = [scan.status for scan in scans_of(save(tmp_path / "a", entry + entry[:length]))]
        assert statuses in (["ok", "truncated"], ["ok", "bad_record"]), entry[:length]


def test_deprecated_records_are_skipped(tmp_path):
    text = MASSBANK + MASSBANK.replace("RECORD_TITLE", "DEPRECATED: 2019 noisy\nRECORD_TITLE")
    assert parse(tmp_path, save(tmp_path / "a", text)).status.tolist() == ["ok", "deprecated"]


def test_xml_opens_no_socket_and_reads_no_entity(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", lambda *_: pytest.fail("a socket was opened"))
    scan = mzml_scan(90, PEAKS, 195.0877)
    assert parse(tmp_path, save(tmp_path / "a", support.mzml([scan]))).rt_s.tolist() == [90]
    doctype = f'<!DOCTYPE mzML [<!ENTITY x SYSTEM "{save(tmp_path / "other", "text").as_uri()}">]>'
    for prolog in (doctype, f"<!-- <mzML> {' ' * 100_000} -->{doctype}"):
        with pytest.raises(InputError, match=r"DOCTYPE|neither mzML"):
            parse(tmp_path, save(tmp_path / "a", support.mzml([scan + "&x;"], prolog)))


def test_xml_that_cannot_be_read_whole_is_refused(tmp_path):
    with pytest.raises(InputError, match="cut short"):
        parse(tmp_path, save(tmp_path / "a", support.mzml([mzml_scan(90, PEAKS, 195)] * 3)[:-200]))
    codec = "truncation, delta prediction and zlib compression"
    with pytest.raises(InputError, match="delta prediction"):
        parse(tmp_path, save(tmp_path / "a", support.mzml([mzml_scan(90, PEAKS, 195, codec=codec)])))


def test_a_bad_scan_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(binary_arrays, "MAX_PEAKS", 10)
    scans = [mzml_scan(1, PEAKS, 195), mzml_scan(2, [(1, 1)] * 11, 196), mzml_scan(3, PEAKS, 600, half_width=550)]
    scans += [mzml_scan(4, PEAKS, 197).replace("<binary>eJ", "<binary>AA"), mzml_scan(5, [], 198)]
    scans += [mzml_scan(6, [(50, math.nan)], 199), mzml_scan(7, [(50, math.nan)])]
    statuses = parse(tmp_path, save(tmp_path / "a", support.mzml(scans))).status.tolist()
    assert statuses == ["ok", "too_many_peaks", "not_isolated", "bad_record", "no_peaks", "bad_record", "bad_record"]


TEMPLATES = {
    "mgf": "BEGIN IONS\nTITLE={name}\nPEPMASS={mz}\nIONMODE={mode}\nRTINSECONDS={rt}\n{peaks}END IONS\n",
    "msp": "Name: {name}\nPrecursorMZ: {mz}\nIon_mode: {mode}\nRT: {rt} s\n{peaks}\n",
    "ms": ">compound {name}\n>parentmass {mz}\n>ionmode {mode}\n>rt {rt}\n>ms2\n{peaks}",
    "massbank": "ACCESSION: {name}\nMS$FOCUSED_ION: PRECURSOR_M/Z {mz}\nAC$MASS_SPECTROMETRY: ION_MODE {mode}\n"
    "AC$CHROMATOGRAPHY: RETENTION_TIME {rt} sec\nPK$PEAK: m/z int.\n{peaks}//\n",
}


@pytest.mark.parametrize("kind", TEMPLATES)
@pytest.mark.parametrize("seed", range(4))
def test_what_is_written_is_read_back(kind, seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr("metaid.formats.common.text._BLOCK_BYTES", rng.choice([256, 4096]))
    monkeypatch.setattr("metaid.inputs.spectra_files.BLOCK_SCANS", rng.choice([7, 100]))
    mark, gap = rng.choice(".,"), rng.choice([" ", "\t", "   "])
    text, expected = "", []
    for index in range(30):
        name = "".join(rng.choices("aé=:;,'\"#>-1 ", k=6)).strip() + f"_{index}"
        mz, rt, polarity = rng.randrange(10**6, 10**7) / 1e4, rng.randrange(10**4) / 10, rng.choice([1, -1])
        peaks = [(step / 1e4, rng.randrange(1, 10**6) / 8) for step in rng.sample(range(10**5, 10**7), index + 1)]
        rows = "".join(f"{a}{gap}{b}\n" for a, b in peaks)
        numbers = {key: str(value).replace(".", mark) for key, value in {"mz": mz, "rt": rt, "peaks": rows}.items()}
        text += TEMPLATES[kind].format(name=name, mode={1: "Positive", -1: "NEG"}[polarity], **numbers)
        expected.append((name, mz, rt, polarity, sorted(peaks)))
    data = text.replace("\n", rng.choice(["\n", "\r\n"])).encode(["utf-8", "utf-8-sig", "utf-16", "cp1252"][seed])
    found = parse(tmp_path, save(tmp_path / "a", data))
    peaks = [list(zip(*pair, strict=True)) for pair in zip(found.mz, found.intensity, strict=True)]
    assert list(zip(found.feature_id, found.precursor_mz, found.rt_s, found.polarity, peaks, strict=True)) == expected


SPLINTERS = [*(bytes([byte]) for byte in b"\n\r\t \"'=:;,|<>#-+./[]()0\0\xff"), b"nan", b"inf", b"1e999", b"9" * 5000]
SPLINTERS += [b"BEGIN IONS\n", b"END IONS\n", b"//\n", b">ms1\n", b"$$$$\n", b"\n\n", "²".encode(), "٣".encode()]


def mutate(data, rng):
    for _ in range(rng.randint(1, 5)):
        start = rng.randrange(len(data) + 1)
        stop = start + rng.choice([0, 0, 1, 3, 20, len(data)])
        elsewhere = rng.randrange(len(data) + 1)
        data = data[:start] + rng.choice([b"", rng.choice(SPLINTERS), data[elsewhere : elsewhere + 40]]) + data[stop:]
    return data


def check_mutant(path, is_table):
    """Either a message, or rows that keep the contract of `Features`."""
    try:
        if is_table:
            assert all(entry.notation or entry.problem for entry in read_structures(path))
            return
        features = parse(path.parent, path, polarity="positive")
    except InputError as error:
        assert str(error).count("\n") <= 1
        return
    usable = features.take(features.status == "ok")
    assert len(set(features.feature_id)) == len(features)
    assert all(features.reason[features.status != "ok"])
    assert ((usable.precursor_mz > 0) & (usable.precursor_mz < 1e6) & (usable.mz.lengths > 0)).all()
    assert not (np.isinf(features.rt_s) | (features.rt_s < 0)).any()
    assert ((features.intensity.values > 0) & np.isfinite(features.intensity.values)).all()
    assert all((np.diff(mz) > 0).all() for mz in features.mz)


def test_an_infinite_count_in_xml_is_damage(tmp_path):
    text = support.mzml([mzml_scan(1, PEAKS, 195)]).replace("<spectrum id", '<spectrum defaultArrayLength="inf" id')
    with pytest.raises(InputError, match="damaged"):
        parse(tmp_path, save(tmp_path / "a", text))


def test_a_zip_whose_index_points_before_its_start_is_damage(tmp_path):
    data = zipped(mgf())
    with pytest.raises(InputError, match="damaged"):
        parse(tmp_path, save(tmp_path / "a", data[:40] + data[60:]))


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("Comments: " + '"a=' * 500_000, "ok"),
        ("Title: " + "1" * 90_000 + "\nRT: " + "1" * 90_000 + "x", "ok"),
        ("Title: " + "1" * 200_000, "bad_record"),
        ("1 2;" * 300_000, "too_many_peaks"),
    ],
    ids=range(4),
)
def test_very_long_lines(line, status, tmp_path):
    [scan] = scans_of(save(tmp_path / "a", f"Name: {'1' * 90_000}\nPrecursorMZ: 195\n{line}\n{ROWS}"))
    assert scan.status == status


def test_fuzzing(tmp_path):
    rng = random.Random(0)
    seeds = [(path.read_bytes(), "cand" in path.name) for path in sorted(CASES.glob("*_*.*"))]
    seeds += [(text.encode(), False) for text in WRITERS.values()]
    seeds += [(path.read_bytes(), False) for path in sorted((CASES / "writers").iterdir())]
    for data, is_table in seeds * 4:
        check_mutant(save(tmp_path / "mutant", mutate(data, rng)), is_table)
