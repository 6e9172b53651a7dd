import random

import numpy as np
import pytest

from metaid.formats.spectra.peak_lines import parse_peaks, scan_lines


def test_compiled_numbers_are_pythons():
    rng = random.Random(0)
    styles = ["{:.4f}", "{!r}", "{:.1E}", "{:.0f}", "{:.25f}", "{:.0f}.", "{:.12e}"]
    words = [[rng.choice(styles).format(10 ** rng.uniform(-8, 22)) for _ in range(2)] for _ in range(3000)]
    lines = [rng.choice(["{} {}\n", "\t{}\t{} \n", "{}  {} C=C\n"]).format(*pair) for pair in words]
    [(number, peaks)] = scan_lines(["".join(lines)])
    assert number == 1
    np.testing.assert_allclose(peaks, np.array(words, float), rtol=1e-15)


def test_other_lines_pass_as_text_with_their_numbers():
    odd = ["1 2; 3 4", "1.5 2,000", "1e 2", "1.2.3 4", "12", "1 2x", "1 -2", "1e999 1"]
    lines = list(scan_lines(["é=1 \n1 2\n3 4\n\n", "5 6\n" + "\n".join(odd) + "\n"]))
    plain = [(number, item if isinstance(item, str) else item.tolist()) for number, item in lines]
    assert plain == [(1, "é=1"), (2, [[1, 2], [3, 4]]), (4, ""), (5, [[5, 6]]), *enumerate(odd, 6)]


@pytest.mark.parametrize(
    "text",
    [
        "1.5 20; 3.5 40;",
        '1.5 20 "b; 7 8:9"; 3.5 40 "y"',
        "1.5:20 3.5:40",
        "1,5:20 3,5:40",
        "1,5 20,0; 3,5 40",
        "(1.5 20) (3.5 40)",
        "1.5,20 3.5,40",
        "1.5 20 3.5 40",
        "1.5 20, 3.5 40,",
    ],
)
def test_several_peaks(text):
    assert parse_peaks(text, has_columns=False).tolist() == [[1.5, 20], [3.5, 40]]


@pytest.mark.parametrize(
    "text", ["1,5 20", "1.5,20", "1.5, 20", "1.5;20", "1.5 20 y1; 3 ppm", "1,5 20 999 1", "1.5\u00a020"]
)
def test_one_peak(text):
    assert parse_peaks(text).tolist() == [[1.5, 20]]


@pytest.mark.parametrize("text", ["110.07", "110,0713", "110.07 x", "1 2; 3", "1.2.3 4", "110.07 1,234"])
def test_damage(text):
    with pytest.raises(ValueError):
        parse_peaks(text)
