"""Quantification tables as programs and repositories write them. The tables in this file are invented."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest

from metaid.core.columns import texts
from metaid.core.errors import InputError
from metaid.formats.export.feature_table import write_feature_table
from metaid.formats.tables.averages import find_groups
from metaid.formats.tables.feature_table import join_features, read_feature_table
from metaid.formats.tables.sample_table import match_names, read_sample_table

TABLES = Path(__file__).parent / "tables"
EIGHT = [f"{group}_{number}" for group in ("ctl", "trt") for number in range(1, 5)]
GROUPS = ["ctl"] * 4 + ["trt"] * 4

# Every table below has these two features in the samples a, b and c.
VALUES = [[1500.5, 30], [200, 0], [700, 41000]]
MZ, RT_S = [195.0877, 205.0972], [90, 180]
NAMES = ["caffeine", ""]

ASARI = (
    "id_number,mz,rtime,rtime_left_base,rtime_right_base,parent_masstrack_id,peak_area,cSelectivity,goodness_fitting,"
    "snr,detection_counts,RI,a,b,c\n"
    "F1,195.0877,90,88,93,4,2400,1,0.9,55,3,900,1500.5,200,700\nF2,205.0972,180,177,183,7,41030,1,0.8,9,2,990,30,0,41000\n"
)
XCMS = (
    '"mzmed","mzmin","mzmax","rtmed","rtmin","rtmax","npeaks","KO","WT","peakidx","ms_level","a","b","c"\n'
    '"FT1",195.0877,195.08,195.09,90,88,93,3,2,1,"c(1, 4)",1,1500.5,200,700\n'
    '"FT2",205.0972,205.09,205.1,180,177,183,2,1,1,"c(2, 9)",1,30,0,41000\n'
)
CAMERA = (
    "mz,mzmin,mzmax,rt,rtmin,rtmax,npeaks,KO,WT,a,b,c,isotopes,adduct,pcgroup\n"
    "195.0877,195.08,195.09,90,88,93,3,2,1,1500.5,200,700,,,1\n205.0972,205.09,205.1,180,177,183,2,1,1,30,0,41000,,,2\n"
)
XCMS_ONLINE = (
    "featureidx,name,fold,log2fold,tstat,pvalue,qvalue,updown,mzmed,mzmin,mzmax,rtmed,rtmin,rtmax,npeaks,KO,WT,maxint,"
    "mean1,sd1,mean2,sd2,a,b,c,usernotes\n"
    "1,M195T2,2,1,3,0.1,0.2,UP,195.0877,195.08,195.09,1.5,1.4,1.6,3,2,1,900,850,9,700,0,1500.5,200,700,\n"
    "2,M205T3,2,1,3,0.1,0.2,UP,205.0972,205.09,205.1,3,2.9,3.1,2,1,1,900,15,9,41000,0,30,0,41000,\n"
)
METABOSCAPE_5 = (
    "SHARED_NAME,FEATURE_ID,RT,PEPMASS,CCS,SIGMA_SCORE,NAME_METABOSCAPE,MOLECULAR_FORMULA,ADDUCT,KEGG,CAS,MaxIntensity,"
    "diet_fat_MeanIntensity,a,b,c\n"
    "1,7,90,194.080424,140.1,4.3,caffeine,C8H10N4O2,ION=[M+H]+,,58-08-2,1500.5,850.25,1500.5,200,700\n"
    "2,9,180,408.179847,190.5,,,,ION=[M+H+H]2+,,,41000,15,30,0,41000\n"
)
METABOSCAPE_3 = (
    "SHARED_NAME,FEATURE_ID,RT,PEPMASS,NAME,MOLECULAR_FORMULA,ADDUCT,KEGG,CAS,a,b,c\n"
    "1,7,1.5,195.0877,caffeine,C8H10N4O2,ION=[M+H]1+,,,1500.5,200,700\n2,9,3,205.0972,,,ION=,,,30,0,41000\n"
)
BUCKETS = (
    "Bucket label,RT,m/z,Name,Formula,a,b,c\n"
    "194.08 Da 90.00 s,1.5,195.0877,caffeine,,1500.5,200,700\n204.09 Da 180.00 s,3,205.0972,,,30,0,41000\n"
)
METABOSCAPE_VIEW = (
    "RT [min],m/z meas.,M meas.,Ions,MS/MS,Name,Δm/z [ppm],mSigma,MS/MS score,QC RSD [%],a,b,c\n"
    "1.5,195.0877,194.08,[M+H]+,true,caffeine,0.4,9,900,4,1500.5,200,700\n3,205.0972,204.09,[M+H]+,,,,,,7,30,0,41000\n"
)
PROGENESIS = (
    ",,,,,,,Normalised abundance,,,Raw abundance,,,Tags,,,\n,,,,,,,x,,y,x,,y,,,,\n"
    "Compound,Neutral mass (Da),m/z,Retention time (min),Identifications,Anova (p),Minimum CV%,a,b,c,a,b,c,mine,"
    "Accepted Description,Score,Mass Error (ppm)\n"
    "1.50_194.0804n,194.0804,195.0877,1.5,1,0.5,---,1,2,3,1500.5,200,700,x,caffeine,40,0.3\n"
    "3.00_205.0972m/z,,205.0972,3,0,0.5,---,4,5,6,30,0,41000,,,,\n"
)
COMPOUND_DISCOVERER = (
    "Checked,Name,Calc. MW,m/z,RT [min],Area (Max.),Area: a (F1),Area: b (F2),Area: c (F10),Norm. Area: a (F1),"
    "Gap Status: a (F1),Peak Rating: a (F1),Group CV [%]: x\n"
    "False,caffeine,194.08,195.0877,1.5,1500.5,1500.5,200,700,9,No gap,5,9\n"
    "False,,204.09,205.0972,3,41000,30,0,41000,9,,5,9\n"
)
MAF = (
    "database_identifier\tchemical_formula\tmetabolite_identification\tmass_to_charge\tcharge\tretention_time\ttaxid\t"
    "reliability\tsearch_engine_score\tsmallmolecule_abundance_sub\ta\tb\tc\tof_another_assay\n"
    "CHEBI:27732\tC8H10N4O2\tcaffeine\t195.0877\t1\t1.5\t9606\t1\t90\t\t1500.5\t200\t700\n"
    "\t\t\t205.0972\t1\t3\t9606\t4\t\t\t30\t0\t41000\t\n"
)
MWTAB_HEAD = (
    "#METABOLOMICS WORKBENCH STUDY_ID:ST0\nVERSION  \t1\n#SUBJECT_SAMPLE_FACTORS:  \tSUBJECT(optional)[tab]SAMPLE\n"
    "SUBJECT_SAMPLE_FACTORS  \tm1\tc\tDiet:fat | Time:1:30\tBatch=2; RAW_FILE_NAME=c.raw\n"
    "SUBJECT_SAMPLE_FACTORS  \tm1\ta\tDiet:lean | Time:0:00\tBatch=1\n"
    "SUBJECT_SAMPLE_FACTORS\tm2\tb\tDiet:lean | Time:0:00\n"
    "#MS\nMS:MS_RESULTS_FILE\tST0_Results.txt\tUNITS:area\n"
)
MWTAB = MWTAB_HEAD + (
    "#MS_METABOLITE_DATA\nMS_METABOLITE_DATA_START\nSamples\ta\tb\tc\t\n"
    "Factors\tDiet:lean | Time:0:00\tDiet:lean | Time:0:00\tDiet:fat | Time:1:30\n"
    "caffeine\t1500.5\t200\t700\nTrp_ free\t30\t0\t41000\nMS_METABOLITE_DATA_END\n"
    "#METABOLITES\nMETABOLITES_START\nmetabolite_name\tquantified m/z\tretention time (min)\tri\tpubchem_id\n"
    "Trp, free\t205.0972\t3\ncaffeine\t195.0877\t1.5\t900\t2519\nMETABOLITES_END\n#END\n"
)
MWTAB_RESULTS = "mz_rt\ta\tb\tc\n195.0877_1.5\t1500.5\t200\t700\n205.0972_3\t30\t0\t41000\n"
ASSAYS = "\t".join(f"abundance_assay[{number}]" for number in (1, 2, 3))
MZTAB_HEAD = (
    "COM\tinvented\nMTD\tmzTab-version\t2.0.0-M\t\t\nMTD\tassay[1]\ta\nMTD\tassay[2]\tb\nMTD\tassay[3]\tc\n"
    "MTD\tassay[1]-sample_ref\tsample[1]\nMTD\tassay[2]-sample_ref\tsample[1]\nMTD\tassay[3]-sample_ref\tsample[2]\n"
    "MTD\tsample[1]\tm1\nMTD\tsample[2]\tm2\nMTD\tstudy_variable[1]\tlean\nMTD\tstudy_variable[2]\tfat\n"
    "MTD\tstudy_variable[1]-assay_refs\tassay[1] | assay[2]\nMTD\tstudy_variable[2]-assay_refs\tassay[3]\n\n"
    f"SMH\tSML_ID\tSMF_ID_REFS\tchemical_name\t{ASSAYS}\tabundance_study_variable[1]\n"
    "SML\t1\t7 | 8\tcaffeine\t1500.5\t200\t700\t5\nSML\t2\t9\tnull\t30\t0\t41000\t5\n\n"
    f"SFH\tSMF_ID\texp_mass_to_charge\tretention_time_in_seconds\t{ASSAYS}\n"
)
MZTAB = MZTAB_HEAD + "SMF\t7\t195.0877\t90\t1500.5\t200\t700\nSMF\t9\t205.0972\t180\t30\t0\t41000\t\t\n"
MZTAB_MOLECULES = MZTAB_HEAD + "SMF\t7\t195.0877\t90\tnull\tnull\tnull\nSMF\t9\t205.0972\t180\tnull\tnull\tnull\n"

BY_PLACE = ["195.0877@1.5", "205.0972@3"]
CASES = {
    "asari": (ASARI, ["F1", "F2"], ["", ""]),
    "XCMS": (XCMS, ["FT1", "FT2"], ["", ""]),
    "XCMS, CAMERA": (CAMERA, ["195.0877@90", "205.0972@180"], ["", ""]),
    "XCMS, Online": (XCMS_ONLINE, ["M195T2", "M205T3"], ["", ""]),
    "MetaboScape, 5": (METABOSCAPE_5, ["7", "9"], NAMES),
    "MetaboScape, 3": (METABOSCAPE_3, ["7", "9"], NAMES),
    "MetaboScape, buckets": (BUCKETS, ["194.08 Da 90.00 s", "204.09 Da 180.00 s"], NAMES),
    "MetaboScape, view": (METABOSCAPE_VIEW, BY_PLACE, NAMES),
    "Progenesis": (PROGENESIS, ["1.50_194.0804n", "3.00_205.0972m/z"], NAMES),
    "Progenesis, header only": (PROGENESIS.split("\n", 2)[2], ["1.50_194.0804n", "3.00_205.0972m/z"], NAMES),
    "Compound Discoverer": (COMPOUND_DISCOVERER, BY_PLACE, NAMES),
    "Compound Discoverer, normalised": (
        COMPOUND_DISCOVERER.replace("Norm. Area", "Fill Status").replace(",Area: ", ",Norm. Area: "),
        BY_PLACE,
        NAMES,
    ),
    "MetaboLights": (MAF, ["caffeine", "205.0972@3"], NAMES),
    "MetaboLights, seconds": (
        MAF.replace("\t1.5\t", "\t90\t").replace("\t3\t", "\t180\t"),
        ["caffeine", "205.0972@180"],
        NAMES,
    ),
    "mwTab": (MWTAB, ["caffeine", "Trp_ free"], ["caffeine", "Trp_ free"]),
    "mwTab, results": (MWTAB_RESULTS, ["195.0877_1.5", "205.0972_3"], ["", ""]),
    "mzTab-M": (MZTAB, ["7", "9"], NAMES),
    "mzTab-M, molecules": (MZTAB_MOLECULES, ["1", "2"], NAMES),
}


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "table.txt").write_text(text, encoding="utf-8")
        return tmp_path / "table.txt"

    return write


def about(table):
    return {name: cells.tolist() for name, cells in table.about_samples.items()}


def assert_contents(table, ids, names):
    assert (table.samples.tolist(), table.values.tolist()) == (["a", "b", "c"], VALUES)
    assert (table.feature_id.tolist(), table.name.tolist()) == (ids, names)
    assert table.mz == pytest.approx(MZ, abs=1e-5)
    assert table.rt_s.tolist() == RT_S


@pytest.mark.parametrize("case", CASES)
def test_writers_agree(write, case):
    text, ids, names = CASES[case]
    table = read_feature_table(write(text))
    assert table.dialect == case.split(",")[0]
    assert_contents(table, ids, names)


@pytest.mark.parametrize("case", CASES)
def test_a_table_with_hits_added_reads_as_before(write, case):
    text, ids, names = CASES[case]
    stream = io.StringIO()
    hit = {"status": "ok", "name": "theine", "confidence": 0.9, "level": 2}
    write_feature_table(stream, read_feature_table(write(text)), np.array([0, -1]), [hit], 0, "\t")
    table = read_feature_table(write(stream.getvalue()))
    assert_contents(table, ids, names)
    assert table.about_features["metaid_name"].tolist() == ["theine", ""]


@pytest.mark.parametrize(
    ("name", "first", "groups"),
    [
        ("descriptor_columns_asari.tsv", (435.8634, 650, 63640), {}),
        ("xcms_class_counts.tsv", (511.1548, 491.5, 35527), {}),
        ("progenesis.csv", (106.99282, 525.78, 1173642), {"Condition": GROUPS}),
        ("compound_discoverer.csv", (557.70329, 700.08, 26345), {"Class": GROUPS}),
        ("repository_table.mwtab.txt", (np.nan, np.nan, 22570), {"Treatment": GROUPS}),
    ],
)
def test_a_study_is_read_with_and_without_metadata(metaid, tmp_path, name, first, groups):
    table = read_feature_table(TABLES / name)
    assert table.values.shape == (8, 32)
    assert match_names(table.samples.tolist(), EIGHT).tolist() == list(range(8))
    assert (table.mz[0], table.rt_s[0], table.values[0, 0]) == pytest.approx(first, nan_ok=True)
    assert about(table) == groups
    for folder, options in {"alone": [], "described": ["-m", TABLES / "samples8.csv"]}.items():
        metaid("stats", "pca", TABLES / name, *options, "-o", tmp_path / folder)
        for output, count in {"scores.tsv": 8, "importance.tsv": 32}.items():
            with (tmp_path / folder / output).open(encoding="utf-8") as stream:
                assert len(list(csv.DictReader(stream, delimiter="\t"))) == count


def test_factors_are_kept(write):
    assert about(read_feature_table(write(PROGENESIS))) == {"Condition": ["x", "x", "y"]}
    assert about(read_feature_table(write(MWTAB))) == {
        "Subject": ["m1", "m2", "m1"],
        "Diet": ["lean", "lean", "fat"],
        "Time": ["0:00", "0:00", "1:30"],
        "Batch": ["1", "", "2"],
        "RAW_FILE_NAME": ["", "", "c.raw"],
    }
    assert about(read_feature_table(write(MZTAB))) == {"Class": ["lean", "lean", "fat"], "Subject": ["m1", "m1", "m2"]}


def test_mztab_factors_are_named_by_their_groups_or_else_kept_apart(write):
    more = "MTD\tstudy_variable[3]\tmale\nMTD\tstudy_variable[3]-assay_refs\tassay[1]|assay[3]\n"
    assert about(read_feature_table(write(more + MZTAB)))["Class"] == ["male", "", "male"]
    group = (
        "MTD\tstudy_variable_group[1]\t[,,diet,]\nMTD\tstudy_variable[2]-group_ref\tstudy_variable_group[1]\n"
        "MTD\tstudy_variable_group[1]-study_variable_refs\tstudy_variable[1]\n"
    )
    factors = about(read_feature_table(write(MZTAB + group + more)))
    assert (factors["diet"], factors["Class"]) == (["lean", "lean", "fat"], ["male", "", "male"])


def test_a_row_of_labels_may_be_added_under_a_header(write):
    table = read_feature_table(write(ASARI.replace("\nF1", "\ngroup" + "," * 12 + "x,x,y\nF1")))
    assert_contents(table, ["F1", "F2"], ["", ""])
    assert about(table) == {"group": ["x", "x", "y"]}


def test_an_empty_sample_is_no_count_of_xcms(write):
    table = read_feature_table(write(CAMERA.replace(",1500.5,", ",0,").replace(",30,", ",0,")))
    assert table.samples.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("average", [np.mean, np.median])
def test_groups_follow_from_their_averages(average):
    random = np.random.default_rng(0)
    groups = random.permutation(["a"] * 9 + ["b"] * 4 + ["qc"] + [""] * 2)
    values = np.exp(random.normal(10, 2, 400) + random.normal(0, 0.5, (16, 400)))
    averages = {name: average(values[groups == name], axis=0).round(2) for name in ("a", "b", "qc")}
    assert find_groups(values, averages).tolist() == groups.tolist()
    assert find_groups(values, averages | {"b": averages["b"] * 1.1}) is None


def test_repositories_describe_samples(write):
    assert read_sample_table(write(MWTAB_HEAD))["Diet"].tolist() == ["fat", "lean", "lean"]
    sheet = (
        "Source Name\tTerm Source REF\tProtocol REF\tSample Name\tFactor Value[Diet]\tTerm Source REF\tUnit\n"
        "m1\tNCBI\tSampling\ta\tlean\t\t\nm1\tNCBI\tSampling\tb\tfat\t\t\n"
    )
    columns = [(name, cells.tolist()) for name, cells in read_sample_table(write(sheet)).items()]
    assert columns == [
        ("Sample Name", ["a", "b"]),
        ("Source Name", ["m1", "m1"]),
        ("Factor Value[Diet]", ["lean", "fat"]),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MWTAB_HEAD, "holds no measurements. Give its results file, ST0_Results.txt, and this one as --metadata"),
        (MWTAB[: MWTAB.index("Trp")], "cut short"),
        (MWTAB + MWTAB, "holds 2 analyses"),
        (MWTAB.replace("\t200\t", "\tmuch\t"), "line 13, column 'b': 'much' is not a number"),
        ('{\n"METABOLOMICS WORKBENCH":{}\n}\n', "is JSON"),
        (MZTAB.replace("2.0.0-M", "1.0.0"), "only mzTab-M"),
        (MZTAB[: MZTAB.index("SMH")], "no rows of molecules"),
        (MZTAB[:-12], "line 22 has 5 cells"),
    ],
)
def test_damaged_files_are_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        read_feature_table(write(text))


def test_ids_of_xcms_join_without_their_prefix(write, caplog):
    table = read_feature_table(write(XCMS))
    joined = join_features(table, texts(["s"] * 2), texts(["2", "1"]), np.array(MZ[::-1]), np.array(RT_S[::-1]), "r.h5")
    assert (joined.tolist(), caplog.text) == ([1, 0], "")


def test_tables_without_the_spectra_s_ids_join_by_mz_and_time(write):
    table = read_feature_table(write(COMPOUND_DISCOVERER))
    source, ids = texts(["neg", "pos", "pos", "pos"]), texts(["1", "1", "2", "3"])
    mz, rt_s = np.array([193.07, 195.0877, 195.0880, 205.0972]), np.array([90.0, 100, 92, 220])
    assert join_features(table, source, ids, mz, rt_s, "ranks.h5").tolist() == [2, -1]
    with pytest.raises(InputError, match="not from the same run"):
        join_features(table, source, ids, mz + 0.05, rt_s, "ranks.h5")


def test_hits_reach_a_table_without_ids_and_its_mztab_reads_back(metaid, identified, table, write, tmp_path):
    features = table(identified / "ranks.h5", "--table", "features")[::-1]
    rows = [f"{one['precursor_mz']},{float(one['rt_s']) / 60},{n + 1},5\n" for n, one in enumerate(features)]
    quant = write("m/z,RT [min],Area: a.raw (F1),Area: b.raw (F2)\n" + "".join(rows))
    named = table(identified / "ranks.h5", "--features", quant)
    assert [row["metaid_inchikey"] for row in named] == [one["inchikey"] for one in features]
    metaid("export", identified / "ranks.h5", "--features", quant, "-o", tmp_path / "out.mztab")
    back = read_feature_table(tmp_path / "out.mztab")
    assert back.feature_id.tolist() == [one["feature_id"] for one in features]
    assert (back.samples.tolist(), back.values[0].tolist()) == (["a.raw", "b.raw"], list(range(1, len(rows) + 1)))
