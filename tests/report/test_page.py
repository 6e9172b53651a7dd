"""The report in headless Chromium, with the network off."""

from xml.etree import ElementTree

import pytest

from metaid import read_table
from tests.report.support import CHROMIUM, ODD_ID, ODD_NAMES, ODD_SOURCE, launch_browser, open_offline

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as launched:
        yield launched


def column(page, number):
    return page.locator(f"#features .row td:nth-child({number})").all_text_contents()


def test_search_sort_and_open(browser, identified):
    rows = list(read_table(identified / "ranks.h5", "features"))
    with open_offline(browser, identified / "report.html") as page:
        assert column(page, 1) == [row["feature_id"] for row in sorted(rows, key=lambda row: -row["confidence"])]
        expect(page.locator("#overview .identified b")).to_have_text(str(sum(r["confidence"] >= 0.9 for r in rows)))
        for descending in (False, True):
            page.click("#features th:has-text('m/z') button")
            expected = sorted((row["precursor_mz"] for row in rows), reverse=descending)
            assert list(map(float, column(page, 2))) == pytest.approx(expected, abs=1e-4)
        for query in ("TRYPTOPHAN", "205.097", "205,1", "c11h12n2o2 [M+H]+", "QIVBCDIJIAJPQS"):
            page.fill("#search", query)
            assert column(page, 1) == ["2"], query
        page.click("#features .row")
        expect(page.locator("#summary h2")).to_contain_text("tryptophan", ignore_case=True)
        assert page.url.endswith("#feature=2")
        for part in ("#plot svg", "#structure .halo", "#tree .ion", "#substructures .badge", "#evidence .best"):
            assert page.locator(part).count(), part
        assert page.locator("#links a").first.get_attribute("href").startswith("https://")
        page.click("#candidates button:nth-child(2)")
        expect(page.locator("#summary")).to_contain_text("candidate 2 of")
        page.fill("#search", "no such thing")
        expect(page.locator("#count")).to_have_text("0 features")


def test_peaks_are_explained_and_figures_saved(browser, identified):
    with open_offline(browser, identified / "report.html", "#feature=1") as page:
        expect(page.locator("#caption")).to_contain_text("C6H8N3O+")
        page.click("#fragments .choice:has-text('C5H8N3')")
        expect(page.locator("#caption")).to_contain_text("m/z 110.07")
        page.click("#fragments summary")
        expect(page.locator("#fragments tbody tr")).to_have_count(
            next(read_table(identified / "spectra.h5"))["n_peaks"]
        )
        for figure, text in {"structure": "N", "fragment": "N", "spectrum": "138.06", "tree": "138.06"}.items():
            with page.expect_download() as download:
                page.click(f"text=Save {figure}")
            root = ElementTree.parse(download.value.path()).getroot()
            assert root.tag == "{http://www.w3.org/2000/svg}svg" and text in "".join(root.itertext())
        page.locator("#plot").scroll_into_view_if_needed()
        box = page.locator("#plot").bounding_box()
        page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 100)
        page.mouse.up()
        expect(page.locator("#plot")).not_to_contain_text("138.06")


def test_two_files_with_the_same_ids_and_no_hits(browser, metaid, samples, tmp_path):
    (tmp_path / "copy.mgf").write_bytes((samples / "queries.mgf").read_bytes())
    metaid("identify", samples / "queries.mgf", tmp_path / "copy.mgf", "--min-confidence", 1, "-o", tmp_path)
    with open_offline(browser, tmp_path / "report.html", "#feature=3&source=copy.mgf") as page:
        expect(page.locator("#summary h2")).to_have_text("No hit of enough confidence")
        expect(page.locator("#summary")).to_contain_text("Feature3Filecopy.mgf")


def test_markup_stays_text_and_every_outcome_opens(browser, odd_run):
    with open_offline(browser, odd_run / "report.html") as page:
        page.fill("#search", "咖啡因")
        page.press("#search", "Enter")
        expect(page.locator("#summary h2")).to_have_text(next(iter(ODD_NAMES.values())))
        assert column(page, 1) == [ODD_ID]
        expect(page.locator("h1")).to_have_text(ODD_SOURCE)
        expect(page.locator("#links")).to_contain_text("<u>0</u>")
        assert page.locator("img, u").count() == 0
        page.fill("#search", "")
        page.click("#overview .formula")
        expect(page.locator("#summary h2")).to_have_text("No candidate structure")
        assert page.locator("#tree .ion").count() > 1
        page.click("#overview .skipped")
        expect(page.locator("#summary .notice")).to_contain_text("precursor")
        expect(page.locator("#skipped")).to_contain_text("precursor")
