"""The report's size, its share of `identify`'s time, and how soon it is usable.

python -m tests.benchmarks.report [--jobs N] [--folder RESULTS]
"""

import argparse
import os
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import metaid
from metaid.report.hits_page import BLOCK_FEATURES
from metaid.stages import report
from tests.report.support import launch_browser, open_offline

MANY_FEATURES = 20_000


def timed(function, *args, **kwargs):
    """Wall and CPU seconds, with those of workers."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    function(*args, **kwargs)
    return time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def write_repeated(page, rows, blocks, *rest):
    """The page that a run would give if its features came again and again, under new ids."""
    whole = len(rows) // BLOCK_FEATURES
    many = islice(cycle(rows[: whole * BLOCK_FEATURES]), MANY_FEATURES)
    repeated = list(islice(cycle(blocks[:whole]), MANY_FEATURES // BLOCK_FEATURES))
    text = report.render_hits([row | {"id": str(number)} for number, row in enumerate(many)], repeated, *rest)
    page.write_text(text, encoding="utf-8")


def measure(browser, path):
    with open_offline(browser, path) as page:
        usable_s, count = page.evaluate("performance.now()") / 1000, page.inner_text("#count")
        sort_ms = page.evaluate(
            """() => {
                const start = performance.now();
                document.querySelector("#features th:nth-child(4) button").click();
                return performance.now() - start;
            }"""
        )
    size_mb = path.stat().st_size / 1e6
    print(f"{count}: {size_mb:.1f} MB, table and first feature in {usable_s:.2f} s, sorted by name in {sort_ms:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--folder", type=Path, help="keep the results here")
    options = parser.parse_args()
    spectra = Path(os.environ["METAID_REFERENCE_DATA"], "studies", "mushroom", "spectra.mgf.gz")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).absolute()
        page, large = folder / "report.html", folder / "large.html"
        rest = timed(metaid.identify, spectra, folder, report=False, jobs=options.jobs, force=True)
        with mock.patch.object(report, "render_hits", wraps=report.render_hits) as render:
            own = timed(report.write_report, folder / "ranks.h5", page, jobs=options.jobs, force=True)
        for clock, rest_s, own_s in zip(("wall", "CPU"), rest, own, strict=True):
            print(f"{clock}: report {own_s:.1f} s, the rest of identify {rest_s:.1f} s, ratio {own_s / rest_s:.2f}")
        write_repeated(large, *render.call_args.args)
        with launch_browser() as browser:
            for path in (page, large):
                measure(browser, path)


if __name__ == "__main__":
    main()
