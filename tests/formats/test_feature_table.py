import numpy as np
import pytest

from metaid.core.columns import texts
from metaid.core.errors import InputError
from metaid.formats.tables.feature_table import join_features, read_feature_table
from metaid.formats.tables.sample_table import match_names, read_sample_table

VALUES = [[1500.5, 30], [2, 0], [7, 41000]]
MZMINE = (
    "row ID,row m/z,row retention time,row CCS,a Peak area,b Peak area,c Peak area,\n"
    "1,100.05,1.5,120,1500.5,2,7,\n2,200.1,3,130,30,0,4.1E4,\n"
)
MSDIAL_HEAD = "Alignment ID\tAverage Rt(min)\tAverage Mz\tFill %\tMS/MS spectrum\ta\tb\tc\tx\tx\n"
MSDIAL_BODY = "1\t1.5\t100.05\t1\t50:1\t1500.5\t2\t7\t503\t9\n2\t3\t200.1\t1\tnull\t30\t0\t41000\t13676\t9\n"
MSDIAL_TOP = "\t\t\t\tClass\tx\tx\tx\tNA\tNA\n\t\t\t\tBatch ID\t1\t1\t2\tAverage\tStdev\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read_feature_table(tmp_path / "table.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        MZMINE,
        "My study\n\n" + MZMINE + "Total,,,,1530.5,2,41007,\nExported on Monday\n",
        MZMINE.replace(",", ";").replace(".", ","),
        MZMINE.replace("1500.5", '"1,500.5"').replace("4.1E4", '"41,000"'),
        MZMINE.replace(",", ";").replace(".", ",").replace("1500,5", "1.500,5").replace("4,1E4", "41.000"),
        MZMINE.replace("\n2,", "\n" + MZMINE.split("\n")[0] + "\n2,"),
        "id,area,mz,rt,datafile:a:height,datafile:a:area,datafile:b:area,datafile:c:area\n"
        "1,9,100.05,1.5,9,1500.5,2,7\n2,9,200.1,3,9,30,0,41000\n",
        MSDIAL_TOP + MSDIAL_HEAD + MSDIAL_BODY,
        MSDIAL_HEAD + MSDIAL_BODY,
        "Title\n" + MSDIAL_TOP + MSDIAL_HEAD.replace("\n", "\tmine\n") + MSDIAL_BODY.replace("\n", "\t3\n"),
        MZMINE.replace("\n1,", "\n,Da,min,,counts,counts,counts,\n1,"),
        "id,a,b,c,m/z,RT (s),note,Mean\n1,1500.5,2,7,100.05,90,fine,5\n2,30,0,41000,200.1,180,,5\n",
    ],
)
def test_dialects_agree(read, text):
    table = read(text)
    assert table.samples.tolist() == ["a", "b", "c"]
    assert table.feature_id.tolist() == ["1", "2"]
    assert table.values.tolist() == VALUES
    assert (table.mz.tolist(), table.rt_s.tolist()) == ([100.05, 200.1], [90, 180])
    assert [table.rows[position][1][0] for position in table.positions] == ["1", "2"]


@pytest.mark.parametrize(
    "text",
    [
        "Sample,Label,f,g\na,0,1500.5,30\nb,1,2,0\nc,1,7,41000\n",
        "Sample,a,b,c\nLabel,0,1,1\nf,1500.5,2,7\ng,30,0,41000\n",
        "Sample,f,Label,g,Age\na,1500.5,0,30,50\nb,2,1,0,51\nc,7,1,41000,52\nMean,1,1,1,1\n",
        ",Label,Sample,f,g\n0,0,a,1500.5,30\n1,1,b,2,0\n2,1,c,7,41000\n",
        "a,b,c\nLabel,0,1,1\nf,1500.5,2,7\ng,30,0,41000\n",
    ],
)
def test_labels_are_never_features(read, text):
    table = read(text)
    assert (table.feature_id.tolist(), table.values.tolist()) == (["f", "g"], VALUES)
    assert table.about_samples["Label"].tolist() == ["0", "1", "1"]


