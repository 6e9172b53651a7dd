import gzip
import itertools
import random
import shutil
from compression import zstd

import numpy as np
import pytest

from metaid.core.columns import Ragged
from metaid.inputs import spectra_files
from tests.formats.support import CAFFEINE, PEAKS, load, mgf, parse, save

ANIONS = [(59.0139, 50), (71.0139, 60), (78.9591, 90), (89.0244, 70), (96.9696, 99), (101.0244, 40), (113.0244, 30)]


def test_survey_and_fragment_scans_are_grouped_and_never_mixed(tmp_path):
    pattern = [(195.0877, 100), (196.09, 9), (500, 1)]
    text = mgf(pattern, FEATURE_ID=1, SPECTYPE="CORRELATED MS", RTINSECONDS=60)
    text += mgf([(195.0877, 1e6)], FEATURE_ID=1, MSLEVEL=1)
    text += mgf([(110.0713, 1), (138.066, 3)], FEATURE_ID=1, MSLEVEL=2, CHARGE=None, PEPMASS=None, RTINSECONDS=58)
    text += mgf([(138.067, 1)], FEATURE_ID=1, MSLEVEL=2) + mgf([(70, "nan")], FEATURE_ID=1, MSLEVEL=2)
    text += mgf(FEATURE_ID=2, MSLEVEL=1) + mgf(FEATURE_ID=1, MSLEVEL=2, PEPMASS=300)
    features = parse(tmp_path, save(tmp_path / "a.mgf", text))
    assert features.feature_id.tolist() == ["1", "2", "1_2"]
    assert (features.status.tolist(), features.n_spectra.tolist()) == (["ok", "not_msms", "ok"], [2, 0, 1])
    assert (features.precursor_mz[0], features.polarity[0], features.rt_s[0]) == (195.0877, 1, 60)
    assert features.mz[0] == pytest.approx([110.0713, 138.06625], abs=1e-9)
    assert features.ms1_mz[0].tolist() == [195.0877, 196.09]
    assert features.reason[0].startswith("Left out 1 of its 5 scans, the first on line")


def test_results_do_not_depend_on_blocks(tmp_path, monkeypatch):
    rng = random.Random(0)
    keys = [(index // 3 + rng.randrange(3), rng.choice([1, 2, 2])) for index in range(90)]
    blocks = [mgf([(rng.randrange(150, 160), 1)], FEATURE_ID=key, MSLEVEL=level, RT=3 * key) for key, level in keys]
    path = save(tmp_path / "a.mgf", "".join(blocks) + mgf(TITLE="x", RT=200) * 3)
    whole = parse(tmp_path, path)
    assert whole.feature_id.tolist() == [*dict.fromkeys(str(key) for key, _ in keys), "x", "x_2", "x_3"]
    for size in (1, 7):
        monkeypatch.setattr(spectra_files, "BLOCK_SCANS", size)
        for name, column in parse(tmp_path, path, force=True).columns().items():
            other = getattr(whole, name)
            np.testing.assert_equal(*((vars(column), vars(other)) if isinstance(column, Ragged) else (column, other)))


def test_a_suffix_never_takes_another_records_id(tmp_path):
    text = "".join(mgf(TITLE=title) for title in ("a", "a", "a_2"))
    assert parse(tmp_path, save(tmp_path / "a.mgf", text)).feature_id.tolist() == ["a", "a_3", "a_2"]


def test_sources_are_short_and_distinct_and_no_file_is_read_twice(tmp_path):
    paths = [save(tmp_path / name, mgf(FEATURE_ID=1)) for name in ("pos/s.mgf", "neg/s.mgf", "d/e/x.mgf", "d/y.mgf")]
    features = parse(tmp_path, paths[0], paths[1], paths[0], tmp_path / "d", paths[3])
    assert features.source.tolist() == ["pos/s.mgf", "neg/s.mgf", "d/e/x.mgf", "y.mgf"]
    assert set(features.feature_id) == {"1"}


@pytest.mark.parametrize("archive", [None, "zip", "xztar"])
def test_folders_and_archives_survive_other_and_damaged_files(tmp_path, archive):
    folder, packed = tmp_path / "library", gzip.compress(mgf().encode())
    contents = {"a.mgf.gz": packed[:-9], "b.mgf.gz": packed, "README": "Hi", "c.msp": b"\0", "._b.mgf": b"\0"}
    for name, data in contents.items():
        save(folder / name, data)
    path = tmp_path / shutil.make_archive(folder, archive, folder) if archive else folder
    features = parse(tmp_path, path)
    expected = {"a.mgf.gz": "bad_file", "b.mgf.gz": "ok", "c.msp": "bad_file"}
    assert dict(zip(features.source, features.status, strict=True)) == {
        f"{path.name}/{k}": v for k, v in expected.items()
    }


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("zst", zstd)])
def test_a_compressed_file_that_is_named_like_spectra_is_reported_if_it_holds_none(tmp_path, suffix, module):
    save(tmp_path / "d/a.mgf", mgf())
    for name in ("b.mgf", "notes.txt"):
        save(tmp_path / f"d/{name}.{suffix}", module.compress(b"Hi"))
    features = parse(tmp_path, tmp_path / "d")
    assert (features.source.tolist(), features.status.tolist()) == (
        ["d/a.mgf", f"d/b.mgf.{suffix}"],
        ["ok", "bad_file"],
    )
    assert features.reason[1].startswith(f"{tmp_path}/d/b.mgf.{suffix} is not mzML, mzXML, CEF, a JSON library, MGF")


