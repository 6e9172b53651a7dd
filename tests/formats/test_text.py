import bz2
import gzip
import lzma
from compression import zstd

import pytest

from metaid.core.errors import InputError
from metaid.formats.common import files, text
from metaid.formats.common.text import read_lines
from tests.formats.support import save, zipped

PACKERS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress, zipped]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("padding", [0, 1, 150_000])
def test_encodings_of_short_text_and_of_a_late_character(tmp_path, encoding, padding):
    for word in ["Caféine 10 µM", "é", "±", "°C", "Müller™"]:
        path = save(tmp_path / "a", ("1\r\n" * padding + word).encode(encoding))
        assert list(read_lines(path)) == ["1"] * padding + [word]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_block_boundaries_cut_neither_characters_nor_line_ends(tmp_path, monkeypatch, encoding, end):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 16)
    for shift in range(18):
        lines = ["x" * shift + "β-咖啡", "", "é"]
        assert list(read_lines(save(tmp_path / "a", end.join(lines).encode(encoding)))) == lines


@pytest.mark.parametrize("pack", PACKERS)
def test_compression_is_told_by_contents_and_truncation_is_an_error(tmp_path, pack):
    lines = [str(number**3) for number in range(3000)]
    data = pack("\n".join(lines).encode())
    assert list(read_lines(save(tmp_path / "a.txt", data))) == lines
    with pytest.raises(InputError, match="cut short"):
        list(read_lines(save(tmp_path / "a.txt", data[: len(data) // 2])))


@pytest.mark.parametrize("pack", PACKERS)
def test_a_compression_bomb_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(files, "_ALWAYS_ALLOWED_BYTES", 1000)
    with pytest.raises(InputError, match="expands over"):
        list(read_lines(save(tmp_path / "bomb", pack(b"\n" * 1_000_000))))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"x" * (text.MAX_LINE_LENGTH + 1), "a line of over"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not text"),
        (zipped(b"", "[Content_Types].xml", "xl/workbook.xml"), "Save it as CSV"),
        (zipped(b"a", "one.csv", "two.csv"), "several files"),
    ],
    ids=range(4),
)
def test_refusals_name_their_cause(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        list(read_lines(save(tmp_path / "a", data)))