def test_a_bare_matrix_needs_a_sign_of_its_orientation(read):
    text = ",f,weight,g\na,1500.5,60,30\nb,2,70,0\nc,7,80,41000\n"
    with pytest.raises(InputError, match="rows are samples or features"):
        read(text)
    table = read(text, count_known=lambda names: len({"a", "b"} & set(names)), descriptors=["Weight"])
    assert table.values.tolist() == VALUES
    assert read(text, samples_in_rows=False).samples.tolist() == ["f", "weight", "g"]


def test_values_below_a_limit_are_missing(read):
    values = read("feature,a,b,c,d\nf,<LOD,n.d.,NA,\ng,1,2,3,4\n").values
    assert np.isnan(values[:, 0]).all()
    assert values[:, 1].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MZMINE.replace(",2,7", ",#DIV/0!,7"), "line 2, column 'b Peak area': '#DIV/0!' is not a number"),
        (MZMINE.replace(",2,7", ",inf,7"), "'inf' is not a number"),
        (MZMINE[:-10], "line 3 has 5 cells"),
        (MZMINE.replace("b Peak", "a Peak"), "more than one sample called 'a'"),
        ("feature;a;b\nf;1,234;5\ng;6;7\n", "line 2, column 'a'.*decimals or thousands"),
        ("feature,1.5,2.5\nf,3,4\n", "where samples' names belong"),
        ("feature,a,,c,d\nf,1,2,3,4\n", "column 3 holds numbers, but has no name"),
        ("", "is empty"),
        ("just words\nand more\n", "is not a table"),
    ],
)
def test_doubt_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_join_picks_the_source_that_fits_and_refuses_another_run(read):
    table = read(MZMINE)
    source, ids = texts(["neg", "neg", "pos", "pos"]), texts(["1", "2", "2", "9"])
    mz, rt_s = np.array([99.0, 301.0, 200.101, 400.0]), np.array([90.0, 180.0, 183.0, 20.0])
    assert join_features(table, source, ids, mz, rt_s, "ranks.h5").tolist() == [-1, 2]
    for wrong in ((ids, mz + 1, rt_s), (ids, mz, rt_s + 100), (ids + "0", mz, rt_s)):
        with pytest.raises(InputError, match="not from the same run"):
            join_features(table, source, *wrong, "ranks.h5")


def test_names_match_loosely_only_where_that_is_unambiguous():
    known = ["X5_a", "S-1.raw", "s2", "S2", "s_3", "s-3", "wt+", "E1_neg"]
    names = ["5-A.mzML", "s_1.mzML", "S2", "s.3", "wt-", "E1_pos"]
    assert match_names(names, known).tolist() == [0, 1, 3, -1, -1, -1]
    assert match_names(names, known, across_polarities=True)[-1] == 7


def test_metadata_may_have_a_title_and_short_rows(tmp_path):
    (tmp_path / "m.csv").write_text("Samples\nname;class;note\na;x\nb;y;late\nb;y;late\n")
    columns = {name: cells.tolist() for name, cells in read_sample_table(tmp_path / "m.csv").items()}
    assert columns == {"name": ["a", "b"], "class": ["x", "y"], "note": ["", "late"]}


@pytest.mark.parametrize(
    ("name", "shape", "first"),
    [
        ("mushroom/quant.csv.gz", (54, 2984), 4106535),
        ("fermo/quant_full.csv.gz", (11, 143), 800),
        ("msdial/new_height.txt.gz", (6, None), 4183),
        ("msdial/old_showcase.txt.gz", (6, None), 1146),
        ("cachexia/human_cachexia.csv.gz", (77, 63), 40.85),
        ("sacurine/sacurine_dataMatrix.tsv", (183, 109), 3.019766011),
    ],
)
def test_real_tables(reference_data, name, shape, first):
    table = read_feature_table(reference_data / "studies" / name)
    assert table.values.shape == (shape[0], shape[1] or len(table.rows) - table.header_index - 1)
    assert table.values[0, 0] == first