def test_polarity_comes_from_the_file_then_the_option_then_the_fragments(tmp_path, metaid):
    path, output = save(tmp_path / "a.mgf", mgf(ANIONS, CHARGE=1) * 3 + mgf(PEAKS)), tmp_path / "out.h5"
    assert "taken as negative, from the fragments" in metaid("parse", path, "-o", output).stderr
    assert load(output).polarity.tolist() == [-1, -1, -1, 1]
    assert "look negative" in metaid("parse", path, "-o", output, "--polarity", "positive").stderr
    assert load(output).polarity.tolist() == [1, 1, 1, 1]
    assert "outranks --polarity" in metaid("parse", path, "-o", output, "--polarity", "negative").stderr
    assert load(output).polarity.tolist() == [-1, -1, -1, 1]


def test_nothing_usable_is_an_error_and_leaves_no_file(tmp_path, metaid):
    path = save(tmp_path / "a.mgf", mgf([(500.5, 1)], CHARGE=1))
    assert "--polarity" in metaid("parse", path, "-o", tmp_path / "out.h5", status=1).stderr
    assert list(tmp_path.iterdir()) == [path]


def test_a_rerun_does_nothing_unless_a_file_or_its_name_changed(tmp_path, metaid):
    path, output = save(tmp_path / "a.mgf", mgf()), tmp_path / "out.h5"
    metaid("parse", path, "-o", output)
    assert "up to date" in metaid("parse", path, "-o", output).stderr
    assert "up to date" not in metaid("parse", path.rename(tmp_path / "b.mgf"), "-o", output).stderr
    assert "is a stage file" in metaid("parse", output, "-o", tmp_path / "again.h5", status=1).stderr


@pytest.mark.parametrize("listing", [f"smiles\n{CAFFEINE}.Cl\n", "inchikey\nRYYVLZVUVIJVGH-UHFFFAOYSA-N\n"])
def test_excluded_compounds_leave_nothing_to_fit(tmp_path, listing):
    text = mgf(SMILES=CAFFEINE) + mgf(SMILES="CCO", INCHIKEY="RYYVLZVUVIJVGH-UHFFFAOYSA-N", FORMULA="C2H6O")
    text += mgf(SMILES="?", INCHI="InChI=1S/C8H10N4O2/c1-10-4-9-6-5(10)7(13)12(3)8(14)11(6)2/h4H,1-3H3")
    text += mgf(SMILES="OCC", FORMULA="C9")
    features = parse(tmp_path, save(tmp_path / "a.mgf", text), exclude=[save(tmp_path / "list", listing)])
    assert (features.status.tolist(), features.mz.lengths.tolist()) == (["excluded"] * 3 + ["ok"], [0, 0, 0, 3])
    assert ("".join(features.smiles), "".join(features.formula), len("".join(features.inchikey))) == (
        "CCO",
        "C2H6O",
        27,
    )


def test_whole_structures_are_held_out_as_labelled_queries(tmp_path, metaid):
    spellings = [spelling for n in range(1, 21) for spelling in ("O" + "C" * n, "C" * n + "O")]
    path = save(tmp_path / "a.mgf", "".join(mgf(SMILES=smiles) for smiles in spellings))
    library, queries = tmp_path / "library.h5", tmp_path / "queries.h5"
    chosen = []
    for seed in (0, 1, 0):
        metaid("parse", path, "-o", library, "--hold-out", 0.25, "--held-out", queries, "--seed", seed, "-j", 1)
        kept, held = load(library), load(queries)
        assert held.feature_id.tolist() == kept.feature_id[kept.status == "excluded"].tolist()
        assert (len(held), len(set(held.smiles)), set(held.formula), set(held.mz.lengths)) == (10, 5, {""}, {3})
        assert not set(held.inchikey) & set(kept.inchikey)
        chosen.append(set(held.smiles))
    assert [a == b for a, b in itertools.combinations(chosen, 2)] == [False, True, False]
    metaid("parse", path, "-o", library, "--hold-out", 0.25, status=2)
